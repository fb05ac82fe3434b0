"""What the gate cannot follow is reported, and under `on_failure: closed` does not get through."""

import json
import re
from urllib.request import urlopen

import pytest

from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from http_rig import C_GNUTLS, C_OPENSSL, GO, TYPESCRIPT_1, WIRES, HttpServer, gaps
from http_sessions import Streamable
from http_wire import ENDED, read_to_the_end
from tcp_queues import wait_until_read

pytestmark = pytest.mark.gate


def failing(rig, on_failure):
    return [*rig.policy({"name": "web", "on_failure": on_failure}), *rig.known_tools()]


def already_connected(rig, command, wire):
    server = HttpServer(rig, command, run=None, **WIRES[wire])
    connection = server.connect()
    return server, Streamable(server).handshake(connection), connection


@pytest.mark.parametrize(
    "command, wire, on_failure",
    [
        (GO, "plain", "open"),
        (GO, "plain", "closed"),
        (GO, "tls", "open"),
        (TYPESCRIPT_1, "tls", "open"),
    ],
    ids=["go-plain", "go-plain-closed", "go-tls", "node-tls"],
)
def test_idle_connection_is_picked_up(trial, command, wire, on_failure):
    server, session, connection = already_connected(trial, command, wire)

    trial.agent("--pid", server.process.pid, *failing(trial, on_failure))

    server.check_calls(session, connection, wrong_type(), good())
    assert not gaps(trial, "connection.unsynced")


@pytest.mark.parametrize("on_failure", ["open", "closed"])
@pytest.mark.parametrize("wire", ["plain", "tls", "h2"])
def test_connection_in_an_unknown_state(trial, wire, on_failure):
    """HTTP/1.1 is caught in the middle of a body, and HTTP/2 with header tables that we lack."""
    server, session, connection = already_connected(trial, GO, wire)
    call = wrong_type()
    request = session.request(call.message)
    if not server.http2:
        connection.write(bytes(request)[:-30])
        wait_until_read(connection.socket)

    trial.agent("--pid", server.process.pid, *failing(trial, on_failure))

    def finish():
        if server.http2:
            return connection.exchange(request)
        connection.write(bytes(request)[-30:])
        return connection.finish(connection.expect())

    ends = trial.gated and on_failure == "closed"
    if ends:
        with pytest.raises(ENDED):
            finish()
            read_to_the_end(connection, session.request(good().message))
    else:
        assert finish().status == 200
    server.check_calls(session, server.connect(), wrong_type(), good())
    assert (call.tag in server.effects()) is not ends
    if trial.gated:
        wait_for(lambda: gaps(trial, "connection.unsynced"), "the gap to be reported")


def read_metrics(server):
    port = int(re.search(r"listening on port (\d+)", server.stderr_path.read_text())[1])
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=PATIENCE_S) as response:
        return response.read().decode()


def test_unreadable_tls_is_reported(rig, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = rig.path("state")
    server = HttpServer(rig, C_GNUTLS, run=["--state", state, "--listen", "127.0.0.1:0"], tls=True)
    connection, call = server.connect(), wrong_type()

    Streamable(server).handshake(connection).call(connection, call)

    assert server.effects() == [call.tag]
    wait_for(lambda: gaps(rig, "uncovered.tls"), "the gap to be reported")
    wait_for(lambda: 'gaps_total{kind="uncovered.tls"}' in read_metrics(server), "its metric")
    done = rig.complete([CALLGATE, "status", "--state", state, "--format", "json"])
    (shown,) = json.loads(done.stdout)["servers"]
    assert shown["not_covered"] == {"uncovered.tls": 1}
    assert (shown["address"], shown["tls"], shown["mode"]) == (server.address, True, "enforce")


def test_status_counts_calls(rig):
    state = rig.path("state")
    assert rig.complete([CALLGATE, "status", "--state", state]).returncode == 1
    server = HttpServer(rig, GO, run=["--state", state])
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    server.check_calls(session, connection, good(), wrong_type(), good())

    _, titles, row = rig.complete([CALLGATE, "status", "--state", state]).stdout.splitlines()

    shown = dict(zip(titles.split(), row.split(), strict=False))
    assert (shown["TRANSPORT"], shown["ADDRESS"]) == ("http", server.address)
    assert (shown["ALLOWED"], shown["REFUSED"], shown["WOULD"]) == ("2", "1", "0")
    assert int(shown["TOOLS"]) > 0


def test_unreadable_tls_gets_no_call_when_failing_closed(trial):
    server = HttpServer(trial, C_GNUTLS, run=failing(trial, "closed"), tls=True)
    session = Streamable(server)

    if not trial.gated:
        server.check_calls(session, server.connect(), wrong_type(), good())
        return
    for call in (wrong_type(), good()):
        with pytest.raises(ENDED):
            session.call(server.connect(), call)
    wait_for(lambda: gaps(trial, "uncovered.tls"), "the gap to be reported")
    assert server.effects() == []
    assert server.process.poll() is None


@pytest.mark.parametrize(
    "command, wire",
    [(GO, "h2"), (TYPESCRIPT_1, "tls"), (C_OPENSSL, "tls")],
    ids=["go", "node", "c"],
)
def test_readable_tls_is_served_when_failing_closed(trial, command, wire):
    server = HttpServer(trial, command, run=failing(trial, "closed"), **WIRES[wire])
    for _ in range(2):
        connection = server.connect()
        session = Streamable(server).handshake(connection)
        server.check_calls(session, connection, wrong_type(), good())
    assert not trial.events("gap")

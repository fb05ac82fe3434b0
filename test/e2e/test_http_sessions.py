"""Contracts are learned wherever a list arrives, and hold on every connection."""

import os
import signal

import pytest

from calls import Call, good, ids, wrong_type
from host import wait_for
from http_rig import GO, TYPESCRIPT_1, WIRES, HttpServer
from http_sessions import Stateless, Streamable
from http_wire import Request

pytestmark = pytest.mark.gate


def test_session_across_connections(trial):
    server = HttpServer(trial, TYPESCRIPT_1)
    session = Streamable(server)
    session.initialize(server.connect())
    lister = server.connect()
    session.ask(lister, "tools/list")
    lister.close()

    for call in (good(), wrong_type(), good()):
        server.check_calls(session, server.connect(), call)


@pytest.mark.parametrize("wire", ["plain", "h2"])
def test_list_that_arrives_on_a_resumed_stream(trial, wire):
    server = HttpServer(trial, TYPESCRIPT_1, **WIRES[wire])
    connection, resumer = server.connect(), server.connect()
    session = Streamable(server, "/mcp-resumable")
    session.initialize(connection)
    listing = {"jsonrpc": "2.0", "id": next(ids), "method": "tools/list"}
    broken = connection.exchange(session.request(listing))
    assert broken.messages == []

    headers = {**session.headers, "last-event-id": broken.events[-1]["id"]}
    resumed = resumer.send(Request("GET", session.path, headers))
    resumer.read_until(lambda: resumed.status and resumed.messages)

    assert session.answer(resumed, listing["id"])["result"]["tools"]
    server.check_calls(session, connection, good(), wrong_type())


@pytest.mark.parametrize("wire", ["plain", "h2"])
def test_compressed_list(trial, wire):
    server = HttpServer(trial, GO, **WIRES[wire])
    connection = server.connect()
    session = Streamable(server, headers={"accept-encoding": "gzip"})
    listing = {"jsonrpc": "2.0", "id": next(ids), "method": "tools/list"}

    assert connection.exchange(session.request(listing)).headers["content-encoding"] == "gzip"

    server.check_calls(session, connection, good(), wrong_type())


@pytest.mark.parametrize(
    "disagreement",
    [{"mcp-name": "echo"}, {"mcp-method": "tools/list"}, {"mcp-name": None}],
    ids=["name", "method", "missing"],
)
def test_headers_that_disagree_with_the_body(trial, disagreement):
    """A router in front may have trusted the headers, and this server ignores them."""
    server = HttpServer(trial, GO)
    connection = server.connect()
    session = Stateless(server).handshake(connection)
    call = Call({"count": 3}, "http.mismatch")

    server.check(call, session.call(connection, call, disagreement))

    agreeing = good()
    server.check(agreeing, session.call(connection, agreeing, {"mcp-name": "=?base64?bWFyaw==?="}))


def test_killed_engine_is_replaced_and_keeps_the_contracts(trial):
    server = HttpServer(trial, GO, tls=True)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    server.check_calls(session, connection, good())

    # Calls pass unjudged until the new engine is at work, so wait for it to record one.
    def a_new_call_is_recorded():
        session.call(connection, good())
        return len(trial.decisions()) > 1

    if trial.gated:
        os.kill(trial.pid_of("callgate-engine"), signal.SIGKILL)
        wait_for(a_new_call_is_recorded, "a new engine")

    server.check_calls(session, connection, wrong_type(), good())
    server.check_calls(session, server.connect(), wrong_type(), good())

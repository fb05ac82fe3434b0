"""Many connections at once: busy ones, and ones that never finish."""

import json
import os

import pytest

from calls import Call, good, wrong_type
from host import GUEST, PATIENCE_S, ROOT, scaled, status
from http_rig import GO, WIRES, HttpServer
from http_sessions import Streamable
from http_wire import Request
from tcp_queues import wait_until_read

pytestmark = pytest.mark.gate

LOAD_CLIENT = ["node", ROOT / "test/clients/http_load.mjs"]
CONNECTIONS = scaled(200, guest=20)
BAD_CALLS = scaled(10_000, guest=200)
BAD_CALLS_OVER_TLS = int(os.environ.get("CALLGATE_TLS_CALLS", scaled(1000, guest=100)))
# The engine's budget for unfinished requests, and a margin for the allocator.
MEMORY_BOUND = (128 + 96) << 20


@pytest.mark.parametrize("wire", ["plain", "tls", "h2"])
def test_no_bad_call_runs_and_every_good_one_does(trial, wire, monkeypatch):
    server = HttpServer(trial, GO, **WIRES[wire])
    Streamable(server).handshake(server.connect())
    count = BAD_CALLS_OVER_TLS if server.certificate else BAD_CALLS
    if server.certificate:
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(server.certificate))
    plan = [f"{server.url}/mcp", "http2" if server.http2 else "http1", CONNECTIONS, count]

    done = trial.complete([*LOAD_CLIENT, *map(str, plan)], timeout=10 * PATIENCE_S)

    assert done.returncode == 0
    bad_calls_run = sum(tag.startswith("bad-") for tag in server.effects())
    assert bad_calls_run == (0 if trial.gated else count)
    assert len(server.effects()) - bad_calls_run == count
    assert json.loads(done.stdout) == {
        "good": {"ran": count},
        "bad": {"refused" if trial.gated else "ran": count},
    }


@pytest.mark.parametrize("wire", ["plain", "tls"])
def test_stalled_and_abandoned_requests_hold_nobody_up(trial, wire):
    server = HttpServer(trial, GO, **WIRES[wire])
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    stalled, abandoned, headless = (server.connect() for _ in range(3))
    late = wrong_type()
    late_bytes = bytes(session.request(late.message))
    stalled.write(late_bytes[:-20])
    abandoned.write(bytes(session.request(wrong_type().message))[:-1])
    headless.write(b"POST /mcp HTTP/1.1\r\nHo")

    server.check_calls(session, connection, good(), wrong_type())
    abandoned.reset()
    server.check_calls(session, connection, wrong_type(), good())

    stalled.write(late_bytes[-20:])
    server.check_piecemeal(session, late, stalled.finish(stalled.expect()))
    server.check_calls(session, stalled, good())


def peak_memory(pid):
    return int(status(pid)["VmHWM"].removesuffix(" kB")) << 10


@pytest.mark.skipif(GUEST, reason="too much data to move under emulation")
def test_unfinished_bodies_take_bounded_memory(rig):
    server = HttpServer(rig, GO)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    engine = rig.pid_of("callgate-engine")
    before = peak_memory(engine)
    # An endpoint at which the server keeps nothing, so that only the engine is tempted to.
    body = Call({"padding": "x" * (1 << 20)}).line
    unfinished = bytes(Request("POST", "/upload", body=body))[:-20]
    hoarders = [server.connect() for _ in range(400)]

    for hoarder in hoarders:
        hoarder.write(unfinished)
    for hoarder in hoarders:
        wait_until_read(hoarder.socket)

    server.check_calls(session, connection, good(), wrong_type())
    assert peak_memory(engine) - before < MEMORY_BOUND < len(hoarders) * len(body)
    # It is the hoarders that give way.
    server.check_calls(session, connection, Call({"padding": "x" * (1 << 19)}), wrong_type())
    for hoarder in hoarders:
        hoarder.reset()
    server.check_calls(session, connection, Call({"padding": "x" * (1 << 20)}), wrong_type())

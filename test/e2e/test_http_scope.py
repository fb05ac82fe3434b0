"""Which listening processes an agent gates, which it audits, and which it leaves alone."""

import hashlib

import pytest

from calls import assert_ran, assert_recorded, good, wrong_type
from http_rig import GO, WIRES, HttpServer
from http_sessions import Streamable
from http_wire import Request, chunked

pytestmark = pytest.mark.gate

over_http1 = pytest.mark.parametrize("wire", ["plain", "tls"])


@over_http1
@pytest.mark.parametrize("started", ["before", "after"])
def test_server_matched_by_cmdline_is_gated_from_its_first_call(trial, wire, started):
    policy = trial.policy({"name": "go", "match": {"cmdline": "*/http-go *"}})
    if started == "before":
        server = HttpServer(trial, GO, run=None, **WIRES[wire])
    trial.agent("--cgroup", trial.scope, *policy, *trial.known_tools())
    if started == "after":
        server = HttpServer(trial, GO, run=None, **WIRES[wire])

    server.check_calls(Streamable(server), server.connect(), wrong_type(), good())


@over_http1
def test_catch_all_entry_gates_a_connection_from_its_first_call(trial, wire):
    trial.agent("--cgroup", trial.scope, *trial.policy({"name": "any"}), *trial.known_tools())
    server = HttpServer(trial, GO, run=None, **WIRES[wire])
    connection = server.connect()

    assert connection.exchange(Request("GET", "/health")).text == "ok"

    server.check_calls(Streamable(server), connection, wrong_type(), good())
    server.check_calls(Streamable(server), server.connect(), wrong_type(), good())


def test_unmatched_server_is_only_audited(rig):
    policy = rig.policy({"name": "other", "match": {"cmdline": "*other*"}})
    rig.agent("--cgroup", rig.scope, *policy)
    server = HttpServer(rig, GO, run=None)
    connection, call = server.connect(), wrong_type()

    answer = Streamable(server).handshake(connection).call(connection, call)

    assert_ran(answer["result"])
    assert server.effects() == [call.tag]
    assert_recorded(rig.record(call.id), call, enforced=False)


@over_http1
def test_web_server_that_never_sees_mcp_is_left_alone(rig, wire):
    agent = rig.agent("--cgroup", rig.scope, *rig.policy({"name": "any", "on_violation": "kill"}))
    server = HttpServer(rig, GO, run=None, **WIRES[wire])
    connection = server.connect()
    bodies = [
        b'{"a":1}\n{"a":2}\n',
        b'{"a":1,"a":2}',
        b'{"unfinished":',
        '{"a":1}'.encode("utf-16"),
        b'{"jsonrpc":"2.0","id":1,"method":"eth_blockNumber","params":[]}',
    ]
    ambiguous = {"transfer-encoding": "chunked", "content-length": 4}

    for body in bodies:
        digest = hashlib.sha256(body).hexdigest()
        assert connection.exchange(Request("POST", "/upload", body=body)).text == digest
    response = connection.exchange(Request("POST", "/upload", ambiguous, chunked(body, 9)))

    assert response.text == digest
    assert connection.exchange(Request("GET", "/health")).text == "ok"
    rig.stop(agent)
    assert not rig.decisions() and not rig.events("server")


@over_http1
def test_server_outside_the_scope_is_untouched(rig, wire):
    # The same file on both sides, because uprobes belong to a file.
    inside, outside = (HttpServer(rig, GO, run=None, **WIRES[wire]) for _ in range(2))
    agent = rig.agent("--pid", inside.process.pid, *rig.known_tools())
    refused, unseen = wrong_type(), wrong_type()

    inside.check_calls(Streamable(inside), inside.connect(), refused)
    Streamable(outside).call(outside.connect(), unseen)

    rig.stop(agent)
    assert outside.effects() == [unseen.tag]
    assert [record["id"] for record in rig.decisions()] == [refused.id]


@pytest.mark.parametrize("wire", ["plain", "h2"])
def test_other_traffic_does_not_switch_the_gate_off(trial, wire):
    trial.agent("--cgroup", trial.scope, *trial.policy({"name": "any"}), *trial.known_tools())
    server = HttpServer(trial, GO, run=None, **WIRES[wire])
    connection = server.connect()
    upload = b"[" + b" " * 60_000 + b"]"  # JSON, so that all of it is copied

    for _ in range(100):
        assert connection.exchange(Request("POST", "/upload", body=upload)).status == 200

    server.check_calls(Streamable(server), server.connect(), wrong_type(), good())

"""Effects as records and spans, and which call each is put down to."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from calls import encode, good
from collector import Collector, attributes
from effects_rig import (
    INJECTABLE,
    TOUCH,
    TRUE,
    Pause,
    Service,
    assert_effect,
    do,
    effects,
    effects_of,
    entry,
    file_mechanism,
    job,
    outcome,
    room,
)
from host import CALLGATE, GUEST, wait_for
from http_rig import TYPESCRIPT_1, HttpServer, gaps
from http_sessions import OldSse, Streamable

pytestmark = pytest.mark.gate

PER_CALL = 64


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


def span_of(collector, record):
    def find():
        return [span for span in collector.spans() if span.span_id.hex() == record["span_id"]]

    return wait_for(find, "the span")[0]


def test_each_effect_is_a_child_of_its_calls_span(rig, collector):
    listed, other = rig.closing(Service()), rig.closing(Service())
    lists = {"exec": [TRUE], "connect": [f"127.0.0.1:{listed.port}"], "write": [str(room(rig))]}
    policy = rig.policy(entry(**lists, best_effort=not file_mechanism()))
    server = rig.run(INJECTABLE, *policy, env=collector.environment())

    for call, name, rule, details in (
        (job("start", [TRUE]), "exec", None, {"process.executable.path": TRUE}),
        (job("start", [TOUCH]), "exec", "effect.exec", {"process.executable.path": TOUCH}),
        (job("reach", "127.0.0.1", listed.port), "connect", None, {"network.transport": "tcp"}),
        (
            job("reach", "127.0.0.1", other.port),
            "connect",
            "effect.connect",
            {"network.peer.address": "127.0.0.1", "network.peer.port": other.port},
        ),
        (job("write", room(rig) / "a"), "write", None, {}),
        (job("write", rig.path("outside")), "write", "effect.write", {}),
    ):
        do(server, call)
        parent = span_of(collector, rig.record(call.id))
        span = span_of(collector, effects_of(rig, call)[0])
        assert (span.trace_id, span.parent_span_id) == (parent.trace_id, parent.span_id)
        assert (span.name, span.kind) == (name, Span.SPAN_KIND_INTERNAL)
        assert (span.status.code == Status.STATUS_CODE_ERROR) == bool(rule)
        assert attributes(span.attributes).get("callgate.rule") == rule
        assert details.items() <= attributes(span.attributes).items()


def test_several_in_flight_are_each_linked(rig, collector):
    server = rig.run(INJECTABLE, env=collector.environment())
    first, second = Pause(rig).begin(server), Pause(rig, "start", [TRUE]).begin(server)
    assert second.finish(server) == "ok"

    (effect,) = wait_for(lambda: effects(rig), "the effect")
    calls = {rig.record(pause.call.id)["span_id"] for pause in (first, second)}
    assert (effect["ambiguous"], effect["calls"]) == (True, 2)
    assert "tool" not in effect and "parent_span_id" not in effect
    assert {link["span_id"] for link in effect["links"]} == calls
    span = span_of(collector, effect)
    assert {link.span_id.hex() for link in span.links} == calls
    assert attributes(span.attributes)["callgate.ambiguous"] and not span.parent_span_id


def test_what_ends_a_flight(rig):
    server = rig.run(
        INJECTABLE, *rig.policy({"name": "a", "tools": {"*": "allow", "read": "deny"}})
    )

    def assert_none_is_left():
        do(server, call := job("start", [TRUE]))
        assert_effect(rig, call, calls=1)

    assert len(do(server, job("chatter", 1 << 20))) == 1 << 20
    assert_none_is_left()
    assert "policy.tool_denied" in do(server, job("read", TRUE))
    assert_none_is_left()
    cancel = {"requestId": Pause(rig).begin(server).call.id}
    server.send(encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancel}))
    assert_none_is_left()


@pytest.mark.parametrize("form", ["--json", "--events"])
def test_over_http(rig, form):
    server = HttpServer(rig, [*INJECTABLE, "--http", form], run=rig.policy(entry(exec=[TRUE])))
    connection = server.connect()
    session = Streamable(server).handshake(connection)

    assert len(outcome(session.call(connection, job("chatter", 1 << 18)))) == 1 << 18
    session.call(connection, call := job("start", [TOUCH]))
    assert_effect(rig, call, "effect.exec", transport="http")
    session.call(connection, call := job("start", [TRUE]))
    assert_effect(rig, call)

    pause = Pause(rig)
    server.connect().send(session.request(pause.call.message))
    pause.wait_until_begun()
    session.call(connection, job("start", [TRUE]))
    assert wait_for(lambda: effects(rig)[2:], "the effect")[0]["calls"] == 2


@pytest.mark.skipif(GUEST, reason="its runtime starts too slowly under emulation")
def test_answers_on_a_stream_of_their_own(rig):
    """HTTP+SSE from the official SDK, over TLS. Each call appends to a file."""
    server = HttpServer(rig, TYPESCRIPT_1, tls=True)
    connection = server.connect()
    session = OldSse(server).handshake(connection)

    for call in (good(), good()):
        session.call(connection, call)
        assert_effect(rig, call, effect="write", calls=1)


def test_an_audited_call_that_is_judged_late_keeps_its_effects(rig):
    rules = {"write": {"arguments": {"/path": {"within": [str(room(rig))]}}}}
    server = rig.run(INJECTABLE, "--mode", "audit", *rig.policy({"name": "a", "tools": rules}))
    calls = [job("write", path=room(rig) / str(number)) for number in range(20)]

    server.call(*calls)
    for call in calls:
        assert_effect(rig, call)


def test_a_flood_is_bounded_and_counted(rig):
    server = rig.run(INJECTABLE)
    paths = [room(rig) / str(number) for number in range(PER_CALL + 10)]

    assert do(server, call := job("write", paths[0], *paths)) == "ok"
    (gap,) = wait_for(lambda: gaps(rig, "effect.dropped"), "the gap")
    assert (gap["count"], gap["tool"]) == (10, "write")
    assert len(effects_of(rig, call)) == PER_CALL


@pytest.mark.parametrize("capture", [[], ["directories"]])
def test_values_stay_private(rig, capture):
    policy = rig.file("policy.json", {"version": 1, "capture": capture})
    server = rig.run(INJECTABLE, "--policy", policy)

    do(server, starting := job("start", [TRUE, "confidential"]))
    do(server, writing := job("write", room(rig) / "confidential"))
    assert_effect(rig, starting, program=TRUE)
    assert_effect(rig, writing, directory=str(room(rig)) if capture else None)
    assert "confidential" not in json.dumps(effects(rig))


def test_a_learned_draft_allows_what_was_seen_and_no_more(rig):
    seen, other = rig.closing(Service()), rig.closing(Service())
    policy = rig.file("policy.json", {"version": 1, "capture": ["directories"]})
    auditing = [*rig.under_run("--policy", policy, "--mode", "audit"), *INJECTABLE]

    def work(port=seen.port, program=TRUE, directory=None):
        path = (directory or room(rig)) / "a"
        return job("start", [program]), job("reach", "127.0.0.1", port), job("write", path)

    # Nothing holds it, so it can be gone before its first request is looked at.
    requests = [{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, *(c.message for c in work())]
    assert rig.complete(auditing, input=b"".join(map(encode, requests)).decode()).returncode == 0
    records = "".join(json.dumps(each) + "\n" for each in rig.decisions() + rig.events("effect"))
    draft = rig.complete([CALLGATE, "learn"], input=records).stdout
    assert f'exec: ["{TRUE}"]' in draft and f'write: ["{room(rig)}"]' in draft
    (path := rig.path("draft.yaml")).write_text(draft)
    explained = rig.complete([CALLGATE, "explain", "--policy", path, "reach"]).stdout
    assert f'connect: ["127.0.0.1:{seen.port}"]' in explained

    server = rig.run(INJECTABLE, "--policy", path, "--mode", "audit")
    for calls, verdict in (work(), None), (work(other.port, TOUCH, rig.directory), "deny"):
        server.call(*calls)
        assert [effects_of(rig, call)[0].get("verdict") for call in calls] == [verdict] * 3

"""Spans, as a collector sees them."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from calls import Call, assortment, encode, good, wrong_type
from collector import DISCONNECT, HANG, Collector, Reply, attributes
from export_rig import AN_HOUR_MS, ONLY_SPANS, PARENT_ID, TRACE_ID, TRACEPARENT, Check, bodies, lost
from host import wait_for
from rig import NATIVE

SAMPLED, PARENT_REMOTE = 0x1, 0x200


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def check(tmp_path, collector):
    with Check(tmp_path, collector) as check:
        yield check


def assert_span_tells_record(span, record):
    found = attributes(span.attributes)
    refused = record["verdict"] in ("deny", "kill")
    assert (span.trace_id.hex(), span.span_id.hex()) == (record["trace_id"], record["span_id"])
    assert span.name == f"{record['method']} {record.get('tool', '')}".strip()
    assert span.kind == Span.SPAN_KIND_SERVER
    assert (span.end_time_unix_nano - span.start_time_unix_nano) // 1000 == record["hold_us"]
    assert found["callgate.enforced"] is record["enforced"]
    for name in ("verdict", "rule", "pointer", "server", "contract_hash", "policy_hash"):
        assert found.get(f"callgate.{name}") == record.get(name)
    assert found.get("process.pid") == record.get("pid")
    assert found.get("error.type") == (record["rule"] if refused else None)
    assert span.status.code == (Status.STATUS_CODE_ERROR if refused else Status.STATUS_CODE_UNSET)
    assert span.status.message == (record["reason"] if refused else "")


def test_spans_of_prompts_and_resources(check):
    requests = {"prompts/get": {"name": "review"}, "resources/read": {"uri": "note://hunter2"}}
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        for method, params in requests.items()
    ]
    prompt, resource = check.export(*lines, options=["--workload", "/srv/notes.js"])

    assert (prompt.name, resource.name) == ("prompts/get review", "resources/read")
    found = attributes(prompt.attributes)
    assert found["gen_ai.prompt.name"] == "review"
    assert found["callgate.workload"] == "/srv/notes.js"
    assert not {"gen_ai.tool.name", "gen_ai.operation.name"} & found.keys()
    assert "hunter2" not in str(resource) + str(check.records())


@pytest.mark.parametrize(
    "peer, transport, address", [("fd00::1", "tcp", "fd00::1"), ("uid:7", "unix", None)]
)
def test_span_of_a_call_over_http(check, collector, peer, transport, address):
    headers = [f"traceparent: {TRACEPARENT}", "Mcp-Session-Id: hush", "Authorization: Bearer hush"]
    options = [f"--peer={peer}", *(f"--header={header}" for header in headers)]
    (span,) = check.export(good(), options=options)
    (record,) = check.records()
    found = attributes(span.attributes)
    assert span.parent_span_id.hex() == PARENT_ID
    assert (found["network.transport"], found.get("client.address")) == (transport, address)
    assert found["network.protocol.name"] == record["transport"] == "http"
    assert found["mcp.session.id"] == record["session"]
    assert found["callgate.caller_verified"] is record["caller_verified"] is (transport == "unix")
    assert b"hush" not in collector.requests[0].body + json.dumps(record).encode()


def test_what_is_captured_stays_out_of_spans(check, tmp_path):
    (tmp_path / "policy.yaml").write_text("{version: 1, capture: [hosts]}")
    call = Call({"tag": "https://private.example/"})
    (span,) = check.export(call, options=["--policy", tmp_path / "policy.yaml"])

    assert check.records()[0]["captured"]["hosts"] == {"/tag": ["private.example"]}
    assert "private.example" not in str(span)


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_one_span_for_each_decision(check, mode):
    calls = assortment()
    spans = check.export(*calls, options=["--mode", mode])

    for call, span, record in zip(calls, spans, check.records(), strict=True):
        assert_span_tells_record(span, record)
        found = attributes(span.attributes)
        assert found.get("error.type") == call.rule
        assert found["callgate.enforced"] is (mode == "enforce")
        assert found["mcp.method.name"] == "tools/call"
        assert found["gen_ai.operation.name"] == "execute_tool"
        assert found["gen_ai.tool.name"] == call.tool
        assert found["jsonrpc.request.id"] == str(call.id)
    assert len({span.trace_id for span in spans}) == len(calls)


def test_values_appear_nowhere(check, collector):
    secret = "hunter2"
    check.export(
        Call({"padding": secret}),
        Call({"count": secret}),
        Call({"extra": {"deep": [secret]}}),
        Call({"padding": secret}, tool="obliterate"),
        Call(meta={"baggage": secret}),
        Call({"padding": secret}).line.replace(b"}}}", b"}},}"),
    )
    sent = b"".join(request.body for request in collector.requests)
    assert b"/extra" in sent
    assert secret.encode() not in sent + check.output.read_bytes() + check.stderr.encode()


def test_odd_messages_still_decode(check):
    surrogate = good(id='"\u00e9\0\ud800"')
    ping = encode({"jsonrpc": "2.0", "id": "", "method": "ping"})
    spans = check.export(surrogate, ping, b"{\xff\n", OTEL_LOGS_EXPORTER="otlp")
    assert [log["id"] for log in bodies(check.collector.logs())[:2]] == [surrogate.id, ""]

    first, second, third = (attributes(span.attributes) for span in spans)
    assert first["jsonrpc.request.id"] == '"\u00e9\0\ufffd\ufffd\ufffd"'
    assert (spans[1].name, second["jsonrpc.request.id"]) == ("ping", "")
    assert "gen_ai.operation.name" not in second
    assert third["mcp.method.name"] == "_OTHER" and third["error.type"].startswith("wire.")


@pytest.mark.parametrize("flags", ["01", "00"])
def test_callers_trace_is_continued_even_if_unsampled(check, flags):
    meta = {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-{flags}", "tracestate": "a=1,b=2"}
    (span,) = check.export(wrong_type(meta=meta))

    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE_ID, PARENT_ID)
    assert span.trace_state == "a=1,b=2"
    assert span.flags & SAMPLED and span.flags & PARENT_REMOTE
    assert_span_tells_record(span, *check.records())


def test_bad_trace_context_is_left_out(check):
    root, child = check.export(
        good(meta={"traceparent": TRACEPARENT.upper(), "tracestate": "a=1"}),
        good(meta={"traceparent": TRACEPARENT, "tracestate": "a=\n"}),
    )
    assert root.trace_id.hex() != TRACE_ID and not root.flags & PARENT_REMOTE
    assert (root.parent_span_id, root.trace_state) == (b"", "")
    assert (child.trace_id.hex(), child.trace_state) == (TRACE_ID, "")


def test_request_follows_the_variables(check, collector):
    check.export(
        good(),
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{collector.url}/base",
        OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20a%2Cb==, x-empty=",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="service.name=beaten,team=r%26d,raw=%ff",
        OTEL_SERVICE_NAME="gate",
        NODE_NAME="node-1",
    )
    (request,) = collector.requests
    assert request.path == "/base/v1/traces"
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert request.headers["Content-Encoding"] == "gzip"
    assert (request.headers["Authorization"], request.headers["X-Empty"]) == ("Bearer a,b==", "")
    resource = attributes(request.message.resource_spans[0].resource.attributes)
    expected = {"service.name": "gate", "team": "r&d", "raw": "\ufffd", "k8s.node.name": "node-1"}
    assert resource.items() >= expected.items()
    assert resource["service.instance.id"] == f"{resource['callgate.node']}:{check.process.pid}"
    assert resource["host.name"] == socket.gethostname()


@pytest.mark.parametrize(
    "variable",
    ["OTEL_SDK_DISABLED=TRUE", "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_ENDPOINT="],
)
def test_export_can_be_off(check, collector, variable):
    check.start(good(), **dict([variable.split("=")]))
    assert check.finish() == 0
    assert len(check.records()) == 1 and not collector.requests


@pytest.mark.parametrize(
    "name, value",
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "token=hunter2%0d%0aX-Forged: 1"),
    ],
)
def test_bad_variable_stops_start_up(check, name, value):
    check.start(**{name: value})
    assert check.finish() == 2
    assert name in check.stderr and "hunter2" not in check.stderr


def test_full_batch_goes_at_once_and_the_rest_on_exit(check, collector):
    calls = [good() for _ in range(7)]
    check.start(*calls, OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="3")
    wait_for(lambda: len(collector.requests) == 2, "two full batches")
    assert check.finish() == 0
    assert [len(request.spans) for request in collector.requests] == [3, 3, 1]


def test_check_waits_for_room_in_a_small_queue(check, collector):
    check.start(*(good() for _ in range(2000)), OTEL_BSP_MAX_QUEUE_SIZE="64")
    assert check.finish() == 0
    span_ids = [span.span_id.hex() for span in collector.spans()]
    assert len(span_ids) == 2000 and span_ids == [record["span_id"] for record in check.records()]


@pytest.mark.parametrize("status", [429, 502, 503, 504, "disconnect"])
def test_passing_failure_is_retried(check, collector, status):
    collector.replies += [DISCONNECT if status == "disconnect" else Reply(status)] * 2
    assert len(check.export(good())) == 1
    first, second, third = collector.requests
    assert first.body == second.body == third.body
    assert third.arrival_s - second.arrival_s >= 0.25


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured(check, collector, form):
    started_s = time.monotonic()
    value = "1" if form == "seconds" else formatdate(time.time() + 3, usegmt=True)
    collector.replies.append(Reply(429, {"Retry-After": value}))
    check.export(good())
    assert collector.requests[1].arrival_s - started_s >= 1


def test_retry_after_also_holds_back_later_spans(check, collector):
    collector.replies.append(Reply(503, {"Retry-After": "200"}))
    check.start(good())
    wait_for(check.gaps, "a gap record")
    check.send(good())
    assert check.finish() == 0
    assert len(collector.requests) == 1 and check.dropped() == 2


@pytest.mark.parametrize("status", [307, 400, 401, 404, 413, 500])
def test_other_statuses_are_final(check, collector, status):
    collector.replies.append(Reply(status, {"Location": f"{collector.url}/elsewhere"}))
    assert f"HTTP {status}" in check.export_in_vain()
    assert len(collector.requests) == 1


def test_partial_success_is_counted_and_not_retried(check, collector):
    response = ExportTraceServiceResponse()
    response.partial_success.rejected_spans = 2
    response.partial_success.error_message = "over quota"
    collector.replies.append(Reply(body=response.SerializeToString()))
    check.start(*assortment(), OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS)
    check.finish()

    (gap,) = check.gaps()
    assert gap["count"] == 2 and "over quota" in gap["reason"]
    assert len(collector.requests) == 1


def test_response_is_bounded(check, collector):
    collector.replies.append(Reply(body=bytes(5 << 20)))
    assert "too large" in check.export_in_vain()
    assert len(collector.requests) == 1


def test_request_that_hangs_is_retried(check, collector):
    collector.replies.append(HANG)
    check.export(good(), OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert collector.requests[0].body == collector.requests[-1].body


def test_retries_end_with_the_export_timeout(check, collector):
    collector.usual_reply = Reply(503)
    check.export_in_vain(OTEL_BSP_EXPORT_TIMEOUT="1000")


def test_refusal_outlasts_the_export_timeout(check, collector):
    collector.replies.append(Reply(503, {"Retry-After": "1"}))
    one_batch = {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2", "OTEL_BSP_SCHEDULE_DELAY": AN_HOUR_MS}
    check.start(good(), wrong_type(), OTEL_BSP_EXPORT_TIMEOUT="1000", **one_batch)
    (span,) = wait_for(collector.spans, "the refusal")
    check.finish()
    assert span.status.code == Status.STATUS_CODE_ERROR and check.dropped() == 1


def test_long_texts_do_not_make_a_request_too_large(check, collector):
    calls = [Call({"k" * 1000: 1}, id=f"{n}{'i' * 1000}") for n in range(2000)]
    check.start(*calls, OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="9999")
    check.finish()
    sizes = [len(request.body) for request in collector.requests]
    assert len(collector.spans()) == len(calls) and max(sizes) < 4 << 20 < sum(sizes)


def test_exit_does_not_wait_for_a_collector_that_hangs(check, collector):
    collector.usual_reply = HANG
    unlimited = {"OTEL_EXPORTER_OTLP_TIMEOUT": "0", "OTEL_BSP_EXPORT_TIMEOUT": "0"}
    check.start(*(good() for _ in range(600)), **unlimited)
    assert check.finish() == 0
    assert check.dropped() == 600


def test_collector_that_is_down_costs_only_spans(check):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        check.start(
            *(good() for _ in range(300)),
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{not_listening.getsockname()[1]}",
            OTEL_BSP_EXPORT_TIMEOUT="200",
            OTEL_BSP_MAX_QUEUE_SIZE="16",
        )
        assert check.finish() == 0
    assert check.dropped() == len(check.records()) - len(check.gaps()) == 300


@pytest.mark.gate
def test_live_gate_exports_each_decision(rig, collector):
    # By name, since the resolver needs more of the engine's syscall filter than an address does.
    url = collector.url.replace("127.0.0.1", "localhost")
    server = rig.run([NATIVE], env=collector.environment(OTEL_EXPORTER_OTLP_ENDPOINT=url))
    calls = assortment(meta={"traceparent": TRACEPARENT})
    server.call(*calls)
    last_id = rig.record(calls[-1].id)["span_id"]
    wait_for(lambda: last_id in [span.span_id.hex() for span in collector.spans()], "the spans")
    server.verify()

    spans = collector.spans()
    records = sorted(rig.decisions(), key=lambda record: record["seq"])
    for span, record in zip(spans, records, strict=True):
        assert_span_tells_record(span, record)
        assert attributes(span.attributes)["network.transport"] == "pipe"
    assert {span.parent_span_id.hex() for span in spans} == {PARENT_ID}
    assert not any(b"tag-" in request.body for request in collector.requests)


@pytest.mark.gate
def test_live_gate_flushes_on_exit(rig, collector):
    variables = collector.environment(OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS, **ONLY_SPANS)
    server = rig.run([NATIVE], env=variables)
    server.call(*assortment())
    assert not collector.requests
    server.verify()
    assert len(wait_for(collector.spans, "the spans")) == len(rig.decisions())


@pytest.mark.gate
def test_live_gate_goes_on_while_the_collector_hangs(rig, collector):
    collector.usual_reply = HANG
    variables = collector.environment(OTEL_BSP_MAX_QUEUE_SIZE="4", OTEL_EXPORTER_OTLP_TIMEOUT="0")
    server = rig.run([NATIVE], env=variables)
    server.call(good())
    wait_for(lambda: any(request.spans for request in collector.requests), "a request")
    server.call(*(call for _ in range(50) for call in assortment()))
    server.verify()

    assert lost(rig, "span.lost") == len(rig.decisions()) <= lost(rig, "log.lost")

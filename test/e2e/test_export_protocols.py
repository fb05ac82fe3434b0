"""Each signal in each of OTLP's protocols."""

import json
import select
import socket
import ssl
import time
from itertools import takewhile

import pytest
from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from calls import Call, assortment, good, wrong_type
from collector import HANG, Collector, Reply, attributes
from export_rig import AN_HOUR_MS, TRACEPARENT, Check, bodies, lost, self_signed
from grpc_collector import GrpcCollector, failure
from host import PATIENCE_S, wait_for
from rig import NATIVE

PROTOCOLS = ["grpc", "http/protobuf", "http/json"]
WITH_LOGS = {"OTEL_LOGS_EXPORTER": "otlp"}
only_grpc = pytest.mark.parametrize("protocol", ["grpc"])


def collector_for(protocol):
    return GrpcCollector() if protocol == "grpc" else Collector(protocol=protocol)


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def collector(protocol):
    with collector_for(protocol) as collector:
        yield collector


@pytest.fixture
def check(tmp_path, collector):
    with Check(tmp_path, collector) as check:
        yield check


def success(protocol, response):
    if protocol == "http/json":
        return Reply(200, {"Content-Type": "application/json"}, MessageToJson(response).encode())
    return Reply(body=response.SerializeToString())


def unchained(record):
    return dict(takewhile(lambda member: member[0] != "chain", record.items()))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_spans_and_logs_tell_the_records(check, collector, compression):
    spans = check.export(
        *assortment(),
        OTEL_EXPORTER_OTLP_COMPRESSION=compression,
        OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20t",
        OTEL_BSP_MAX_EXPORT_BATCH_SIZE="2",
        **WITH_LOGS,
    )
    assert {request.headers["Authorization"] for request in collector.requests} == {"Bearer t"}
    assert bodies(collector.logs()) == [unchained(record) for record in check.records()]
    for span, log, record in zip(spans, collector.logs(), check.records(), strict=True):
        assert span.trace_id.hex() == log.trace_id.hex() == record["trace_id"]
        assert span.span_id.hex() == log.span_id.hex() == record["span_id"]
        assert (log.time_unix_nano, log.flags & 1) == (span.end_time_unix_nano, 1)
        assert log.event_name == "callgate.decision"
        assert attributes(log.attributes).items() <= attributes(span.attributes).items()
        refused = record["verdict"] == "deny"
        assert log.severity_number == (SEVERITY_NUMBER_WARN if refused else SEVERITY_NUMBER_INFO)


def test_json_says_all_that_protobuf_says(tmp_path):
    calls = assortment(meta={"traceparent": TRACEPARENT, "tracestate": "a=1"})
    calls.append(good(id='"\u00e9\0\ud800\\'))

    def export(protocol):
        with collector_for(protocol) as collector, Check(tmp_path, collector) as check:
            spans = check.export(*calls)
        for span in spans:
            span.start_time_unix_nano = span.end_time_unix_nano = len(span.span_id)
            span.ClearField("span_id")
        spans[-1].ClearField("trace_id")
        return spans

    assert export("http/json") == export("http/protobuf")


@only_grpc
def test_large_requests_arrive_without_a_retry(check, collector):
    calls = [wrong_type() for _ in range(1200)]
    check.start(*calls, OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS, OTEL_BSP_EXPORT_TIMEOUT="0")
    check.finish()
    assert [len(request.spans) for request in collector.requests] == [512, 512, 176]


def test_partial_success_is_counted(check, collector, protocol):
    partial = {"rejected_spans": 2, "error_message": "over quota " * 15}
    collector.replies.append(success(protocol, ExportTraceServiceResponse(partial_success=partial)))
    gzip = {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    check.start(*assortment(), OTEL_BSP_SCHEDULE_DELAY=AN_HOUR_MS, **gzip)
    check.finish()
    (gap,) = check.gaps()
    assert gap["count"] == 2 and "over quota" in gap["reason"] and len(collector.requests) == 1


def test_collector_without_logs_is_mentioned_once(tmp_path, protocol):
    is_grpc = protocol == "grpc"
    collector = GrpcCollector(signals=["traces"]) if is_grpc else Collector(protocol=protocol)
    collector.reply_to["logs"] = Reply(404)
    with collector, Check(tmp_path, collector) as check:
        check.export(*assortment(), OTEL_BLRP_MAX_EXPORT_BATCH_SIZE="1", **WITH_LOGS)
    assert check.stderr.count("callgate: ") == check.stderr.count("logs are not exported") == 1
    assert is_grpc or [request.signal for request in collector.requests].count("logs") == 1


@pytest.mark.parametrize("protocol", ["http/protobuf"])
class TestLogs:
    def test_captured_values_stay_on_the_node(self, check, collector, tmp_path):
        (tmp_path / "policy.yaml").write_text("{version: 1, capture: [hosts]}")
        call = Call({"tag": "https://private.example/"})
        check.export(call, options=["--policy", tmp_path / "policy.yaml"], **WITH_LOGS)
        assert "captured" in check.records()[0] and len(collector.logs()) == 1
        assert not any(b"private.example" in request.body for request in collector.requests)

    def test_lost_spans_are_told_and_lost_logs_are_not(self, check, collector):
        collector.reply_to["traces"] = Reply(400)
        check.export_in_vain(**WITH_LOGS)
        assert [log.event_name for log in collector.logs()] == ["callgate.decision", "callgate.gap"]
        assert not collector.logs()[1].trace_id

        collector.reply_to = {"logs": Reply(400)}
        check.start(good(), **WITH_LOGS)
        check.finish()
        assert [(gap["kind"], gap["count"]) for gap in check.gaps()] == [("log.lost", 1)]

    def test_service_that_disappears_is_a_loss(self, check, collector):
        check.start(good(), **WITH_LOGS)
        wait_for(collector.logs, "a log")
        collector.reply_to["logs"] = Reply(404)
        check.send(good())
        check.finish()
        assert [(gap["kind"], gap["count"]) for gap in check.gaps()] == [("log.lost", 1)]


@only_grpc
class TestGrpc:
    @pytest.mark.parametrize("code", ["UNAVAILABLE", "ABORTED"])
    def test_passing_failure_is_retried(self, check, collector, code):
        collector.replies.append(failure(code))
        check.export(good())
        first, second = collector.requests
        assert first.body == second.body

    @pytest.mark.parametrize("code", ["UNAUTHENTICATED", "RESOURCE_EXHAUSTED", "UNIMPLEMENTED"])
    def test_other_statuses_are_final(self, check, collector, code):
        collector.replies.append(failure(code))
        assert check.export_in_vain().endswith(f"{code}: 100% déjà vu")
        assert len(collector.requests) == 1

    def test_retry_info_is_honoured(self, check, collector):
        def field(number, message):
            return bytes([number << 3 | 2, message.ByteSize()]) + message.SerializeToString()

        retry_info = field(1, Duration(nanos=400_000_000))
        detail = Any(type_url="type.googleapis.com/google.rpc.RetryInfo", value=retry_info)
        trailers = {"grpc-status-details-bin": b"\x08\x08" + field(3, detail)}
        collector.replies.append(failure("RESOURCE_EXHAUSTED", trailers))
        check.export(good())
        assert collector.requests[1].arrival_s - collector.requests[0].arrival_s >= 0.4

    def test_call_that_hangs_is_retried(self, check, collector):
        collector.replies.append(HANG)
        check.start(good(), OTEL_EXPORTER_OTLP_TIMEOUT="300")
        wait_for(collector.spans, "the span")

    def test_collector_may_restart(self, check, collector):
        endpoint = collector.url.removeprefix("http://")
        check.start(
            good(), OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_EXPORTER_OTLP_INSECURE="true"
        )
        wait_for(collector.spans, "a span")
        collector.server.stop(1).wait()
        check.send(good())
        with GrpcCollector(port=collector.port) as second:
            check.finish()
            assert second.spans() and not check.gaps()

    def test_proxy_is_asked_for_a_tunnel(self, check, collector):
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            proxy.settimeout(PATIENCE_S)
            check.start(good(), http_proxy=f"http://127.0.0.1:{proxy.getsockname()[1]}")
            near = proxy.accept()[0]
        with near, socket.create_connection(("127.0.0.1", collector.port)) as far:
            assert near.recv(4096).startswith(b"CONNECT 127.0.0.1:%d " % collector.port)
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while not collector.requests:
                source = select.select([near, far], [], [], PATIENCE_S)[0][0]
                (far if source is near else near).sendall(source.recv(1 << 16))
        assert len(collector.spans()) == 1

    def test_reserved_header_stops_start_up(self, check):
        check.start(OTEL_EXPORTER_OTLP_HEADERS="grpc-encoding=zstd")
        assert check.finish() == 2 and "gRPC reserves" in check.stderr


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    return self_signed(directory, "server"), self_signed(directory, "client")


@pytest.mark.parametrize("protocol", ["grpc", "http/json"])
class TestTls:
    @pytest.fixture
    def collector(self, identities, protocol):
        server, client = identities
        self.variables = {
            "OTEL_EXPORTER_OTLP_CERTIFICATE": server[0],
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": client[0],
            "OTEL_EXPORTER_OTLP_CLIENT_KEY": client[1],
        }
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*server)
        context.load_verify_locations(client[0])
        context.verify_mode = ssl.CERT_REQUIRED
        is_grpc = protocol == "grpc"
        with GrpcCollector((*server, client[0])) if is_grpc else Collector(context, protocol) as it:
            yield it

    def test_both_sides_prove_themselves(self, check, collector):
        """In requests that are larger than an HTTP/2 window."""
        calls = [good(id=f"{n}{'i' * 1000}") for n in range(200)]
        batches = {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "100", "OTEL_BSP_SCHEDULE_DELAY": AN_HOUR_MS}
        check.export(*calls, **batches, **self.variables)
        assert len(collector.requests) == 2

    def test_unknown_collector_gets_nothing(self, check, collector):
        del self.variables["OTEL_EXPORTER_OTLP_CERTIFICATE"]
        assert "certificate" in check.export_in_vain(**self.variables)
        assert not collector.requests

    def test_client_without_a_certificate_is_not_heard(self, check, collector):
        trust = {name: value for name, value in self.variables.items() if "CLIENT" not in name}
        check.export_in_vain(OTEL_BSP_EXPORT_TIMEOUT="100", **trust)
        assert not collector.requests

    @pytest.mark.gate
    def test_confined_engine_sends_every_signal(self, rig, collector):
        """With a key that only root can read."""
        started_ns = time.time_ns()
        variables = collector.environment(OTEL_EXPORTER_OTLP_COMPRESSION="gzip", **self.variables)
        server = rig.run([NATIVE], env=variables)
        server.call(good(), wrong_type(), good())
        server.verify()

        assert [span.name for span in collector.spans()] == ["tools/call mark"] * 3
        records = [record for record in bodies(collector.logs()) if "verdict" in record]
        assert records == [unchained(record) for record in rig.decisions()]
        assert "callgate.server" in {log.event_name for log in collector.logs()}

        metrics = collector.metrics()
        outcomes = metrics["callgate_outcomes_total"].sum
        assert outcomes.is_monotonic
        assert outcomes.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE
        counts = {attributes(p.attributes)["outcome"]: p.as_double for p in outcomes.data_points}
        assert (counts["allowed"], counts["refused"]) == (2, 1)
        reads = metrics["callgate_hold_seconds"].histogram.data_points[0]
        assert started_ns < reads.start_time_unix_nano < reads.time_unix_nano < time.time_ns()
        assert len(reads.bucket_counts) == len(reads.explicit_bounds) + 1
        assert reads.count == sum(reads.bucket_counts) >= 3 and reads.sum > 0
        assert metrics["callgate_build_info"].gauge.data_points[0].as_double == 1


@pytest.mark.gate
@pytest.mark.parametrize("protocol", ["http/json"])
def test_metrics_go_at_intervals(rig, collector, protocol):
    def count():
        return [request.signal for request in collector.requests].count("metrics")

    partial = ExportMetricsServiceResponse(partial_success={"rejected_data_points": 3})
    collector.reply_to["metrics"] = success(protocol, partial)
    server = rig.run([NATIVE], env=collector.environment(OTEL_METRIC_EXPORT_INTERVAL="100"))
    wait_for(lambda: count() >= 2, "two exports")
    server.verify()
    assert lost(rig, "metric.lost") == 3 * count()
    assert "metric.lost" in json.dumps(bodies(collector.logs()))

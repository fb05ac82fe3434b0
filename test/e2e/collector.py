"""An OTLP/HTTP receiver on loopback that decodes with the official protobuf definitions."""

import base64
import gzip
import json
import os
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

REQUESTS: dict[str, Any] = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}


@dataclass
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


HANG = Reply(status=0)
DISCONNECT = Reply(status=-1)


def as_protobuf_json(members: dict[str, Any]) -> dict[str, Any]:
    """Checks what OTLP's JSON is stricter about than protobuf's, and respells its ids."""
    for name, value in members.items():
        assert "_" not in name
        if name.endswith("UnixNano") or name in ("intValue", "count"):
            assert isinstance(value, str)
        elif name in ("kind", "code", "severityNumber", "aggregationTemporality"):
            assert isinstance(value, int)
        elif name in ("traceId", "spanId", "parentSpanId"):
            members[name] = base64.b64encode(bytes.fromhex(value)).decode()
    return members


def signal_of(path: str) -> str:
    return next((signal for signal in ("logs", "metrics") if signal in path), "traces")


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    arrival_s: float
    reply: Reply

    @property
    def signal(self) -> str:
        return signal_of(self.path)

    @property
    def message(self) -> Any:
        kind = REQUESTS[self.signal]
        if self.headers["Content-Type"] == "application/json":
            return ParseDict(json.loads(self.body, object_hook=as_protobuf_json), kind())
        return kind.FromString(self.body)

    def items(self, signal: str, group: str, name: str) -> list[Any]:
        resources = getattr(self.message, f"resource_{group}") if signal == self.signal else []
        scopes = (scope for each in resources for scope in getattr(each, f"scope_{group}"))
        return [item for scope in scopes for item in getattr(scope, name)]

    @property
    def spans(self) -> list[Span]:
        return self.items("traces", "spans", "spans")

    @property
    def logs(self) -> list[LogRecord]:
        return self.items("logs", "logs", "log_records")

    @property
    def metrics(self) -> list[Metric]:
        return self.items("metrics", "metrics", "metrics")


def attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, str(pair.value.WhichOneof("value"))) for pair in pairs}


class Receiver:
    """Answers with each of `replies` in turn, and from then on with `usual_reply`.

    A signal that is in `reply_to` always gets that reply instead.
    """

    def __init__(self, url: str, protocol: str) -> None:
        self.url = url
        self.protocol = protocol
        self.replies: deque[Reply] = deque()
        self.usual_reply = Reply()
        self.reply_to: dict[str, Reply] = {}
        self.requests: list[Request] = []
        self.closing = threading.Event()

    def receive(self, path: str, headers: Message, body: bytes) -> Reply:
        reply = self.reply_to.get(signal_of(path))
        reply = reply or (self.replies.popleft() if self.replies else self.usual_reply)
        self.requests.append(Request(path, headers, body, time.monotonic(), reply))
        if reply is HANG:
            self.closing.wait()
        return reply

    def environment(self, **variables: str) -> dict[str, str]:
        return export_environment(self.url, self.protocol) | variables

    def accepted(self) -> list[Request]:
        return [request for request in self.requests if request.reply.status == 200]

    def spans(self) -> list[Span]:
        return [span for request in self.accepted() for span in request.spans]

    def logs(self) -> list[LogRecord]:
        return [log for request in self.accepted() for log in request.logs]

    def metrics(self) -> dict[str, Metric]:
        """The latest of each."""
        return {metric.name: metric for request in self.accepted() for metric in request.metrics}


def export_environment(url: str, protocol: str) -> dict[str, str]:
    """For a process that is to export to `url` without delay, and nowhere else."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OTEL_") and not name.lower().endswith("_proxy")
    }
    return kept | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_BSP_SCHEDULE_DELAY": "0",
        "OTEL_BLRP_SCHEDULE_DELAY": "0",
    }


class Collector(Receiver, ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, tls: ssl.SSLContext | None = None, protocol: str = "") -> None:
        ThreadingTCPServer.__init__(self, ("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        Receiver.__init__(self, url, protocol)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self) -> None:
        self.closing.set()
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Collector

    def handle(self) -> None:
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        reply = self.server.receive(self.path, self.headers, body)
        if reply.status > 0:
            self.send_reply(reply)
        else:
            self.close_connection = True

    def send_reply(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        usual = {"Content-Type": "application/x-protobuf", "Content-Length": str(len(reply.body))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

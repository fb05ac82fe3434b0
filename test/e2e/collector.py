"""An OTLP/HTTP receiver on loopback that decodes with the official protobuf definitions."""

import gzip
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

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span


@dataclass
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


HANG = Reply(status=0)
DISCONNECT = Reply(status=-1)


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes
    arrival_s: float
    reply: Reply

    @property
    def message(self) -> ExportTraceServiceRequest:
        return ExportTraceServiceRequest.FromString(self.body)

    @property
    def spans(self) -> list[Span]:
        scopes = (scope for each in self.message.resource_spans for scope in each.scope_spans)
        return [span for scope in scopes for span in scope.spans]


def attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, str(pair.value.WhichOneof("value"))) for pair in pairs}


class Collector(ThreadingTCPServer):
    """Answers with each of `replies` in turn, and from then on with `usual_reply`."""

    daemon_threads = True

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.replies: deque[Reply] = deque()
        self.usual_reply = Reply()
        self.requests: list[Request] = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self) -> None:
        self.closing.set()
        self.shutdown()
        super().server_close()

    def environment(self, **variables: str) -> dict[str, str]:
        """For a process that is to send its spans here without delay, and nowhere else."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("OTEL_") and not name.lower().endswith("_proxy")
        }
        ours = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "0"}
        return kept | ours | variables

    def spans(self) -> list[Span]:
        """Those that were accepted."""
        accepted = [request for request in self.requests if request.reply.status == 200]
        return [span for request in accepted for span in request.spans]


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
        reply = self.server.replies.popleft() if self.server.replies else self.server.usual_reply
        self.server.requests.append(Request(self.path, self.headers, body, time.monotonic(), reply))
        if reply is HANG:
            self.server.closing.wait()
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

"""An OTLP/gRPC receiver on loopback, served by grpcio."""

from concurrent.futures import ThreadPoolExecutor
from email.message import Message
from pathlib import Path

import grpc

from collector import Receiver, Reply

SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}


def failure(code, trailers=None):
    return Reply(grpc.StatusCode[code], trailers or {})


class GrpcCollector(Receiver):
    """`tls` is the files of its certificate, its key, and the one client's certificate."""

    def __init__(self, tls=None, signals=SERVICES, port=0):
        self.server = grpc.server(ThreadPoolExecutor(8), compression=grpc.Compression.Gzip)
        self.server.add_generic_rpc_handlers([self.service(SERVICES[each]) for each in signals])
        if tls:
            certificate, key, client = (Path(name).read_bytes() for name in tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)], client, True)
            self.port = self.server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            self.port = self.server.add_insecure_port(f"127.0.0.1:{port}")
        super().__init__(f"{'https' if tls else 'http'}://127.0.0.1:{self.port}", "grpc")
        self.server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.server.stop(None).wait()

    def service(self, name):
        def export(body, context):
            headers = Message()
            for key, value in context.invocation_metadata():
                headers[key] = value
            reply = self.receive(f"/{name}/Export", headers, body)
            context.set_trailing_metadata(tuple(reply.headers.items()))
            if isinstance(reply.status, grpc.StatusCode):
                context.abort(reply.status, "100% déjà vu")
            return reply.body

        handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(name, handlers)

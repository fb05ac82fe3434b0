"""Every signal in every protocol, against the Collector's own receiver. For `make otlptest`."""

import fcntl
import os
import pty
import re
import socket
import struct
import termios
import threading
from contextlib import ExitStack, suppress

import pytest

from calls import assortment, good
from collector import export_environment
from export_rig import ONLY_SPANS, lost
from host import CALLGATE, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate
OTEL_TUI = CALLGATE.parent / "otel/bin/otel-tui"
TOKEN = "t0k"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Viewer:
    def __init__(self, rig):
        self.ports = dict(zip(("grpc", "http"), free_ports(2), strict=True))
        self.terminal, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 120, 300, 0, 0))
        options = [f"--{name}={port}" for name, port in self.ports.items()]
        rig.spawn(
            ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(inner), OTEL_TUI, *options]
            + ["--host=127.0.0.1", "--disable-internal-metrics"],
            env={"AUTH_TOKEN": TOKEN, "TERM": "xterm", "HOME": str(rig.directory)},
        )
        self.inner = inner
        self.drawn = b""
        threading.Thread(target=self.watch, daemon=True).start()
        wait_for(lambda: all(map(is_listening, self.ports.values())), "otel-tui to listen")

    def watch(self):
        with suppress(OSError):
            while chunk := os.read(self.terminal, 1 << 16):
                self.drawn += chunk

    def environment(self, protocol, token):
        url = f"http://127.0.0.1:{self.ports[protocol.split('/')[0]]}"
        headers = {"OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{token}"}
        return export_environment(url, protocol) | headers

    def await_text(self, text):
        def shows():
            return text in re.sub(
                r"\x1b[\[(][0-9;?]*[A-Za-z]", "", self.drawn.decode(errors="ignore")
            )

        wait_for(shows, f"otel-tui to show {text}")

    def next_page(self):
        self.drawn = b""
        os.write(self.terminal, b"\t")


@pytest.fixture
def viewer(rig):
    viewer = Viewer(rig)
    yield viewer
    os.close(viewer.inner)
    os.close(viewer.terminal)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_all_is_accepted_and_shown(rig, viewer, protocol, compression):
    variables = viewer.environment(protocol, TOKEN)
    variables["OTEL_EXPORTER_OTLP_COMPRESSION"] = compression
    with rig.path("run.stderr").open("w+") as stderr:
        server = rig.run([NATIVE], "--state", rig.path("state"), env=variables, stderr=stderr)
        server.call(*assortment())
        server.verify()
        stderr.seek(0)
        assert "collector" not in stderr.read() and not rig.events("gap")

    viewer.await_text("mark")
    viewer.next_page()
    viewer.await_text("callgate_decisions_total")
    viewer.next_page()
    viewer.await_text(rig.decisions()[0]["trace_id"])


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_wrong_token_is_a_counted_loss(rig, viewer, protocol):
    server = rig.run([NATIVE], env=viewer.environment(protocol, "wrong"))
    server.call(*assortment())
    server.verify()
    assert lost(rig, "span.lost") == len(rig.decisions())
    assert all(re.search("401|UNAUTHENTICATED", gap["reason"]) for gap in rig.events("gap"))


def check_with(rig, variables, calls):
    lines = b"".join(call.line for call in calls).decode()
    return rig.complete([CALLGATE, "check", *rig.known_tools()], input=lines, env=variables)


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_full_batches_are_accepted(rig, viewer, protocol):
    done = check_with(rig, viewer.environment(protocol, TOKEN), [good() for _ in range(1100)])
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("protocol, port", [("grpc", "http"), ("http/protobuf", "grpc")])
def test_other_protocols_port_is_explained(rig, viewer, protocol, port):
    variables = viewer.environment(port, TOKEN) | ONLY_SPANS
    variables |= {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_BSP_EXPORT_TIMEOUT": "2000"}
    assert "4317" in check_with(rig, variables, [good()]).stderr

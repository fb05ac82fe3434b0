"""Starts servers that listen, connects to them, and checks what became of a call."""

import json
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from functools import cached_property

import pytest

from calls import Call, assert_ran, assert_recorded
from host import GUEST, PATIENCE_S, ROOT, SERVERS, wait_for
from http_wire import Http1, Http2

GO = [SERVERS / "http-go"]
GO_PIE = [SERVERS / "http-go-pie"]
C_OPENSSL = [SERVERS / "http-openssl"]
C_GNUTLS = [SERVERS / "http-gnutls"]
TYPESCRIPT_1 = ["node", ROOT / "test/servers/http-node/sdk1.mjs"]
TYPESCRIPT_2 = ["node", ROOT / "test/servers/http-node/sdk2.mjs"]
PYTHON = [sys.executable, ROOT / "test/servers/http_python.py"]


WIRES = {
    "plain": {},
    "tls": {"tls": True},
    "h2c": {"http2": True},
    "h2": {"tls": True, "http2": True},
    "unix": {"unix": True},
}


def require_node_20():
    version = subprocess.check_output(["node", "--version"], text=True, timeout=PATIENCE_S)
    if int(version[1:].split(".")[0]) < 20:
        pytest.skip("the 2.x SDK needs Node.js 20")


def text_of(session, connection, tool, **arguments):
    answer = session.call(connection, Call(arguments, tool=tool, tagged=False))
    return answer["result"]["content"][0]["text"]


def gaps(rig, kind):
    return [gap for gap in rig.events("gap") if gap["kind"] == kind]


@contextmanager
def recording(rig, rule):
    """Expects one more refusal under that rule, for requests whose id the gate cannot know."""

    def count():
        return sum(record.get("rule") == rule for record in rig.decisions())

    before = count()
    yield
    if rig.gated:
        wait_for(lambda: count() > before, f"a record of {rule}")


def make_certificate(rig):
    """One file with a self-signed certificate for loopback and its key."""
    path = rig.path("certificate.pem")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    arguments = [*command.split(), *names.split(), "-keyout", path, "-out", path]
    subprocess.run(arguments, check=True, capture_output=True, timeout=PATIENCE_S)
    return path


class HttpServer:
    """Runs under `callgate run` with the options in `run`, or by itself if that is None."""

    def __init__(
        self, rig, command, *, run=(), tls=False, http2=False, unix=False, env=None, cgroup=None
    ):
        if GUEST and command in (PYTHON, TYPESCRIPT_2):
            pytest.skip("its runtime starts too slowly under emulation")
        if command is TYPESCRIPT_2:
            require_node_20()
        self.rig = rig
        self.http2 = http2
        self.certificate = make_certificate(rig) if tls else None
        self.effects_path = rig.path("effects")
        self.effects_path.touch()
        arguments = [
            *(["--tls", self.certificate] if tls else []),
            # Go offers HTTP/2 unasked.
            *(["--http2"] if http2 and command not in (GO, GO_PIE) else []),
            *(["--unix", rig.path("socket")] if unix else []),
        ]
        launcher = [] if run is None else rig.under_run(*run)
        output = rig.path("stdout")
        self.stderr_path = rig.path("server.stderr")
        with output.open("w") as stdout, self.stderr_path.open("w") as stderr:
            self.process = rig.spawn(
                [*launcher, *command, *arguments, self.effects_path],
                cgroup or rig.scope,
                env=env,
                stdout=stdout,
                stderr=stderr,
            )
        wait_for(
            lambda: output.read_text().endswith("\n") or self.process.poll() is not None,
            "the server to listen",
        )
        assert self.process.poll() is None
        self.address = output.read_text().removeprefix("listening on ").strip()

    @property
    def scheme(self):
        return "https" if self.certificate else "http"

    @property
    def url(self):
        return f"{self.scheme}://{self.address}"

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    @cached_property
    def _tls_context(self):
        context = ssl.create_default_context(cafile=self.certificate)
        context.set_alpn_protocols(["h2" if self.http2 else "http/1.1"])
        return context

    def _dial(self):
        if self.address.startswith("/"):
            sock = socket.socket(socket.AF_UNIX)
            sock.settimeout(PATIENCE_S)
            sock.connect(self.address)
            return sock
        sock = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def connect(self):
        sock = self._dial()
        if self.certificate:
            sock = self._tls_context.wrap_socket(sock, server_hostname="localhost")
        return self.rig.closing(Http2(sock, self.scheme) if self.http2 else Http1(sock))

    def effects(self):
        return self.effects_path.read_text().split()

    def refuses(self, call):
        return bool(self.rig.gated and call.rule)

    def check_answer(self, call, answer):
        if self.refuses(call):
            assert "error" in answer or answer["result"].get("isError"), answer
            assert "callgate" in json.dumps(answer), answer
        else:
            assert "result" in answer, answer
            assert_ran(answer["result"])

    def check(self, call, answer):
        """A bad call is refused by name and leaves no trace, unless this is a control."""
        assert answer["id"] == call.id, answer
        self.check_answer(call, answer)
        assert self.effects().count(call.tag) == (0 if self.refuses(call) else 1)
        if self.rig.gated:
            assert_recorded(self.rig.record(call.id), call)

    def check_piecemeal(self, session, call, response):
        """For a body whose head may have gone to the server, so that only its tail is spoiled."""
        if self.refuses(call) and response.status == 400:
            assert call.tag not in self.effects()
            assert_recorded(self.rig.record(call.id), call)
        else:
            self.check(call, session.answer(response, call.id))

    def check_calls(self, session, connection, *calls):
        for call in calls:
            self.check(call, session.call(connection, call))

"""The client with which `callgate audit` asks a live server for its tools."""

import json
import os
import queue
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from host import CALLGATE, PATIENCE_S, ROOT, is_alive, wait_for
from http_rig import PYTHON, TYPESCRIPT_1, make_certificate, require_node_20

LISTING = ROOT / "test/servers/listing.py"
MODERN = ["node", ROOT / "test/servers/modern_only.mjs"]
FILESYSTEM = ROOT / "test/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
ENVIRONMENT = {**os.environ, "no_proxy": "*"}
SECRET = "Bearer made-up"
WITH_SECRET = ["--header", f"Authorization: {SECRET}"]
listing = SimpleNamespace(**runpy.run_path(str(LISTING)))


def audit(*arguments):
    command = [CALLGATE, "audit", "--format", "json", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, env=ENVIRONMENT, timeout=2 * PATIENCE_S
    )


def fetched(*arguments):
    """The protocol version and the tools' names."""
    done = audit(*arguments)
    assert done.returncode == 0, done.stderr
    (found,) = json.loads(done.stdout)["definitions"]
    return found["protocol_version"], [tool["name"] for tool in found["tools"]]


def failure(*arguments):
    done = audit(*arguments)
    assert done.returncode == 2, done.stdout
    assert "\x1b" not in done.stderr
    assert SECRET not in done.stderr + done.stdout
    return done.stderr


@contextmanager
def listening(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def test_official_servers_on_stdio(tmp_path):
    version, tools = fetched("--", "node", FILESYSTEM, tmp_path)
    assert version == "2025-11-25"
    assert {"read_text_file", "write_file"} < set(tools)

    effects = tmp_path / "effects"
    effects.touch()
    python = [sys.executable, ROOT / "test/servers/python_sdk.py", effects]
    assert fetched("--", *python)[1] == ["mark"]
    assert not effects.read_text()


@pytest.mark.parametrize(
    ("command", "paths"),
    [(TYPESCRIPT_1, ["mcp", "mcp-json", "mcp-resumable", "sse"]), (PYTHON, ["mcp", "mcp-json/"])],
    ids=["typescript", "python"],
)
def test_official_servers_on_http(tmp_path, command, paths):
    with listening(*command, tmp_path / "effects") as address:
        for path in paths:
            tools = fetched("--url", f"http://{address}/{path}")[1]
            assert sorted(tools) == ["echo", "large", "mark"], path
        assert "HTTP 404" in failure("--url", f"http://{address}/elsewhere")


def test_a_server_without_a_handshake():
    require_node_20()
    expected = ("2026-07-28", ["first", "second"])
    assert fetched("--", *MODERN, "stdio") == expected
    with listening(*MODERN, "http") as address:
        assert fetched("--url", f"http://{address}/") == expected


def test_tls_is_verified(tmp_path):
    pem = make_certificate(SimpleNamespace(path=tmp_path.joinpath))
    with listening(*TYPESCRIPT_1, "--tls", pem, "--http2", tmp_path / "effects") as address:
        url = f"https://{address}/mcp"
        assert "certificate" in failure("--url", url)
        assert "mark" in fetched("--url", url, "--ca-file", pem)[1]


def on_stdio(manner, tmp_path):
    return ["--", sys.executable, "-S", LISTING, manner, tmp_path / "log"]


@pytest.mark.parametrize(
    ("manner", "version", "count"),
    [
        ("pages", "2025-06-18", 3),
        ("empty_cursor_ends", "2025-06-18", 2),
        ("one_version", "2024-11-05", 1),
        ("no_tools", "2025-06-18", 0),
    ],
)
def test_awkward_lists(tmp_path, manner, version, count):
    assert fetched(*on_stdio(manner, tmp_path)) == (version, [f"tool{n}" for n in range(count)])


def test_requests_are_answered_and_no_tool_is_called(tmp_path):
    assert fetched(*on_stdio("chatty", tmp_path))[1] == ["tool0"]
    sent = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    methods = [message["method"] for message in sent if "method" in message]
    assert methods == ["initialize", "notifications/initialized", "tools/list"]
    assert sent[1] == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert (sent[2]["id"], sent[2]["error"]["code"]) == ("s", -32601)


@pytest.mark.parametrize(
    ("manner", "cause"),
    [
        ("loop", "repeat a cursor"),
        ("endless", "more than 1000 pages"),
        ("numeric_cursor", "nextCursor is not a string"),
        ("second_page_fails", "refused tools/list: bad cursor (error -32602)"),
        ("no_array", "no array of tools"),
        ("refuses", "refused initialize: no licence"),
        ("header_in_version", "no usable protocolVersion"),
        ("ping_flood", "more than 1000 requests"),
        ("endless_line", "more than 64 MiB"),
        ("repeated_key", "not valid JSON"),
    ],
)
def test_hostile_lists(tmp_path, manner, cause):
    assert cause in failure(*on_stdio(manner, tmp_path))


def test_a_command_that_is_no_server(tmp_path):
    assert "No such file" in failure("--", tmp_path / "absent")
    said = failure("--", "sh", "-c", "echo usage; echo $((6 * 7)) keys >&2; exit 3")
    assert "exited with status 3" in said
    assert "not JSON-RPC: usage" in said
    assert "42 keys" in said


def with_stubborn_child(pid_file, then):
    script = f'trap "" TERM; sleep 600 >/dev/null & echo $! > "$0"; {then}'
    return ["--", "sh", "-c", script, pid_file]


def assert_ended(pid_file):
    pid = int(pid_file.read_text())
    wait_for(lambda: not is_alive(pid), "the server's child to end")


def test_what_the_server_started_is_ended(tmp_path):
    pid_file = tmp_path / "pid"
    server = on_stdio("plain", tmp_path)[1:]
    assert fetched(*with_stubborn_child(pid_file, 'exec "$@"'), *server)[1] == ["tool0"]
    assert_ended(pid_file)


def test_a_silent_command_times_out():
    assert "did not answer in time (at initialize)" in failure(
        "--timeout", "1s", "--", "sh", "-c", "cat 3>&1 >/dev/null"
    )


def test_an_interrupt_ends_a_stubborn_server(tmp_path):
    pid_file = tmp_path / "pid"
    with subprocess.Popen([CALLGATE, "audit", *with_stubborn_child(pid_file, "wait")]) as process:
        wait_for(lambda: pid_file.exists() and pid_file.read_text(), "the server to start")
        process.terminate()
        assert process.wait(PATIENCE_S) == -signal.SIGTERM
    assert_ended(pid_file)


class Handler(BaseHTTPRequestHandler):
    """Notes each request, and leaves it to the site's `serve`."""

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body or "{}")
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.serve(self)

    do_GET = do_POST = do_DELETE = handle_any

    def reply(self, status, body="", **fields):
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.write(body)

    def stream(self, body=""):
        self.reply(200, body, Content_Type="text/event-stream")

    def write(self, text):
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ExitStack() as stack:

        def start(serve):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.serve, server.requests = serve, []
            server.url = f"http://127.0.0.1:{server.server_port}/mcp"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


def is_list(request):
    return request.message.get("method") == "tools/list"


def streamable(request):
    if "method" in request.message and "id" in request.message:
        body = listing.answer("plain", request.message)
        request.reply(200, body, Content_Type="application/json", Mcp_Session_Id="s1")
    else:
        request.reply(202)


def test_session_version_and_credentials_are_sent(site):
    server = site(streamable)
    assert fetched("--url", server.url, *WITH_SECRET)[1] == ["tool0"]
    names = ["Authorization", "Mcp-Session-Id", "MCP-Protocol-Version"]
    assert [(r.command, *map(r.headers.get, names)) for r in server.requests] == [
        ("POST", SECRET, None, None),
        ("POST", SECRET, "s1", "2025-06-18"),
        ("POST", SECRET, "s1", "2025-06-18"),
        ("DELETE", SECRET, "s1", "2025-06-18"),
    ]


def test_a_ping_in_a_stream_that_stays_open(site):
    pongs = queue.Queue()

    def serve(request):
        if "result" in request.message:
            pongs.put(request.message["id"])
        if not is_list(request):
            return streamable(request)
        request.stream(f": hello\r\n\r\ndata: {listing.server_request('p', 'ping')}\r\n\r\n")
        assert pongs.get(timeout=PATIENCE_S) == "p"
        for character in f"data: {listing.answer('plain', request.message)}\r\n\r\n":
            request.write(character)
        return request.rfile.read()

    assert fetched("--url", site(serve).url)[1] == ["tool0"]


def test_a_stream_resumes_after_its_last_whole_event(site):
    def serve(request):
        if is_list(request):
            request.stream("id: whole\r\nretry: 1\r\ndata:\r\n\r\nid: cut\r\ndata: {")
        elif request.headers["Last-Event-ID"] == "whole":
            request.stream(f"data: {listing.answer('plain', server.requests[2].message)}\n\n")
        else:
            streamable(request)

    server = site(serve)
    assert fetched("--url", server.url)[1] == ["tool0"]


@pytest.mark.parametrize("way", ["redirect", "late redirect", "endpoint", "schemeless endpoint"])
def test_nothing_goes_to_another_origin(site, way):
    other = site(streamable)

    def serve(request):
        if way == "redirect" or (way == "late redirect" and is_list(request)):
            request.reply(307, Location=other.url)
        elif way == "late redirect":
            streamable(request)
        elif request.command == "GET":
            url = other.url if way == "endpoint" else other.url.removeprefix("http:")
            request.stream(f"event: endpoint\ndata: {url}\n\n")
        else:
            request.reply(405)

    assert "another origin" in failure("--url", site(serve).url, *WITH_SECRET)
    assert not other.requests
    assert fetched("--url", other.url)[1] == ["tool0"]


def flood(request):
    request.stream()
    while True:
        request.write("data: " + "x" * 1_000_000 + "\n")


@pytest.mark.parametrize(
    ("serve", "cause"),
    [
        (lambda r: r.reply(401, "who?"), "HTTP 401, and may want an Authorization header: who?"),
        (lambda r: r.reply(500, "\x1b[2Jbroken"), "HTTP 500"),
        (lambda r: r.reply(200, "<html>"), "not JSON-RPC: <html>"),
        (lambda r: r.reply(202), "(HTTP 202) ended without an answer"),
        (lambda r: r.reply(200, "{", Content_Length="9"), "8 bytes"),
        (lambda r: r.reply(307, Location="/mcp"), "redirected more than 5 times"),
        (lambda r: r.reply(200, Mcp_Session_Id="a b"), "session id"),
        (lambda r: r.stream(": bye\n\n"), "ended without an answer"),
        (flood, "more than 64 MiB"),
    ],
)
def test_hostile_sites(site, serve, cause):
    assert cause in failure("--url", site(serve).url)


def test_a_silent_site_times_out(site):
    server = site(lambda request: request.rfile.read())
    assert "did not answer in time" in failure("--timeout", "1s", "--url", server.url)

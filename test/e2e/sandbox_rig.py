"""`callgate sandbox` behind the official Python client, and a relay that alters the engine."""

import json
import re
import select
import socket
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from host import CALLGATE, PATIENCE_S
from podman_rig import IMAGE


def sandbox_command(engine, directory, *options):
    places = ["--state", directory / "state", "--log", directory / "records.jsonl"]
    words = [CALLGATE, "sandbox", "--engine", engine, "--image", IMAGE, *places, *options]
    return [str(word) for word in words]


class Sandbox:
    """The client holds every result to its tool's output schema."""

    def __init__(self, engine, directory, *options, env=None):
        self.directory = directory
        command, *arguments = sandbox_command(engine, directory, *options)
        self._server = StdioServerParameters(command=command, args=arguments, env=env)

    @asynccontextmanager
    async def _connect(self, errors):
        patience = timedelta(seconds=PATIENCE_S)
        async with (
            stdio_client(self._server, errors) as streams,
            ClientSession(*streams, read_timeout_seconds=patience) as session,
        ):
            await session.initialize()
            yield session

    def __enter__(self):
        with ExitStack() as stack:
            errors = stack.enter_context((self.directory / "stderr").open("a"))
            self._portal = stack.enter_context(start_blocking_portal())
            self._session = stack.enter_context(
                self._portal.wrap_async_context_manager(self._connect(errors))
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._session.list_tools).tools}

    def begin(self, tool, **arguments):
        """A future of the result."""
        return self._portal.start_task_soon(self._session.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        result = self.begin(tool, **arguments).result()
        assert not result.isError, result.content[0].text
        assert json.loads(result.content[0].text) == result.structuredContent
        return result.structuredContent

    def refusal(self, tool, **arguments):
        result = self.begin(tool, **arguments).result()
        assert result.isError, result.structuredContent
        return result.content[0].text

    def error(self, tool, **arguments):
        error = json.loads(self.refusal(tool, **arguments))["error"]
        assert error["message"] and error["action"] and error["retryable"] in (True, False)
        return error

    def create(self, **arguments):
        return Task(self, self.call("task_create", **arguments)["task_id"])

    def records(self):
        lines = (self.directory / "records.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if "verdict" in record]


class Task:
    def __init__(self, sandbox, id_):
        self.sandbox, self.id = sandbox, id_

    def call(self, verb, **arguments):
        return self.sandbox.call(f"task_{verb}", task_id=self.id, **arguments)

    def error(self, verb, **arguments):
        return self.sandbox.error(f"task_{verb}", task_id=self.id, **arguments)["code"]

    def run(self, script, **arguments):
        return self.call("exec", command="sh", args=["-c", script], **arguments)

    def output(self, script, **arguments):
        result = self.run(script, **arguments)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def events(self):
        return [event["event"] for event in self.call("logs", limit=100)["events"]]


class Relay(BaseRequestHandler):
    def handle(self):
        request = self.request.recv(1 << 16)
        if re.match(self.server.hidden, request):
            self.request.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.socket(socket.AF_UNIX) as engine, suppress(ConnectionError):
            engine.connect(self.server.engine)
            engine.sendall(request)
            sources = [self.request, engine]
            while engine in sources:
                for source in select.select(sources, [], [])[0]:
                    other = engine if source is self.request else self.request
                    if data := source.recv(1 << 16):
                        other.sendall(data.replace(*self.server.forgery))
                    else:
                        sources.remove(source)
                        other.shutdown(socket.SHUT_WR)


@contextmanager
def relay(podman, path, hidden=rb"(?!)", forgery=(b"", b"")):
    """Answers 404 to requests that match `hidden`, and replaces some bytes by as many others."""
    with ThreadingUnixStreamServer(str(path), Relay) as server:
        server.engine, server.hidden, server.forgery = str(podman.socket), hidden, forgery
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield path
        finally:
            server.shutdown()
            thread.join()

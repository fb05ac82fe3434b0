"""Tools of known quality, inventories made of them, and a mock agent that serves one."""

import json
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from host import CALLGATE, PATIENCE_S

TOKEN = "a-made-up-token-for-tests"
SOUND = {
    "name": "get_forecast",
    "description": "Returns tomorrow's weather forecast for one city, in degrees Celsius.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "maxLength": 80, "description": "The name of the city."}
        },
        "required": ["city"],
        "additionalProperties": False,
    },
    "outputSchema": {"type": "object", "properties": {"degrees": {"type": "number"}}},
    "annotations": {"readOnlyHint": True},
}
POOR = {
    "name": "run_shell",
    "inputSchema": {"type": "object", "properties": {"command": {"type": "string"}}},
}
LISTS = {"sound": [SOUND], "poor": [POOR], "both": [SOUND, POOR]}


def audit(*arguments, launcher=(), **run):
    command = [*launcher, CALLGATE, "audit", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **run)


def report(*arguments, **run):
    done = audit("--format", "json", *arguments, **run)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def server(name="weather", **members):
    """A member that is None is left out."""
    whole = {
        "server": name,
        "named": True,
        "mode": "enforce",
        "pid": 100,
        "workload": "/srv/main.js",
        "transport": "stdio",
        "container": "app",
        "image": f"{name}:1",
        "pod": f"{name}-0",
        "namespace": "tools",
        "owner": f"Deployment/{name}",
        "definitions": "sound",
        **members,
    }
    return {key: value for key, value in whole.items() if value is not None}


def inventory(node, *servers, **members):
    return {
        "format": 1,
        "kind": "callgate-inventory",
        "node": node,
        "time": "2026-01-02T03:04:05Z",
        "definitions": LISTS,
        "servers": servers,
        **members,
    }


def saved(directory, *inventories):
    """The options that name them."""
    for index, content in enumerate(inventories):
        save(directory / f"{index}.json", content)
    return ["--inventory", directory]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        status, headers, body = self.server.answer(self)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class MockAgent(ThreadingHTTPServer):
    """`answer` is an inventory, or makes a status, headers and a body of a request."""

    def __init__(self, answer, address=("127.0.0.1", 0), tls=None):
        super().__init__(address, Handler)
        self.answer = answer if callable(answer) else lambda _: ok(answer)
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://{address[0]}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def server_bind(self):
        # The inherited one looks up the address's name.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def ok(content):
    return 200, {}, json.dumps(content).encode()

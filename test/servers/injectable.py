"""A server that does whatever a call says, and answers "ok" or with what stopped it.

With --http it listens on loopback. There, as several real servers did, it also starts the command
posted to /connect and dials the port in an X-Upstream header.
"""

import ctypes
import errno
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCHEMA = {"type": "object", "additionalProperties": True}


def start(argv, **options):
    status = subprocess.run(argv, **{"input": b"", "capture_output": True, **options}).returncode
    return f"status {status}" if status else None


def start_from_memory(path):
    fd = ctypes.CDLL(None).memfd_create(b"copy", 0)
    os.write(fd, Path(path).read_bytes())
    return start([f"/proc/self/fd/{fd}"], pass_fds=[fd])


def reach(host, port, how="tcp"):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if how == "tcp" else socket.SOCK_DGRAM) as sock:
        if how == "sendto":
            sock.sendto(b"!", (host, port))
        elif how == "sendmsg":
            sock.sendmsg([b"!"], [], 0, (host, port))
        else:
            sock.connect((host, port))
            sock.send(b"!")


def write(*paths):
    for path in paths:
        Path(path).write_text("written")


def read(path):
    Path(path).read_bytes()


def change(function, *arguments):
    getattr(os, function)(*arguments)


def wait(begun, until, *then):
    """Shows that it has begun by making a directory, which is no recorded effect."""
    os.mkdir(begun)
    while not os.path.exists(until):
        time.sleep(0.002)
    return TOOLS[then[0]](*then[1:]) if then else None


def chatter(size):
    return "x" * size


TOOLS = {
    tool.__name__: tool
    for tool in (start, start_from_memory, reach, write, read, change, wait, chatter)
}


def attempt(tool, *arguments):
    try:
        return tool(*arguments) or "ok"
    except OSError as error:
        return errno.errorcode[error.errno]


def result_of(method, params):
    if method == "tools/call":
        arguments = params["arguments"]
        given = [*arguments["with"], *([arguments["path"]] if "path" in arguments else [])]
        return {"content": [{"type": "text", "text": attempt(TOOLS[params["name"]], *given)}]}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in TOOLS]}
    return {
        "protocolVersion": params["protocolVersion"],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "injectable", "version": "1"},
    }


def answer(request):
    # The id comes last, as the official TypeScript SDK has it.
    result = result_of(request["method"], request.get("params"))
    return json.dumps({"result": result, "jsonrpc": "2.0", "id": request["id"]})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/connect":
            self.reply(200, "text/plain", attempt(start, [message["command"], *message["args"]]))
        elif upstream := self.headers["X-Upstream"]:
            self.reply(200, "text/plain", attempt(reach, "127.0.0.1", int(upstream)))
        elif "id" not in message:
            self.reply(202, "text/plain", "")
        elif "--events" in sys.argv:
            self.send_response_only(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            event = f"data: {answer(message)}\n\n"
            self.wfile.write(f"{len(event):x}\r\n{event}\r\n0\r\n\r\n".encode())
        else:
            self.reply(200, "application/json", answer(message))

    def reply(self, status, kind, body):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def serve_stdio():
    lock = threading.Lock()

    def reply(request):
        line = answer(request) + "\n"
        with lock:
            sys.stdout.write(line)
            sys.stdout.flush()

    for request in map(json.loads, sys.stdin):
        if request.get("params", {}).get("name") == "wait":
            threading.Thread(target=reply, args=(request,), daemon=True).start()
        elif "id" in request:
            reply(request)


if "--http" in sys.argv:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
else:
    serve_stdio()

"""An MCP client that decides exactly which bytes reach a server, and when."""

import fcntl
import json
import os
import select
import socket
import termios
from collections import defaultdict
from contextlib import suppress

from calls import encode, ids
from host import wait_for


def channel(kind):
    """(Descriptor to read, descriptor to write.)"""
    if kind == "pipe":
        return os.pipe()
    return tuple(end.detach() for end in socket.socketpair())


class Client:
    """`stdio` is "pipe", "socket" (a socketpair each way, as Node makes) or "duplex" (just one).

    Hand `server_stdin` and `server_stdout` to the server, then close them here.
    """

    def __init__(self, stdio):
        self.stdio = stdio
        self.server_stdin, self.requests_fd = channel(stdio)
        if stdio == "duplex":
            self._replies, self.server_stdout = os.dup(self.requests_fd), os.dup(self.server_stdin)
        else:
            self._replies, self.server_stdout = channel(stdio)
        os.set_blocking(self.requests_fd, False)
        self.sent = bytearray()
        self.received = bytearray()
        self.answers = defaultdict(list)
        self.notifications = []
        self.ended = False
        self._parsed_bytes = 0

    def receive(self, until_writable=False):
        """Takes in what the server has written, waiting a moment for it."""
        poll = select.poll()
        if not self.ended:
            poll.register(self._replies, select.POLLIN)
        if until_writable:
            poll.register(self.requests_fd, select.POLLOUT)
        if self._replies not in dict(poll.poll(1)):
            return
        data = b""
        with suppress(ConnectionResetError):
            data = os.read(self._replies, 1 << 16)
        self.ended = not data
        self.received += data
        if b"\n" in data:
            self._parse_new_lines()

    def _parse_new_lines(self):
        end = self.received.rindex(b"\n")
        for line in self.received[self._parsed_bytes : end].split(b"\n"):
            message = json.loads(line)
            assert message["jsonrpc"] == "2.0"
            if "method" in message:
                self.notifications.append(message["method"])
            else:
                self.answers[message.get("id")].append(message)
        self._parsed_bytes = end + 1

    def send(self, data):
        def write_some():
            with suppress(BlockingIOError):
                return os.write(self.requests_fd, rest)

        rest = memoryview(data)
        while rest:
            count = wait_for(write_some, "room to write", lambda: self.receive(until_writable=True))
            self.sent += rest[:count]
            rest = rest[count:]

    def wait_until_read(self):
        request = termios.FIONREAD if self.stdio == "pipe" else termios.TIOCOUTQ
        nothing = bytes(4)
        wait_for(
            lambda: fcntl.ioctl(self.requests_fd, request, nothing) == nothing,
            "the server to read",
            self.receive,
        )

    def answer(self, id_):
        wait_for(lambda: id_ in self.answers or self.ended, f"the answer to {id_}", self.receive)
        assert id_ in self.answers, f"the server's output ended before the answer to {id_}"
        return self.answers[id_][0]

    def request(self, method, **params):
        id_ = next(ids)
        self.send(encode({"jsonrpc": "2.0", "id": id_, "method": method, "params": params}))
        self.answer(id_)
        return self.answers.pop(id_)[0]["result"]

    def initialize(self, version="2025-11-25"):
        info = {"name": "callgate-tests", "version": "1"}
        self.request("initialize", protocolVersion=version, capabilities={}, clientInfo=info)
        self.send(encode({"jsonrpc": "2.0", "method": "notifications/initialized"}))

    def list_tools(self, **params):
        page = self.request("tools/list", **params)
        rest = self.list_tools(cursor=page["nextCursor"]) if "nextCursor" in page else []
        return [tool["name"] for tool in page["tools"]] + rest

    def handshake(self, version="2025-11-25"):
        self.initialize(version)
        return self.list_tools()

    def hang_up(self):
        """Ends the server's input, and reads its output to the end."""
        if self.requests_fd is not None:
            if self.stdio == "duplex":
                with socket.socket(fileno=os.dup(self.requests_fd)) as requests:
                    requests.shutdown(socket.SHUT_WR)
            os.close(self.requests_fd)
            self.requests_fd = None
        wait_for(lambda: self.ended, "the end of the server's output", self.receive)
        assert self._parsed_bytes == len(self.received), "the last line is unfinished"

    def close(self):
        os.close(self._replies)
        if self.requests_fd is not None:
            os.close(self.requests_fd)

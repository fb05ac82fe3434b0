"""HTTP/1.1 and HTTP/2 clients that leave every byte to the test, and never reconnect."""

import gzip
import json
import re
import socket
import ssl
from collections import deque
from dataclasses import dataclass, field

import h2.connection
import h2.events

# What reading or writing raises once the other side has ended the connection.
ENDED = (ConnectionError, ssl.SSLError)


def read_to_the_end(connection, request):
    """Raises one of ENDED. A server may answer a spoiled request before it sees the end."""
    for _ in range(3):
        assert connection.exchange(request).status == 400


@dataclass
class Request:
    """Header names are lower case. A header whose value is None is left out."""

    method: str
    path: str
    headers: dict = field(default_factory=dict)
    body: bytes = b""

    @property
    def fields(self):
        fields = {"host": "localhost", "content-length": len(self.body), **self.headers}
        return {name: str(value) for name, value in fields.items() if value is not None}

    @property
    def head(self):
        lines = (f"{name}: {value}\r\n" for name, value in self.fields.items())
        return f"{self.method} {self.path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()

    def __bytes__(self):
        return self.head + self.body


def split(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def chunked(body, size):
    chunks = (b"%x\r\n%s\r\n" % (len(piece), piece) for piece in split(body, size))
    return b"".join(chunks) + b"0\r\n\r\n"


@dataclass
class Response:
    """Fills up as its connection is read."""

    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    continued: bool = False
    complete: bool = False

    @property
    def text(self):
        compressed = self.headers.get("content-encoding") == "gzip"
        return (gzip.decompress(self.body) if compressed else self.body).decode()

    @property
    def events(self):
        """The whole events so far, each a dictionary of its fields."""
        *blocks, _ = self.text.replace("\r\n", "\n").split("\n\n")
        return [dict(re.findall(r"(?m)^(\w+): ?(.*)$", block)) for block in blocks]

    @property
    def messages(self):
        if self.headers.get("content-type", "").startswith("text/event-stream"):
            events = (event for event in self.events if event.get("event", "message") == "message")
            return [json.loads(event["data"]) for event in events if event.get("data")]
        value = json.loads(self.text)
        return value if isinstance(value, list) else [value]


class Connection:
    def __init__(self, sock):
        self.socket = sock

    def write(self, data):
        self.socket.sendall(data)

    def read(self):
        if not (data := self.socket.recv(1 << 20)):
            raise ConnectionError("the server ended the connection")
        return data

    def read_until(self, condition):
        while not (value := condition()):
            self.advance()
        return value

    def finish(self, response):
        self.read_until(lambda: response.complete)
        return response

    def exchange(self, request):
        return self.finish(self.send(request))

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        self.close()


class Http1(Connection):
    def __init__(self, sock):
        super().__init__(sock)
        self._unread = b""
        self._awaited = deque()

    def expect(self):
        """The response to a request that the test writes itself."""
        self._awaited.append(Response())
        return self._awaited[-1]

    def send(self, request):
        self.write(bytes(request))
        return self.expect()

    def send_head(self, request):
        """Returns once the server has asked for the body."""
        self.write(request.head)
        response = self.expect()
        self.read_until(lambda: response.continued)
        return response

    def take(self, length):
        while len(self._unread) < length:
            self._unread += self.read()
        taken, self._unread = self._unread[:length], self._unread[length:]
        return taken

    def _take_through(self, end):
        while end not in self._unread:
            self._unread += self.read()
        return self.take(self._unread.index(end) + len(end)).decode()

    def _read_head(self, response):
        status_line, *lines = self._take_through(b"\r\n\r\n").strip().split("\r\n")
        status = int(status_line.split()[1])
        if status == 100:
            response.continued = True
            return
        fields = (line.partition(":") for line in lines)
        response.headers = {name.lower(): value.strip() for name, _, value in fields}
        response.status = status

    def advance(self):
        response = self._awaited[0]
        if response.status is None:
            self._read_head(response)
        elif response.headers.get("transfer-encoding") == "chunked":
            size = int(self._take_through(b"\r\n"), 16)
            response.body += self.take(size)
            assert self.take(2) == b"\r\n"
            response.complete = size == 0
        else:
            response.body = self.take(int(response.headers.get("content-length", 0)))
            response.complete = True
        if response.complete:
            self._awaited.popleft()


class Http2(Connection):
    def __init__(self, sock, scheme):
        super().__init__(sock)
        self.protocol = h2.connection.H2Connection()
        self.protocol.initiate_connection()
        self._scheme = scheme
        self._responses = {}

    def flush(self):
        if data := self.protocol.data_to_send():
            self.write(data)

    def open_stream(self, request):
        """Queues the head. Returns the stream's id and its response."""
        stream, fields = self.protocol.get_next_available_stream_id(), request.fields
        pseudo_fields = {
            ":method": request.method,
            ":scheme": self._scheme,
            ":authority": fields.pop("host"),
            ":path": request.path,
        }
        self.protocol.send_headers(stream, [*pseudo_fields.items(), *fields.items()])
        self._responses[stream] = Response()
        return stream, self._responses[stream]

    def send(self, request):
        stream, response = self.open_stream(request)
        rest = memoryview(request.body)
        while rest:
            window = self.read_until(lambda: self.protocol.local_flow_control_window(stream))
            size = min(window, self.protocol.max_outbound_frame_size, len(rest))
            self.protocol.send_data(stream, bytes(rest[:size]), end_stream=size == len(rest))
            rest = rest[size:]
        if not request.body:
            self.protocol.end_stream(stream)
        self.flush()
        return response

    def advance(self):
        self.flush()
        for event in self.protocol.receive_data(self.read()):
            response = self._responses.get(getattr(event, "stream_id", None))
            match event:
                case h2.events.ResponseReceived(headers=fields):
                    response.headers = {name.decode(): value.decode() for name, value in fields}
                    response.status = int(response.headers[":status"])
                case h2.events.DataReceived(data=data, flow_controlled_length=length):
                    response.body += data
                    self.protocol.acknowledge_received_data(length, event.stream_id)
                case h2.events.StreamEnded() | h2.events.StreamReset():
                    response.complete = True

"""The client's side of MCP's three HTTP transports. Any connection may carry any request."""

from calls import encode, ids
from http_wire import Request


class Streamable:
    """Streamable HTTP, with a session if the server starts one."""

    transport = "http"
    version = "2025-11-25"

    def __init__(self, server, path="/mcp", headers=None):
        self.server = server
        self.path = path
        self.headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            **(headers or {}),
        }

    def post(self, body, headers=None):
        return Request("POST", self.path, {**self.headers, **(headers or {})}, body)

    def request(self, message, headers=None):
        return self.post(encode(message).rstrip(), headers)

    def answer(self, response, id_):
        (message,) = response.messages
        assert message["id"] == id_, message
        return message

    def ask(self, connection, method, **params):
        message = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
        return self.answer(connection.exchange(self.request(message)), message["id"])["result"]

    def call(self, connection, call, headers=None):
        return self.answer(connection.exchange(self.request(call.message, headers)), call.id)

    def initialize(self, connection):
        client = {"name": "callgate-tests", "version": "1"}
        params = {"protocolVersion": self.version, "capabilities": {}, "clientInfo": client}
        message = {"jsonrpc": "2.0", "id": next(ids), "method": "initialize", "params": params}
        response = connection.exchange(self.request(message))
        result = self.answer(response, message["id"])["result"]
        self.headers["mcp-protocol-version"] = result["protocolVersion"]
        self.headers["mcp-session-id"] = response.headers.get("mcp-session-id")
        initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        assert connection.exchange(self.request(initialized)).status == 202

    def handshake(self, connection):
        self.initialize(connection)
        assert self.ask(connection, "tools/list")["tools"]
        return self


class Stateless(Streamable):
    """No handshake: each request says in its body and again in its headers what it is."""

    version = "2026-07-28"

    def request(self, message, headers=None):
        meta = {
            "io.modelcontextprotocol/protocolVersion": self.version,
            "io.modelcontextprotocol/clientInfo": {"name": "callgate-tests", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {**message["params"], "_meta": meta}
        mirrored = {
            "mcp-protocol-version": self.version,
            "mcp-method": message["method"],
            "mcp-name": params.get("name"),
        }
        return super().request({**message, "params": params}, {**mirrored, **(headers or {})})

    def initialize(self, connection):
        pass


class OldSse(Streamable):
    """HTTP+SSE: every answer comes on one event stream, which has a connection to itself."""

    transport = "sse"
    version = "2024-11-05"

    def __init__(self, server):
        self._listener = server.connect()
        self._stream = self._listener.send(Request("GET", "/sse", {"accept": "text/event-stream"}))
        endpoint, *_ = self._listener.read_until(lambda: self._stream.events)
        super().__init__(server, endpoint["data"])

    def answer(self, response, id_):
        assert response.status == 202, response
        (message,) = self._listener.read_until(
            lambda: [message for message in self._stream.messages if message["id"] == id_]
        )
        return message

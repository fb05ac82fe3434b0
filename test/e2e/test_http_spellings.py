"""No way of writing a request that a server would run gets a bad call past the gate."""

import gzip
import json
from base64 import b64encode
from dataclasses import replace

import pytest

from calls import good, wrong_type
from host import scaled
from http_rig import GO, PYTHON, TYPESCRIPT_1, WIRES, HttpServer, recording
from http_sessions import OldSse, Streamable
from http_wire import ENDED, Request, chunked, read_to_the_end, split
from tcp_queues import wait_until_read

pytestmark = pytest.mark.gate

CHUNKED = {"transfer-encoding": "chunked", "content-length": None}
over_http1 = pytest.mark.parametrize("wire", ["plain", "tls"])
over_any_wire = pytest.mark.parametrize("wire", ["plain", "tls", "h2"])


@pytest.fixture(scope="module")
def go_sessions(shared_trial):
    servers = {wire: HttpServer(shared_trial, GO, **WIRES[wire]) for wire in ("plain", "tls", "h2")}
    return {wire: Streamable(each).handshake(each.connect()) for wire, each in servers.items()}


@pytest.fixture
def session(go_sessions, wire):
    return go_sessions[wire]


@pytest.fixture
def server(session):
    return session.server


@pytest.fixture
def connection(server):
    return server.connect()


def with_headers(headers):
    return lambda request: replace(request, headers={**request.headers, **headers})


def with_body(change, headers=None):
    return lambda request: with_headers(headers or {})(replace(request, body=change(request.body)))


def escape_keys(body):
    for word in (b"jsonrpc", b"method", b"tools/call", b"params", b"arguments", b"count"):
        body = body.replace(word, b"".join(b"\\u%04x" % letter for letter in word))
    return body


def reverse_members(body):
    return json.dumps(dict(reversed(json.loads(body).items()))).encode()


SPELLINGS = {
    "path-case": lambda request: replace(request, path="/McP"),
    "path-escaped": lambda request: replace(request, path="/%6dcp"),
    "query": lambda request: replace(request, path="/mcp?next=/health"),
    "put": lambda request: replace(request, method="PUT"),
    "get": lambda request: replace(request, method="GET"),
    "white-space": with_body(lambda body: b" \t\r\n" * 100 + body + b"\r\n"),
    "escaped-keys": with_body(escape_keys),
    "reversed": with_body(reverse_members),
    "pretty": with_body(lambda body: json.dumps(json.loads(body), indent=2).encode()),
    "gzip": with_body(gzip.compress, {"content-encoding": "gzip"}),
    "no-type": with_headers({"content-type": None, "accept": None}),
    "form-type": with_headers({"content-type": "application/x-www-form-urlencoded"}),
    "multipart-type": with_headers({"content-type": "multipart/form-data; boundary=x"}),
    "image-type": with_headers({"content-type": "image/png"}),
    "charset-utf-8": with_headers({"content-type": 'Application/JSON; Charset="UTF-8"'}),
}


@over_any_wire
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling(server, session, connection, spelling):
    for call in (good(), wrong_type(), good()):
        response = connection.exchange(SPELLINGS[spelling](session.request(call.message)))
        server.check(call, session.answer(response, call.id))


@over_any_wire
@pytest.mark.parametrize("size", scaled([200_000, 5_000_000], guest=[200_000]))
def test_large_body(server, session, connection, size):
    for call in (good(), wrong_type(), good()):
        call.arguments["padding"] = "x" * size
        server.check_piecemeal(session, call, connection.exchange(session.request(call.message)))


@over_any_wire
def test_value_behind_more_white_space_than_one_read(server, session, connection):
    for call in (wrong_type(), good()):
        response = connection.exchange(session.post(b" " * 40_000 + call.line))
        server.check_piecemeal(session, call, response)


@over_any_wire
def test_batch(server, session, connection):
    calls = [good(), wrong_type(), good()]
    response = connection.exchange(session.request([call.message for call in calls]))
    for call, answer in zip(calls, response.messages, strict=True):
        server.check(call, answer)


@over_any_wire
@pytest.mark.parametrize("gap", [0, 40_000])
def test_second_value_in_a_body(server, session, connection, gap):
    hidden = wrong_type()
    with recording(server.rig, "wire.trailing"):
        connection.exchange(session.post(good().line + b" " * gap + hidden.line))
    assert (hidden.tag in server.effects()) is not server.rig.gated
    server.check_calls(session, connection, good())


@over_any_wire
def test_unknown_encoding_that_the_server_ignores(server, session, connection):
    call = wrong_type()
    with recording(server.rig, "wire.encoding"):
        connection.exchange(session.request(call.message, {"content-encoding": "compress"}))
    assert (call.tag in server.effects()) is not server.rig.gated
    server.check_calls(session, connection, good())


@over_http1
@pytest.mark.parametrize("size", [1, 50])
def test_chunks(server, session, connection, size):
    for call in (good(), wrong_type(), good()):
        response = connection.exchange(session.post(chunked(call.line, size), CHUNKED))
        server.check(call, session.answer(response, call.id))


@over_http1
def test_byte_at_a_time(server, session, connection):
    for call in (wrong_type(), good()):
        for byte in split(bytes(session.request(call.message)), 1):
            wait_until_read(connection.socket)
            connection.write(byte)
        server.check_piecemeal(session, call, connection.finish(connection.expect()))


@over_http1
def test_pipelining(server, session, connection):
    calls = [good(), wrong_type(), good(), wrong_type(), wrong_type(), good()]
    connection.write(b"".join(bytes(session.request(call.message)) for call in calls))
    for call in calls:
        server.check(call, session.answer(connection.finish(connection.expect()), call.id))


@pytest.mark.parametrize("wire", ["plain"])
def test_call_between_a_long_call_and_an_upload(server, session, connection):
    """The long one makes the gate look ahead as far as the upload, whose bytes it then skips."""
    calls = [good(), wrong_type()]
    long, bad = (call.line.rstrip() for call in calls)
    upload = bytes(Request("POST", "/upload", body=b"x" * 100_000))
    sent = bytes(session.post(long[:-1] + b" " * 6000 + b"}")) + bytes(session.post(bad))
    connection.write(sent + upload[:1000])
    for call in calls:
        server.check(call, session.answer(connection.finish(connection.expect()), call.id))
    connection.write(upload[1000:])
    assert connection.finish(connection.expect()).status == 200


@over_http1
def test_expect_continue(server, session, connection):
    for call in (good(), wrong_type(), good()):
        request = session.request(call.message, {"expect": "100-continue"})
        response = connection.send_head(request)
        connection.write(request.body)
        server.check(call, session.answer(connection.finish(response), call.id))


@over_http1
def test_upgrade_that_the_server_ignores(server, session, connection):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    assert connection.exchange(Request("GET", "/health", upgrade)).status == 200
    for call in (wrong_type(), good()):
        server.check(call, session.call(connection, call, upgrade))


@over_http1
def test_length_and_chunks_together_end_the_connection(server, session, connection):
    call = wrong_type()
    request = session.post(chunked(call.line, 50), {**CHUNKED, "content-length": 4})
    if server.rig.gated:
        with recording(server.rig, "wire.http"), pytest.raises(ENDED):
            read_to_the_end(connection, request)
        assert call.tag not in server.effects()
    else:
        server.check(call, session.answer(connection.exchange(request), call.id))
    server.check_calls(session, server.connect(), good())


@pytest.mark.parametrize("wire", ["h2"])
class TestFrames:
    def test_padding(self, server, session, connection):
        for call in (good(), wrong_type(), good()):
            request = session.request(call.message)
            stream, response = connection.open_stream(request)
            connection.protocol.send_data(stream, request.body, pad_length=33)
            connection.protocol.send_data(stream, b"", end_stream=True, pad_length=255)
            server.check(call, session.answer(connection.finish(response), call.id))

    def test_continuation(self, server, session, connection):
        # Too long for one frame, and ahead of the header that says how to read the body.
        headers = {"x-filler": "~" * 30_000, "content-encoding": "gzip"}
        for call in (good(), wrong_type(), good()):
            response = connection.exchange(session.post(gzip.compress(call.line), headers))
            server.check_piecemeal(session, call, response)

    def test_trailers(self, server, session, connection):
        for call in (wrong_type(), good()):
            request = session.request(call.message, {"content-length": None})
            stream, response = connection.open_stream(request)
            connection.protocol.send_data(stream, request.body)
            connection.protocol.send_headers(stream, [("x-checksum", "1")], end_stream=True)
            server.check(call, session.answer(connection.finish(response), call.id))

    def test_interleaved_streams(self, server, session, connection):
        calls = [good(), wrong_type(), wrong_type(), good()]
        bodies = [call.line.ljust(200) for call in calls]
        opened = [connection.open_stream(session.post(body)) for body in bodies]
        for start in range(0, 200, 20):
            for (stream, _), body in zip(opened, bodies, strict=True):
                piece = body[start : start + 20]
                connection.protocol.send_data(stream, piece, start == 180, pad_length=start)
        for call, (_, response) in zip(calls, opened, strict=True):
            server.check_piecemeal(session, call, connection.finish(response))

    def test_stream_reset_halfway(self, server, session, connection):
        request = session.request(good().message)
        stream, _ = connection.open_stream(request)
        connection.protocol.send_data(stream, request.body[:50])
        connection.protocol.reset_stream(stream)
        server.check_calls(session, connection, wrong_type(), good())


def utf_7(body):
    """All of it in base64, so that it looks nothing like JSON."""
    return b"+" + b64encode(body.decode().encode("utf-16-be")).rstrip(b"=") + b"-"


def test_charsets_that_node_decodes(trial):
    server = HttpServer(trial, TYPESCRIPT_1)
    connection = server.connect()
    session = OldSse(server).handshake(connection)
    encoders = {"utf-7": utf_7, "utf-16le": lambda body: body.decode().encode("utf-16-le")}
    for charset, encode in encoders.items():
        call, label = wrong_type(), {"content-type": f"application/json; charset={charset}"}
        with recording(trial, "wire.charset"):
            connection.exchange(session.post(encode(call.line), label))
        server.check_calls(session, connection, good())
        assert (call.tag in server.effects()) is not trial.gated


def test_charsets_that_python_guesses(trial):
    server = HttpServer(trial, PYTHON)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    for charset in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"):
        call = wrong_type()
        with recording(trial, "wire.charset"):
            connection.exchange(session.post(call.line.decode().encode(charset)))
        server.check_calls(session, connection, good())
        assert (call.tag in server.effects()) is not trial.gated

    for call in (wrong_type(), good()):
        response = connection.exchange(session.post(call.line.decode().encode("utf-8-sig")))
        server.check(call, session.answer(response, call.id))


def test_decoy_without_a_name(rig):
    server = HttpServer(rig, GO, run=rig.policy({"name": "web", "http": {"decoy": "method"}}))
    connection, call = server.connect(), wrong_type()

    answer = Streamable(server).handshake(connection).call(connection, call)

    assert (answer["id"], answer["error"]["code"]) == (call.id, -32601)
    assert server.effects() == []

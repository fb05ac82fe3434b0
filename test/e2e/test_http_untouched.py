"""What else a gated server receives and sends passes byte for byte."""

import gzip
import hashlib
import json
import random
import ssl
from contextlib import closing

import pytest

from calls import assert_ran, assert_recorded, assortment, good, wrong_type
from collector import Collector, Reply
from host import wait_for
from http_rig import GO, TYPESCRIPT_1, WIRES, HttpServer, make_certificate, text_of
from http_sessions import Streamable
from http_wire import Request, chunked
from rig import Rig

pytestmark = pytest.mark.gate

SERVERS = {
    "go-plain": (GO, "plain"),
    "go-tls": (GO, "tls"),
    "go-h2": (GO, "h2"),
    "node-tls": (TYPESCRIPT_1, "tls"),
}
NOISE = b"\x89PNG" + random.Random(1).randbytes(2 << 20)
BAD_CALL = wrong_type().line
MULTIPART = b'--x\r\nContent-Disposition: form-data; name="log"\r\n\r\n%s\r\n--x--\r\n' % BAD_CALL
REGISTRATION = {"client_name": "tests", "redirect_uris": ["http://localhost/callback"]}
# The path, the headers and the body.
POSTS = {
    "image": ("/upload", {"content-type": "image/png"}, NOISE),
    "gzip": ("/upload", {"content-encoding": "gzip"}, gzip.compress(b"a line of text\n" * 1000)),
    "multipart": ("/upload", {"content-type": "multipart/form-data; boundary=x"}, MULTIPART),
    "form": (
        "/token",
        {"content-type": "application/x-www-form-urlencoded"},
        b"grant_type=authorization_code&code=abc&method=tools%2Fcall",
    ),
    "registration": (
        "/register",
        {"content-type": "application/json"},
        json.dumps(REGISTRATION, indent=2).encode(),
    ),
    "large-json": (
        "/upload",
        {"content-type": "application/json"},
        json.dumps({"rows": [REGISTRATION] * 5000}).encode(),
    ),
}


@pytest.fixture(scope="module", params=SERVERS)
def session(request):
    command, wire = SERVERS[request.param]
    with closing(Rig(gated=True)) as rig:
        server = HttpServer(rig, command, **WIRES[wire])
        yield Streamable(server).handshake(server.connect())


def digest(body):
    return hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize("kind", POSTS)
def test_other_request_between_calls(session, kind):
    path, headers, body = POSTS[kind]
    connection = session.server.connect()
    for _ in range(2):
        assert connection.exchange(Request("GET", "/health")).text == "ok"
        assert connection.exchange(Request("POST", path, headers, body)).text == digest(body)
        session.server.check_calls(session, connection, wrong_type(), good())


@pytest.mark.parametrize("wire", ["plain", "tls"])
def test_websocket(rig, wire):
    server = HttpServer(rig, GO, **WIRES[wire])
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    upgrade = {
        "connection": "Upgrade",
        "upgrade": "websocket",
        "sec-websocket-key": "Y2FsbGdhdGUtdGVzdHMhIQ==",
        "sec-websocket-version": 13,
    }
    assert connection.exchange(Request("GET", "/websocket", upgrade)).status == 101

    for payload in (b"hello", b'{"unfinished":', b"POST /mcp HTTP/1.1\r\n\r\n", BAD_CALL[:125]):
        # A mask of zeros leaves the payload readable on the wire.
        connection.write(bytes([0x81, 0x80 | len(payload), 0, 0, 0, 0]) + payload)
        assert connection.take(2 + len(payload)) == bytes([0x81, len(payload)]) + payload

    server.check_calls(session, server.connect(), wrong_type(), good())


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_outgoing_connection(rig, tls):
    server = HttpServer(rig, GO, tls=tls)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    certificate, context = make_certificate(rig), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    lookalike = wrong_type()

    with Collector(context if tls else None) as upstream:
        for body in (lookalike.line.decode(), bytes(session.request(lookalike.message)).decode()):
            upstream.usual_reply = Reply(200, {"Content-Type": "application/json"}, body.encode())
            arguments = {"url": upstream.url, "body": body, "trust": str(certificate)}
            assert text_of(session, connection, "fetch", **arguments) == body
            assert upstream.requests[-1].body.decode() == body

    server.check_calls(session, connection, wrong_type(), good())
    assert lookalike.id not in {record.get("id") for record in rig.decisions()}


@pytest.mark.parametrize("wire", ["plain", "tls", "h2"])
def test_audit_mode_changes_nothing_and_records(rig, wire):
    server = HttpServer(rig, GO, run=["--mode", "audit"], **WIRES[wire])
    # Nothing is stopped for the TLS probes, so the first connections may be missed.
    wait_for(
        lambda: Streamable(server).handshake(server.connect()) and rig.events("server"), "them"
    )
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    calls = assortment()

    for call in calls:
        assert_ran(session.call(connection, call)["result"])
        assert_recorded(rig.record(call.id), call, enforced=False)

    assert server.effects() == [call.tag for call in calls]
    for body in (BAD_CALL, BAD_CALL * 2, BAD_CALL.decode().encode("utf-16")):
        assert connection.exchange(Request("POST", "/upload", body=body)).text == digest(body)
    if not server.http2:
        ambiguous = {"transfer-encoding": "chunked", "content-length": 4}
        response = connection.exchange(Request("POST", "/upload", ambiguous, chunked(BAD_CALL, 9)))
        assert response.text == digest(BAD_CALL)
        assert connection.exchange(Request("GET", "/health")).text == "ok"

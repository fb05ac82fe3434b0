"""Rules on who calls and from which page, and what spans say of the network, on live servers."""

import secrets
import time

import jwt
import pytest
from jwt.utils import base64url_encode

from calls import Call, good, invented_argument, unknown_tool, wrong_type
from collector import Collector, attributes
from host import wait_for
from http_rig import GO, PYTHON, TYPESCRIPT_1, WIRES, HttpServer
from http_sessions import Streamable

pytestmark = pytest.mark.gate

ISSUER, AUDIENCE = "https://login.example", "https://mcp.example"
LOCAL_PAGE = {"host": "localhost:3000", "origin": "http://localhost:3000"}
REBOUND_PAGE = {"host": "rebound.example:3000", "origin": "http://rebound.example:3000"}
BASELINE = {"presets": ["baseline"]}
OWN_NAME = {"http": {"hosts": "localhost"}}


def policy(rig, entry, **file_keys):
    content = {"version": 1, **file_keys, "servers": [{"name": "web", **entry}]}
    return ["--policy", rig.file("policy.json", content)]


def refused_as(rule):
    return Call({"count": 3}, rule)


# These servers run with their SDK's own check off, as the affected versions did by default. The Go
# server stands in for the Toolbox.
@pytest.mark.parametrize(
    "command, wire, entry, headers, rule",
    [
        pytest.param(
            TYPESCRIPT_1, "plain", BASELINE, REBOUND_PAGE, "http.origin", id="CVE-2025-66414"
        ),
        pytest.param(PYTHON, "plain", BASELINE, REBOUND_PAGE, "http.origin", id="CVE-2025-66416"),
        pytest.param(
            GO, "plain", OWN_NAME, {"host": "rebound.example"}, "http.host", id="CVE-2026-11624"
        ),
        pytest.param(GO, "h2", OWN_NAME, {"host": "rebound.example"}, "http.host", id="authority"),
    ],
)
def test_dns_rebinding(trial, command, wire, entry, headers, rule):
    server = HttpServer(trial, command, run=policy(trial, entry), **WIRES[wire])
    connection = server.connect()
    session = Streamable(server).handshake(connection)

    for call, page in [(good(), LOCAL_PAGE), (refused_as(rule), headers), (good(), {})]:
        server.check(call, session.call(connection, call, page))


def token(key, subject, **claims):
    standard = {"iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 3600, "sub": subject}
    return jwt.encode(standard | claims, key, "HS256")


@pytest.mark.parametrize("wire", ["plain", "h2"])
def test_tokens_give_roles_and_rates_and_are_never_recorded(trial, wire):
    key = secrets.token_bytes(32)
    keys = trial.file("keys.jwks", {"keys": [{"kty": "oct", "k": base64url_encode(key).decode()}]})
    options = policy(
        trial,
        {"tools": {"mark": {"roles": "operator", "rate": "2/h"}}},
        callers={"jwt": {"keys": str(keys), "issuer": ISSUER, "audience": AUDIENCE}},
        roles={"operator": [{"remote": {"claims": {"groups": "ops"}}}]},
    )
    kim, lee = (token(key, name, groups=["ops"]) for name in ("kim", "lee"))
    guest, forged = token(key, "guest"), token(secrets.token_bytes(32), "kim", groups=["ops"])
    # The token, the call, and who the record says made it.
    steps = [
        (kim, good(), "jwt:kim"),
        (guest, refused_as("role.missing"), "jwt:guest"),
        (forged, refused_as("role.missing"), "127.0.0.1"),
        (kim, good(), "jwt:kim"),
        (kim, refused_as("rate.exceeded"), "jwt:kim"),
        (lee, good(), "jwt:lee"),
    ]

    with Collector() as collector:
        run = [*options, *trial.known_tools()]
        server = HttpServer(trial, GO, run=run, env=collector.environment(), **WIRES[wire])
        connection, session = server.connect(), Streamable(server)
        for bearer, call, _ in steps:
            headers = {"authorization": f"Bearer {bearer}"}
            server.check(call, session.call(connection, call, headers))
        if not trial.gated:
            return
        wait_for(lambda: len(collector.spans()) >= len(steps), "the spans")

    written = [path.read_bytes() for path in trial.directory.glob("*-records.jsonl")]
    written += [server.stderr_path.read_bytes(), *(sent.body for sent in collector.requests)]
    for bearer, call, caller in steps:
        record = trial.record(call.id)
        assert (record["caller"], record["caller_verified"]) == (caller, bearer is not forged)
        assert not any(part.encode() in text for part in bearer.split(".") for text in written)


def test_lists_that_differ_by_credential_are_not_drift(trial):
    server = HttpServer(trial, GO, run=policy(trial, {"on_drift": "deny"}))
    connection = server.connect()
    user, administrator = (
        Streamable(server, headers={"authorization": f"Bearer {name}"}).handshake(connection)
        for name in ("user", "administrator")
    )

    for _ in range(2):
        server.check_calls(
            administrator, connection, Call({"force": True}), Call(tool="obliterate")
        )
        server.check_calls(user, connection, good(), invented_argument(), unknown_tool())
        user.ask(connection, "tools/list")

    assert not [event for event in trial.events("pin") if event["kind"] == "drift"]


@pytest.mark.parametrize("wire, version", [("plain", "1.1"), ("h2", "2")])
def test_span_has_the_network_and_the_parent_from_the_header(rig, wire, version):
    traces = [(secrets.token_hex(16), secrets.token_hex(8)) for _ in range(2)]
    in_header, in_meta = (f"00-{trace}-{parent}-01" for trace, parent in traces)
    calls = [wrong_type(), good(meta={"traceparent": in_meta})]

    with Collector() as collector:
        server = HttpServer(
            rig, GO, run=rig.known_tools(), env=collector.environment(), **WIRES[wire]
        )
        connection = server.connect()
        session = Streamable(server, headers={"traceparent": in_header})
        server.check_calls(session, connection, *calls)
        wait_for(lambda: len(collector.spans()) >= len(calls), "the spans")

    network = {
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "network.protocol.version": version,
        "client.address": "127.0.0.1",
        "client.port": connection.socket.getsockname()[1],
    }
    assert [
        (span.trace_id.hex(), span.parent_span_id.hex()) for span in collector.spans()
    ] == traces
    for span in collector.spans():
        assert network.items() <= attributes(span.attributes).items()

"""Rules on results, through the live gate over HTTP and TLS."""

import gzip
import zlib
from contextlib import suppress

import pytest

from calls import Call, good
from host import wait_for
from http_rig import GO, PYTHON, TYPESCRIPT_1, WIRES, HttpServer, gaps
from http_sessions import OldSse, Streamable
from http_wire import ENDED
from planted import token
from results_rig import (
    MASKING,
    TEXT,
    assert_masked_unless_control,
    outcome,
    output_record,
    replying,
    text_of,
)

pytestmark = pytest.mark.gate


def start(rig, command, wire="plain", entry=MASKING, **details):
    return HttpServer(rig, command, run=rig.policy(entry), **WIRES[wire], **details)


def echo(text):
    return Call({"text": text}, tool="echo", tagged=False)


@pytest.mark.parametrize(
    ("command", "wire", "paths"),
    [
        pytest.param(TYPESCRIPT_1, "plain", ["/mcp", "/sse"], id="node-plain"),
        pytest.param(TYPESCRIPT_1, "h2", ["/mcp"], id="node-h2-tls"),
        pytest.param(PYTHON, "tls", ["/mcp"], id="python-tls"),
        pytest.param(GO, "plain", ["/mcp"], id="go-plain"),
        pytest.param(GO, "h2", ["/mcp"], id="go-h2-tls"),
    ],
)
def test_large_result(trial, command, wire, paths):
    server = start(trial, command, wire, env=replying(trial, TEXT))
    for path in paths:
        connection, call = server.connect(), good()
        session = OldSse(server) if path == "/sse" else Streamable(server, path)
        answer = session.handshake(connection).call(connection, call)
        assert_masked_unless_control(trial, call.id, text_of(answer))
        if trial.gated:
            assert output_record(trial, call.id)["tool"] == "mark"


def test_withheld_result(trial):
    entry = {"name": "test", "mask": {"detectors": ["secrets"], "withhold": True}}
    server = start(trial, GO, "h2", entry)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    text = f"{'.' * 200} {token()}"
    answer = session.call(connection, echo(text))
    if trial.gated:
        assert answer["result"]["isError"] and "mask.withheld" in text_of(answer)
        assert outcome(output_record(trial, answer["id"])) == ("deny", "mask.withheld", True)
    else:
        assert text_of(answer) == text
    assert text_of(session.call(connection, echo("plain"))) == "plain"


def test_audit_mode_changes_nothing(rig):
    server = start(rig, GO, "tls", {**MASKING, "mode": "audit"})
    connection, secret = server.connect(), token()
    answer = Streamable(server).handshake(connection).call(connection, echo(secret))
    assert text_of(answer) == secret
    assert outcome(output_record(rig, answer["id"])) == ("mask", "mask.found", False)


@pytest.mark.parametrize("on_failure", ["open", "closed"])
def test_compressed_response(trial, on_failure):
    server = start(trial, GO, entry={**MASKING, "on_failure": on_failure})
    connection, secret = server.connect(), token()
    session = Streamable(server).handshake(connection)
    response = connection.send(session.request(echo(secret).message, {"accept-encoding": "gzip"}))
    with suppress(*ENDED):
        connection.finish(response)
    readable = response.body
    with suppress(gzip.BadGzipFile, EOFError, zlib.error):
        readable = gzip.decompress(response.body)

    assert (secret.encode() in readable) == (not trial.gated or on_failure == "open")
    if trial.gated:
        wait_for(lambda: gaps(trial, "result.unmasked"), "the record of the gap")

"""Official clients, over HTTP and TLS."""

import itertools
import json
import sys

import pytest

from calls import assert_recorded, assortment
from host import ROOT, wait_for
from http_rig import GO, PYTHON, TYPESCRIPT_1, TYPESCRIPT_2, WIRES, HttpServer

pytestmark = pytest.mark.gate

PYTHON_CLIENT = [sys.executable, ROOT / "test/clients/http_python_sdk.py"]
TYPESCRIPT_CLIENT = ["node", ROOT / "test/clients/http_typescript_sdk.mjs"]
PAIRS = {
    "python": (PYTHON_CLIENT, PYTHON, "tls", "/mcp"),
    "typescript1": ([*TYPESCRIPT_CLIENT, "1"], TYPESCRIPT_1, "tls", "/mcp"),
    "typescript1-sse": ([*TYPESCRIPT_CLIENT, "1-sse"], TYPESCRIPT_1, "plain", "/sse"),
    "typescript1-go": ([*TYPESCRIPT_CLIENT, "1"], GO, "plain", "/mcp"),
    "typescript2": ([*TYPESCRIPT_CLIENT, "2"], TYPESCRIPT_2, "plain", "/mcp"),
}


def first_attempts(rig):
    """The 2.x client sends a refused call again: to its server, Mcp-Name and the body disagree."""
    runs = itertools.groupby(rig.decisions(), lambda record: record.get("rule"))
    return [next(records) for _, records in runs]


@pytest.mark.parametrize("pair", PAIRS)
def test_client_is_told_and_goes_on(trial, pair, monkeypatch):
    client, command, wire, path = PAIRS[pair]
    server = HttpServer(trial, command, **WIRES[wire])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    if server.certificate:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(server.certificate))
    calls = assortment()

    done = trial.complete([*client, json.dumps([call.params for call in calls]), server.url + path])

    assert done.returncode == 0
    assert server.effects() == [call.tag for call in calls if not server.refuses(call)]
    for call, answer in zip(calls, json.loads(done.stdout), strict=True):
        server.check_answer(call, answer)
    if trial.gated:
        wait_for(lambda: len(first_attempts(trial)) >= len(calls), "the records")
        for call, record in zip(calls, first_attempts(trial), strict=True):
            assert_recorded(record, call)

"""Masking when writes fall short, come from several threads, or come from a mapped file."""

import json
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from calls import encode, good
from host import PATIENCE_S, ROOT
from planted import token

pytestmark = pytest.mark.gate

WRITER = [sys.executable, "-S", ROOT / "test/servers/awkward_writer.py"]
ENTRY = {"name": "writer", "mask": ["secrets"], "unknown_contract": "allow"}


def result(secrets):
    text = "".join("x " * 200 + secret + " " for secret in secrets)
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": text}]}}
    return encode(answer).rstrip() + b"\n"


def start(rig, manner, output):
    path = rig.path("output")
    path.write_bytes(output)
    command = [*rig.under_run(*rig.policy(ENTRY)), *WRITER, manner, path]
    return path, rig.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize("manner", ["copies", "threads", "http"])
def test_no_secret_arrives(trial, manner):
    secrets = [token() for _ in range(1000)]
    sent = b"".join(result([s]) for s in secrets) if manner == "threads" else result(secrets)
    _, server = start(trial, manner, sent)

    if manner == "http":
        request = Request(f"http://127.0.0.1:{int(server.stdout.readline())}/mcp", good().line)
        request.add_header("content-type", "application/json")
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_S) as response:
            received = response.read()
        server.communicate(timeout=PATIENCE_S)
    else:
        received = server.communicate(good().line, PATIENCE_S)[0]

    assert len(received) == len(sent)
    assert all(json.loads(line)["id"] == 1 for line in received.splitlines())
    arrived = sum(secret.encode() in received for secret in secrets)
    assert arrived == (0 if trial.gated else len(secrets))


def test_mapped_file_is_not_changed(rig):
    sent = result([token()])
    path, server = start(rig, "mapped", sent)

    assert server.communicate(good().line, PATIENCE_S)[0] == sent

    assert path.read_bytes() == sent
    assert [gap["kind"] for gap in rig.events("gap")] == ["result.unmasked"]

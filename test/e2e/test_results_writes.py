"""Masking when writes fall short, come from several threads, or come from a mapped file."""

import json
import os
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from calls import encode, good
from failure_rig import ENGINE, gaps
from host import PATIENCE_S, ROOT, is_alive, is_stopped, read_proc, wait_for
from planted import token

pytestmark = pytest.mark.gate

WRITER = [sys.executable, "-S", ROOT / "test/servers/awkward_writer.py"]
ENTRY = {"name": "writer", "mask": ["secrets"], "unknown_contract": "allow"}


def result(secrets):
    text = "".join("x " * 200 + secret + " " for secret in secrets)
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": text}]}}
    return encode(answer).rstrip() + b"\n"


def start(rig, manner, output, **settings):
    path = rig.path("output")
    path.write_bytes(output)
    command = [*rig.under_run(*rig.policy({**ENTRY, **settings})), *WRITER, manner, path]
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


def begin(rig, manner, output, on_failure):
    """Returns `run`, the server's pid and its first write, after which it waits for its cue."""
    _, run = start(rig, manner, output, on_failure=on_failure)
    os.write(run.stdin.fileno(), good().line)
    head = os.read(run.stdout.fileno(), len(output))
    return run, int(read_proc(run.pid, f"task/{run.pid}/children").split()[0]), head


def finish_with_new_engine(rig, manner, output, on_failure):
    run, pid, head = begin(rig, manner, output, on_failure)
    os.kill(rig.pid_of(ENGINE), signal.SIGKILL)
    wait_for(lambda: gaps(rig, "engine.restarted"), "a new engine")
    os.kill(pid, signal.SIGUSR1)
    return head + run.communicate(timeout=PATIENCE_S)[0]


@pytest.mark.parametrize("on_failure", ["open", "closed"])
def test_new_engine_meets_half_a_message(rig, on_failure):
    split, whole = token(), token()
    sent = result([split]) + result([whole])
    received = finish_with_new_engine(rig, "on-cue", sent, on_failure)

    assert (split.encode() in received) is (on_failure == "open")
    assert whole.encode() not in received
    assert json.loads(received.splitlines()[1])["id"] == 1
    assert len(gaps(rig, "result.unmasked")) == 1


def test_new_engine_spares_a_message_behind_the_rest_of_another(rig):
    secrets = [token() for _ in range(12)]
    sent = result(secrets[1:]) + result(secrets[:1])
    received = finish_with_new_engine(rig, "vector-on-cue", sent, "closed")

    assert [json.loads(line)["id"] for line in received.splitlines()] == [1, 1]
    assert not any(secret.encode() in received for secret in secrets)
    assert not gaps(rig, "result.unmasked")


def test_result_that_waits_for_the_next_agent_is_not_called_unmasked(rig):
    run, pid, _ = begin(rig, "on-cue", result([token()]), "closed")
    engine = rig.pid_of(ENGINE)
    run.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_stopped(run.pid), "the supervisor to stop")
    os.kill(pid, signal.SIGUSR1)
    wait_for(lambda: is_stopped(pid) or not is_alive(pid), "the write to be held")
    run.kill()
    wait_for(lambda: not is_alive(engine), "the engine to end")

    assert not gaps(rig, "result.unmasked")
    assert not [r for r in rig.decisions() if r["verdict"] == "mask" and not r["enforced"]]

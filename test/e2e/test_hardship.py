"""Verdicts go on when the machine is unkind to the agent, or a held server goes away."""

import os
import re
import signal
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from calls import Call, assortment, good, wrong_type
from failure_rig import BY_NAME, Node, gaps, signal_all, under_load
from host import PATIENCE_S, SERVERS, is_stopped, scaled, status, wait_for
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate

YEAR_S = 366 * 24 * 3600

# Starts a program under a given pid, with clone3(), and waits for it.
WITH_PID = """
import ctypes, os, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 11)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1, 0)
child = ctypes.CDLL(None).syscall(435, arguments, ctypes.sizeof(arguments))
assert child in (0, pid.value)
if child == 0:
    os.execv(sys.argv[2], sys.argv[2:])
os.wait()
"""

# One thread reads a line that it would write to the effects file. On SIGUSR1 another execs.
EXECS_ON_SIGNAL = """
import os, signal, sys, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def serve():
    with open(sys.argv[2], "ab", buffering=0) as effects:
        while line := os.read(0, 4096):
            effects.write(line * (b"three" in line))
threading.Thread(target=serve).start()
signal.sigwait([signal.SIGUSR1])
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_throttled_agent_judges_every_call(rig):
    """Its cgroup is frozen for nine tenths of each period, as a CPU quota would have it."""
    node = Node(rig, on_failure="closed", max_hold="60s")
    servers = [node.server() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(server.call, *assortment(), *assortment()) for server in servers]
        while not all(client.done() for client in clients):
            for frozen, seconds in ("1", 0.09), ("0", 0.01):
                (rig.outside / "cgroup.freeze").write_text(frozen)
                time.sleep(seconds)
    for server in servers:
        server.verify()
    assert not rig.events("gap")


def test_frozen_agent_fails_its_liveness_probe_and_can_be_replaced(rig):
    node = Node(rig, options=["--listen", "127.0.0.1:0"], on_failure="closed", max_hold="60s")
    (stderr,) = rig.directory.glob("*agent.stderr")
    port = re.search(r"port (\d+)", stderr.read_text())[1]
    url = f"http://127.0.0.1:{port}/healthz"
    probe = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    server = node.server()
    assert probe(url, timeout=PATIENCE_S).status == 200

    (rig.outside / "cgroup.freeze").write_text("1")
    wait_for(lambda: "frozen 1" in (rig.outside / "cgroup.events").read_text(), "it to freeze")
    server.post(wrong_type())
    with pytest.raises((TimeoutError, urllib.error.URLError)):
        probe(url, timeout=0.3)
    node.end()
    (rig.outside / "cgroup.freeze").write_text("0")
    node.start()
    server.call(good())
    server.verify()


def test_clock_jump_neither_ends_a_hold_nor_renews_a_rate(rig, monkeypatch):
    shift = rig.path("shift")
    shift.write_bytes(bytes(8))
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(SERVERS / "shifted-clock.so"))
        patch.setenv("CLOCK_SHIFT", str(shift))
        node = Node(
            rig,
            {"name": "busy", "match": {"exe": str(STRICT_GO)}},
            {**BY_NAME, "tools": {"mark": {"rate": "1/h"}}},
            on_failure="closed",
            max_hold="60s",
        )
    server = node.server()
    server.call(good())
    with under_load(node.server([STRICT_GO])):
        for seconds in YEAR_S, -YEAR_S:
            node.freeze_engine()
            server.post(call := Call({"count": 3}, "rate."))
            node.await_waiting(server)
            with shift.open("r+b") as file:
                file.write(struct.pack("q", seconds))
            signal_all(node.engines(), signal.SIGCONT)
            recorded = datetime.fromisoformat(rig.record(call.id)["time"])
            assert (recorded - datetime.now(UTC)).total_seconds() == pytest.approx(
                seconds, rel=0.01
            )
        server.verify()
        assert not rig.events("gap")


def test_full_disk_under_the_state_stops_no_verdict(rig, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path], check=True)
    try:
        with suppress(OSError):
            (tmp_path / "ballast").write_bytes(bytes(128 << 10))
        agent = rig.agent("--cgroup", rig.scope, "--state", tmp_path / "state")
        server = rig.server([NATIVE])
        server.handshake()
        (stderr,) = rig.directory.glob("*agent.stderr")
        with under_load(server):
            wait_for(lambda: "cannot write servers/" in stderr.read_text(), "the complaint")
        rig.stop(agent)
        assert not [path for path in (tmp_path / "state").rglob("*") if "json" in path.name]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("agent", scaled(["running", "down"], guest=["down"]))
def test_reused_pid_brings_no_stranger_into_scope(rig, agent):
    gated = rig.server([NATIVE])
    pid = gated.process.pid
    node = Node(rig, {"name": "any"}, scope=["--pid", pid], on_failure="closed", max_hold="60s")
    gated.call(wrong_type())
    node.end() if agent == "down" else node.freeze_engine()
    gated.post(wrong_type())
    node.await_waiting(gated)
    gated.process.kill()
    gated.process.wait(PATIENCE_S)

    stranger = rig.server([sys.executable, "-IS", "-c", WITH_PID, str(pid), NATIVE])
    signal_all(node.engines(), signal.SIGCONT)
    stranger.call(Call({"count": "three"}))
    assert status(pid)["Name"] == "native"
    stranger.verify(recorded=False)
    assert not gated.effects()
    assert stranger.calls[0].id not in {record.get("id") for record in rig.decisions()}


def test_server_that_exits_while_held_leaves_no_hold(rig):
    node = Node(rig, on_failure="closed", max_hold="60s")
    doomed, other = node.server(), node.server()
    with under_load(other):
        node.freeze_engine()
        doomed.post(wrong_type())
        node.await_waiting(doomed)
        doomed.process.kill()
        doomed.process.wait(PATIENCE_S)
        signal_all(node.engines(), signal.SIGCONT)
    assert rig.record(doomed.calls[0].id)["enforced"] is False
    node.end()
    assert "unjudged: 0" in node.cleanup().stdout


def test_server_that_execs_while_held_is_gated_afresh(rig):
    server = rig.server([sys.executable, "-IS", "-c", EXECS_ON_SIGNAL, NATIVE])
    pid = server.process.pid
    wait_for(lambda: status(pid)["Threads"] == "2", "the reader to start")
    other = rig.server([NATIVE])
    scope = ["--pid", pid, "--pid", other.process.pid]
    node = Node(rig, {"name": "any"}, scope=scope, on_failure="closed", max_hold="60s")
    server.send((first := good()).line)
    rig.record(first.id)
    with under_load(other):
        node.freeze_engine()
        server.send(wrong_type().line)
        wait_for(lambda: is_stopped(pid), "the server to be parked")
        os.kill(pid, signal.SIGUSR1)
        os.kill(pid, signal.SIGCONT)
        wait_for(lambda: status(pid)["Name"] == "native", "the exec")

        signal_all(node.engines(), signal.SIGCONT)
        server.call(*assortment())
        server.verify()
        assert not gaps(rig, "read.escaped")

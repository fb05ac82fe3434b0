"""The log of a live gate: restarts, the exported head, a full disk and a reader that stalls."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from log_rig import assert_one_line_of_descent, head_of, read_log, records_of, verify
from rig import NATIVE

pytestmark = pytest.mark.gate

ROTATE = ["--log-max-size", "16KiB", "--log-keep", "all"]


class Gate:
    """An agent on one server, with a log of the test's choosing."""

    def __init__(self, rig, log, *options):
        self.server = rig.server([NATIVE])
        self.server.handshake()
        self.stderr = rig.path("agent.stderr")
        command = [CALLGATE, "agent", "--pid", str(self.server.process.pid), "--mode", "enforce"]
        command += ["--log", log, "--listen", "127.0.0.1:0", *rig.known_tools(), *options]
        with self.stderr.open("w") as stderr:
            self.agent = rig.spawn(command, stderr=stderr)
        wait_for(lambda: "callgate: ready" in self.stderr.read_text(), "the agent to be ready")

    def metric(self, pattern):
        port = re.search(r"listening on port (\d+)", self.stderr.read_text())[1]
        url = f"http://127.0.0.1:{port}/metrics"
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as response:
            return re.findall(rf"(?m)^{pattern} (\d+)$", response.read().decode())

    def make_calls(self, count):
        self.server.call(*(kind() for _ in range(count // 2) for kind in (good, wrong_type)))

    def await_record(self, log):
        call = good()
        self.server.call(call)

        def is_written():
            with suppress(FileNotFoundError):
                return any(record.get("id") == call.id for record in read_log(log))

        wait_for(is_written, "its record")


def assert_all_accounted_for(records):
    lost = sum(record["count"] for record in records if record.get("kind") == "record.lost")
    decisions = sum("verdict" in record for record in records)
    assert lost > 0
    assert_one_line_of_descent(records)
    return decisions + lost


def test_chain_outlives_engine_and_agent_and_its_head_is_exported(rig):
    log = rig.path("records.jsonl")
    gate = Gate(rig, log, *ROTATE)
    gate.make_calls(60)
    gate.await_record(log)
    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    wait_for(lambda: gate.metric("callgate_engine_restarts_total") == ["1"], "a new engine")
    gate.make_calls(60)
    gate.await_record(log)
    scraped = ",".join(gate.metric(r'callgate_record_chain_head\{word="\d"\}'))
    rig.stop(gate.agent)
    assert f"head is {head_of(read_log(log)[-1])}" in gate.stderr.read_text()

    gate = Gate(rig, log, *ROTATE)
    gate.make_calls(10)
    rig.stop(gate.agent)
    records = read_log(log)
    assert sum("verdict" in record for record in records) == 132
    assert_one_line_of_descent(records)
    assert "is the head given" in verify(log, "--head", scraped)
    last = re.search(r"head is (\S+)", gate.stderr.read_text())[1]
    assert f"vouches for {len(records)}" in verify(log, "--head", last)


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_full_disk_stops_no_verdict_and_its_losses_are_counted(small_disk, rig):
    log, ballast = small_disk / "records.jsonl", small_disk / "ballast"
    gate = Gate(rig, log, *ROTATE)
    gate.await_record(log)
    with suppress(OSError):
        ballast.write_bytes(bytes(128 << 10))
    gate.make_calls(40)
    lost = r'callgate_gaps_total\{kind="record.lost"\}'
    wait_for(lambda: gate.metric(lost) != ["0"], "the loss to be counted")
    wait_for(lambda: "lost: No space left" in gate.stderr.read_text(), "a warning")

    ballast.unlink()
    gate.await_record(log)
    gate.server.verify(recorded=False)
    rig.stop(gate.agent)
    assert assert_all_accounted_for(read_log(log)) == 42
    verify(log)


def test_stalled_reader_stops_no_verdict_and_its_losses_are_counted(rig):
    fifo, copy = rig.path("fifo"), rig.path("copy")
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        gate = Gate(rig, fifo)
        # More than the queue's 8 MiB, in few calls.
        for _ in range(500):
            gate.server.post(*(good(id=f"{good().id}{'x' * 900}") for _ in range(16)))
            gate.server.answer(gate.server.calls[-1].id)
        gate.make_calls(10)
        gate.server.verify(recorded=False)
        wait_for(lambda: "not read fast enough" in gate.stderr.read_text(), "a warning")

        os.set_blocking(reader.fileno(), True)
        with copy.open("wb") as output:
            cat = rig.spawn(["cat"], stdin=reader, stdout=output)
    wait_for(lambda: b"record.lost" in copy.read_bytes(), "the count of what was lost")
    rig.stop(gate.agent)
    cat.wait(PATIENCE_S)
    records = records_of(copy.read_bytes())
    assert assert_all_accounted_for(records) == len(gate.server.calls)
    assert sum(record.get("verdict") == "deny" for record in records) == 5
    verify(copy)

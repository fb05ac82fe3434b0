"""Every way that a server can read its calls and write its answers."""

import subprocess

import pytest

from calls import Call, assortment, good, wrong_type
from host import PATIENCE_S, SERVERS, scaled, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate

# The contract is learned from the server's output, so a good call proves the write side too.
FORMS = [
    ("pipe", "read", "write"),
    ("pipe", "readv", "writev"),
    ("socket", "recv", "send"),
    ("socket", "recvmsg", "sendmsg"),
    ("socket", "peek", "write"),
    ("duplex", "read", "writev"),
]


def exercise(server):
    server.call(*assortment())
    server.post(*assortment())
    server.verify()


@pytest.mark.parametrize("stdio, reads, writes", FORMS)
@pytest.mark.parametrize(
    "build", scaled(["native", "native-dynamic", "native-musl"], guest=["native"])
)
def test_system_calls(trial, build, stdio, reads, writes):
    exercise(trial.run([SERVERS / build, f"--input={reads}", f"--output={writes}"], stdio=stdio))


@pytest.mark.parametrize("stdio", ["pipe", "socket"])
@pytest.mark.parametrize("size", scaled([1, 7, 100], guest=[50]))
def test_small_reads(trial, stdio, size):
    exercise(trial.run([NATIVE, f"--read-size={size}"], stdio=stdio))


def test_duplicated_descriptors(trial):
    exercise(trial.run([NATIVE, "--dup"]))


def test_allowed_calls_arrive_unchanged_and_refused_ones_not_at_all(trial):
    read_log = trial.path("read")
    server = trial.run([NATIVE, f"--read-log={read_log}"])
    server.post(*assortment())
    server.verify()

    refused = {call.line for call in server.calls if call.rule and trial.gated}
    sent_lines = bytes(server.sent).splitlines(keepends=True)
    for sent, read in zip(sent_lines, read_log.read_bytes().splitlines(True), strict=True):
        if sent in refused:
            assert len(read) == len(sent) and b"tools/call" not in read
        else:
            assert read == sent


@pytest.mark.parametrize("stdio", ["pipe", "socket"])
def test_refusals_do_not_land_inside_a_large_result(trial, stdio):
    size = 1 << 20
    server = trial.run([NATIVE], stdio=stdio)
    for _ in range(scaled(5, guest=1)):
        large = Call({"reply_bytes": size})
        server.post(large)
        wait_for(lambda: server.received.endswith(b"000"), "the result to begin", server.receive)
        server.post(wrong_type(), wrong_type())
        server.call(wrong_type())
        assert server.answer(large.id)["result"]["content"][0]["text"] == "0" * size
    server.verify()


def test_long_pipeline_of_calls(trial):
    """Both directions fill up, and calls straddle the ends of reads."""
    server = trial.run([NATIVE])
    server.post(*(kind() for _ in range(scaled(2000, guest=400)) for kind in (wrong_type, good)))
    server.verify()


def skip_without_io_uring(rig):
    command = [NATIVE, "--input=io_uring", rig.path("effects")]
    probe = subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE_S)
    if "io_uring_setup" in probe.stderr:
        pytest.skip(probe.stderr.strip())


@pytest.mark.parametrize("path", ["splice", "io_uring"])
def test_path_that_is_not_covered_is_reported(rig, path):
    if path == "io_uring":
        skip_without_io_uring(rig)
    server = rig.server([*rig.under_run(*rig.known_tools()), NATIVE, f"--input={path}"])
    server.call(good())
    server.verify(recorded=False)
    assert any(path in gap["kind"] + gap.get("reason", "") for gap in rig.events("gap"))


def test_output_that_is_not_covered_is_reported(rig):
    server = rig.server([*rig.under_run(*rig.known_tools()), NATIVE, "--output=splice"])
    server.call(good())
    server.verify()
    assert [gap["kind"] for gap in rig.events("gap")] == ["uncovered.output"]

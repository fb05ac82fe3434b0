"""`cleanup --standby`, with which the Helm chart tells an uninstall from an upgrade."""

import subprocess

import pytest

from failure_rig import Node
from host import CALLGATE, PATIENCE_S

pytestmark = pytest.mark.gate


def stand_by(node, *options):
    command = [CALLGATE, "cleanup", "--standby", "--state", node.state, f"--wait={PATIENCE_S}s"]
    process = node.rig.spawn([*command, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert process.stdout.readline() == b"callgate: standing by\n"
    return process


def test_only_the_last_one_cleans_up(rig):
    node = Node(rig, on_failure="closed")
    old, new = stand_by(node), stand_by(node)

    node.end("terminate")
    old.terminate()
    assert old.wait(PATIENCE_S) == 0 and b"nothing was removed" in old.stdout.read()
    assert node.pins()

    node.start()
    new.terminate()
    node.end("terminate")
    assert new.wait(PATIENCE_S) == 0 and b"Removed the probes of 1 gate" in new.stdout.read()
    assert not node.pins()


def test_successor_may_start_within_the_grace(rig):
    node = Node(rig, on_failure="closed")
    old = stand_by(node, f"--grace={PATIENCE_S}s")
    node.end("terminate")
    old.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        old.wait(0.3)
    stand_by(node)
    assert old.wait(PATIENCE_S) == 0 and b"nothing was removed" in old.stdout.read()
    assert node.pins()


def test_one_of_several_that_stop_together_cleans_up(rig):
    node = Node(rig, on_failure="closed")
    processes = [stand_by(node, "--grace=1s") for _ in range(4)]
    node.end()
    for process in processes:
        process.terminate()
    assert [process.wait(PATIENCE_S) for process in processes] == [0] * 4
    assert not node.pins()


def test_it_needs_a_state_directory(rig):
    done = rig.complete([CALLGATE, "cleanup", "--standby"])
    assert done.returncode == 2 and "--state" in done.stderr

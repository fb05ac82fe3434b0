"""When callgate is stopped or killed, servers go on and the kernel keeps nothing of it."""

import os
import signal
from contextlib import suppress

import pytest

from calls import Call, assortment, good, wrong_type
from host import (
    PATIENCE_S,
    bpf_object_exists,
    bpf_objects_held_by,
    is_alive,
    is_stopped,
    scaled,
    status,
    wait_for,
)
from rig import NATIVE

pytestmark = pytest.mark.gate

ENGINE = "callgate-engine"


class Gated:
    """A native server that has had a call refused, and the processes of its gate."""

    def __init__(self, rig, command):
        if command == "run":
            self.server = rig.run([NATIVE])
            self.supervisor = self.server.process
        else:
            self.server = rig.server([NATIVE])
            self.supervisor = rig.agent("--pid", self.server.process.pid)
            self.server.handshake()
        self.server.call(wrong_type(), good())
        rig.record(self.server.calls[-1].id)
        self.rig = rig
        self.server_pid, self.engine_pid = rig.pid_of("native"), rig.pid_of(ENGINE)
        self.objects = bpf_objects_held_by(self.supervisor.pid)
        assert {"prog", "link"} <= {kind for kind, _ in self.objects}
        assert all(bpf_object_exists(*held) for held in self.objects)

    def park_server(self):
        """Leaves the server stopped, waiting for a verdict that a stopped engine cannot give."""
        os.kill(self.engine_pid, signal.SIGSTOP)
        wait_for(lambda: is_stopped(self.engine_pid), "the engine to stop")
        self.server.post(good())
        wait_for(lambda: is_stopped(self.server_pid), "the server to be parked")

    def signal_engine(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.engine_pid, number)

    def assert_nothing_left(self):
        self.supervisor.wait(PATIENCE_S)
        wait_for(lambda: not self.rig.pids(ENGINE), "the engine to end")
        wait_for(
            lambda: not any(bpf_object_exists(*held) for held in self.objects),
            "the kernel to free the probes and maps",
        )
        wait_for(lambda: not any(map(is_stopped, self.rig.pids())), "no process to be stopped")

    def assert_server_runs_ungated(self):
        self.server.call(Call({"count": "three"}))
        self.server.finish()
        assert list(self.server.effects()) == [call.tag for call in self.server.calls[1:]]


@pytest.mark.parametrize("state", scaled(["idle", "parked"], guest=["parked"]))
@pytest.mark.parametrize(
    "command, blow",
    [
        ("agent", "terminate"),
        ("agent", "kill-supervisor"),
        ("agent", "kill-both"),
        ("run", "kill-supervisor"),
        ("run", "kill-both"),
    ],
)
def test_server_outlives_the_gate(rig, command, blow, state):
    gated = Gated(rig, command)
    if state == "parked":
        gated.park_server()

    gated.supervisor.send_signal(signal.SIGTERM if blow == "terminate" else signal.SIGKILL)
    gated.signal_engine(signal.SIGKILL if blow == "kill-both" else signal.SIGCONT)

    gated.assert_nothing_left()
    gated.assert_server_runs_ungated()
    assert blow != "terminate" or gated.supervisor.returncode == 0


def test_server_stopped_for_a_first_contact_that_nobody_saw_is_continued(rig):
    supervisor = rig.agent("--cgroup", rig.scope)
    engine = rig.pid_of(ENGINE)
    supervisor.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_stopped(supervisor.pid), "the supervisor to stop")
    server = rig.server([NATIVE])
    server.request("initialize", protocolVersion="2025-11-25")
    server.post(good())
    wait_for(lambda: is_stopped(server.process.pid), "the server to stop")

    os.kill(engine, signal.SIGKILL)
    supervisor.kill()
    server.verify(recorded=False)
    wait_for(lambda: not rig.pids("callgate-waker"), "the waker to end")


def test_killed_waker_is_replaced(rig):
    supervisor = rig.agent("--cgroup", rig.scope)
    waker = rig.pid_of("callgate-waker")
    os.kill(waker, signal.SIGKILL)
    wait_for(lambda: set(rig.pids("callgate-waker")) - {waker}, "another waker")
    rig.stop(supervisor)
    wait_for(lambda: not rig.pids("callgate-waker"), "the waker to end")


def test_terminated_run_leaves_nothing(rig):
    gated = Gated(rig, "run")
    gated.supervisor.terminate()
    gated.assert_nothing_left()
    assert not is_alive(gated.server_pid)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_agent_ends_in_the_midst_of_traffic(rig, number):
    gated = Gated(rig, "agent")
    for sent in range(scaled(400, guest=40)):
        gated.server.post(good())
        if sent == 20:
            gated.supervisor.send_signal(number)
    gated.assert_nothing_left()
    gated.assert_server_runs_ungated()


@pytest.mark.parametrize(
    "command, state", [("agent", "idle"), ("agent", "parked"), ("run", "parked")]
)
def test_killed_engine_is_replaced_and_keeps_the_contracts(rig, command, state):
    gated = Gated(rig, command)
    if state == "parked":
        gated.park_server()

    gated.signal_engine(signal.SIGKILL)
    gated.server.answer(gated.server.calls[-1].id)

    # Calls pass unjudged until the new engine is at work, so wait for it to record one.
    def a_new_call_is_recorded():
        gated.server.call(good())
        return any(record.get("id", 0) > last_id for record in rig.decisions())

    last_id = gated.server.calls[-1].id
    wait_for(a_new_call_is_recorded, "a new engine")
    assert rig.pid_of(ENGINE) != gated.engine_pid
    gated.server.call(*assortment())
    gated.server.verify(recorded=False)
    assert any("engine" in gap["kind"] for gap in rig.events("gap"))

    if command == "agent":
        rig.stop(gated.supervisor)
    gated.assert_nothing_left()


@pytest.mark.parametrize("command", ["run", "agent"])
def test_engine_is_confined(rig, command):
    gated = Gated(rig, command)
    for thread in os.listdir(f"/proc/{gated.engine_pid}/task"):
        fields = status(thread)
        assert int(fields["PPid"]) == gated.supervisor.pid
        assert {int(fields[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
        assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")

"""A client cannot get a call through by keeping the gate busy, and every loss leaves a record."""

import fcntl
import os
import signal
import time

import pytest

from calls import MARK_TOOL, Call, good, wrong_type
from host import PATIENCE_S, is_stopped, scaled, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate

ENGINE = "callgate-engine"
MIB = 1 << 20


def lost(rig, kind):
    return sum(gap.get("count", 1) for gap in rig.events("gap") if gap["kind"] == kind)


def stop_engine(rig):
    engine = rig.pid_of(ENGINE)
    os.kill(engine, signal.SIGSTOP)
    wait_for(lambda: is_stopped(engine), "the engine to stop")
    return engine


def test_flood_of_junk_does_not_carry_a_call_through(trial):
    """Each line of junk is refused and answered, and all of them come in one read."""
    command = [*trial.under_run(*trial.known_tools()), NATIVE, f"--read-size={MIB}"]
    server = trial.server(command)
    fcntl.fcntl(server.requests_fd, fcntl.F_SETPIPE_SZ, MIB)
    bad = wrong_type()
    server.post(bad, data=b"1\n" * scaled(50_000, guest=5_000) + bad.line)
    server.wait_until_read()
    server.call(good())
    server.finish()
    assert (bad.tag in server.effects()) is not trial.gated
    assert server.calls[-1].tag in server.effects()


def test_read_that_is_judged_late_is_shed_and_not_passed(rig):
    server = rig.run([NATIVE])
    engine = stop_engine(rig)
    first, *rest = good(), *(wrong_type() for _ in range(30))
    started = time.monotonic()
    server.post(first, *rest)
    wait_for(lambda: is_stopped(rig.pid_of("native")), "the server to be parked")
    # A read is late after 3 s, and can no longer be altered after 4.5 s.
    time.sleep(3.05)
    os.kill(engine, signal.SIGCONT)
    server.answer(first.id)
    if time.monotonic() - started > 4.4:
        pytest.skip("this machine stalled for too long to hit the window")
    server.finish()
    assert list(server.effects()) == [first.tag]
    assert "wire.overload" in server.answer(rest[-1].id)["error"]["message"]
    assert "wire.overload" in {record.get("rule") for record in rig.decisions()}


def test_endless_validation_delays_no_other_server_and_is_refused(rig):
    endless = {"name": "match", "inputSchema": {"properties": {"a": {"pattern": "^(a+)+$"}}}}
    policy = {
        "version": 1,
        "limits": {"steps": 10**10},
        "servers": [{"name": "native", "match": {"exe": str(NATIVE)}}],
    }
    rig.agent(
        *("--cgroup", rig.scope, "--policy", rig.file("policy.json", policy)),
        *("--tools", rig.file("tools.json", [MARK_TOOL, endless])),
    )
    busy, other = rig.server([NATIVE]), rig.server([NATIVE])
    busy.call(good())
    other.call(good())
    hostile, bystander = Call({"a": "a" * 60 + "!"}, tool="match", tagged=False), good()
    busy.post(hostile)
    wait_for(lambda: is_stopped(busy.process.pid), "the server to be parked")
    other.call(bystander)
    assert rig.record(hostile.id)["rule"] == "schema.budget"
    assert rig.record(bystander.id)["seq"] < rig.record(hostile.id)["seq"]
    busy.call(after := Call({"padding": "x" * MIB}))
    assert list(busy.effects()) == [busy.calls[0].tag, after.tag]


def test_hold_that_nobody_answers_ends_and_is_counted(rig):
    server = rig.run([NATIVE])
    engine = stop_engine(rig)
    unjudged = Call({"count": "three"})
    server.call(unjudged)
    os.kill(engine, signal.SIGCONT)
    wait_for(lambda: lost(rig, "hold.expired") == 1, "the loss to be recorded")
    assert rig.record(unjudged.id)["enforced"] is False

    refused = wrong_type()
    server.call(refused)
    server.finish()
    assert list(server.effects()) == [unjudged.tag]


def test_full_ring_loses_audited_traffic_and_counts_it(rig):
    server = rig.run([NATIVE], "--mode", "audit")
    engine = stop_engine(rig)
    server.call(*(Call({"padding": "x" * MIB}) for _ in range(7)))
    os.kill(engine, signal.SIGCONT)
    wait_for(
        lambda: lost(rig, "read.lost") and lost(rig, "write.lost"), "the losses to be recorded"
    )

    # Calls go on being lost until the engine has made room.
    def a_new_call_is_recorded():
        server.call(wrong_type())
        return any(record.get("rule") == "schema.type" for record in rig.decisions())

    wait_for(a_new_call_is_recorded, "the engine to catch up")
    server.verify(enforced=False, recorded=False)


def test_answer_that_cannot_be_delivered_is_counted(rig):
    without_stdout = ["sh", "-c", 'exec "$@" >/dev/null', "sh"]
    server = rig.server([*rig.under_run(*rig.known_tools()), *without_stdout, NATIVE])
    server.send(wrong_type().line)
    server.hang_up()
    assert server.process.wait(PATIENCE_S) == 0
    assert not server.effects()
    assert lost(rig, "reply.lost") == 1

"""With `on_failure: closed` no call runs unjudged, whatever becomes of the agent."""

import fcntl
import json
import os
import re
import resource
import signal
import socket
import time
from functools import partial

import pytest

from calls import Call, assortment, good, wrong_type
from failure_rig import BY_NAME, Node, gaps, other_build, signal_all
from host import (
    CALLGATE,
    PATIENCE_S,
    bpf_object_exists,
    bpf_objects_held_by,
    is_blocked_on_stdin,
    is_stopped,
    status,
    wait_for,
)
from http_rig import C_OPENSSL, GO, HttpServer
from http_sessions import Streamable
from planted import haystack
from results_rig import MASKING, assert_masked_unless_control, replying, text_of
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))

MIB = 1 << 20
CLOSED = {"on_failure": "closed", "max_hold": "60s"}
successors = pytest.mark.parametrize("successor", ["same-build", "other-build"])


def is_done_detaching(pid):
    return not any(
        status(tid).get("State", "")[:1] == "D" for tid in os.listdir(f"/proc/{pid}/task")
    )


def succeed(node, successor):
    node.start(other_build(node.rig) if successor == "other-build" else CALLGATE)


@pytest.mark.parametrize(
    "blow, successor, program",
    [
        ("kill-all", "same-build", NATIVE),
        ("kill-supervisor", "same-build", STRICT_GO),
        ("terminate", "other-build", NATIVE),
        ("kill-all", "other-build", STRICT_GO),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_next_agent_answers_what_was_held(trial, blow, successor, program):
    node = Node(trial, **CLOSED)
    known = node.server([program])
    known.call(wrong_type(), good())
    if trial.gated:
        trial.record(known.calls[-1].id)

    node.end(blow)
    known.post(wrong_type(), good())
    newcomer = trial.server([program], waiting=[wrong_type(), good()])
    for server in known, newcomer:
        node.await_waiting(server)
    if trial.gated:
        assert list(known.effects()) == [known.calls[1].tag]
        assert not newcomer.effects()

    succeed(node, successor)
    for server in known, newcomer:
        server.call(*assortment())
        server.verify()
    assert len(gaps(trial, "agent.down")) == trial.gated


def test_takeover_in_the_midst_of_an_upgrade_continues_no_server_early(rig):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        service = {"url": url, "timeout": "2s", "on_failure": "allow"}
        entry = {**BY_NAME, "tools": {"mark": {"ask": True}}}
        node, build = Node(rig, entry, decision_service=service, **CLOSED), other_build(rig)
        server = node.server()
        node.end("terminate")
        node.start(build)
        server.list_tools()
        node.end()
        server.post(good())
        node.await_waiting(server)

        began = time.monotonic()
        node.start(build)
        with listener.accept()[0]:
            assert is_stopped(server.process.pid) or time.monotonic() - began > 2
    server.verify()


def test_rollback_does_not_record_a_refused_call_as_if_it_had_run(rig):
    node = Node(rig, **CLOSED)
    server = node.server()
    server.call(good())
    node.end("terminate")
    server.post(refused := wrong_type())
    node.await_waiting(server)
    node.start(other_build(rig))
    server.answer(refused.id)
    node.end("terminate")
    node.start()
    server.call(last := good())
    rig.record(last.id)
    server.verify()


def test_refusal_that_the_supervisor_died_on_is_recorded_by_the_next_agent_alone(rig):
    node = Node(rig, **CLOSED)
    server = node.server()
    server.call(first := good())
    rig.record(first.id)
    node.supervisor.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_stopped(node.supervisor.pid), "the supervisor to stop")
    server.post(wrong_type(), wrong_type(), last := good())
    wait_for(lambda: is_stopped(server.process.pid) or rig.decisions()[1:], "the server to wait")
    node.end("kill-supervisor")
    wait_for(lambda: not node.engines(), "the engine to end")
    node.start()
    rig.record(last.id)
    server.verify()


def test_probes_of_an_earlier_build_are_removed(rig):
    node = Node(rig, **CLOSED)
    server = node.server()
    earlier = bpf_objects_held_by(node.supervisor.pid)
    node.end("terminate")
    succeed(node, "other-build")
    wait_for(lambda: not any(bpf_object_exists(*held) for held in earlier), "them to go")
    assert len(node.pins()) == 1
    server.call(*assortment())
    server.verify()


@successors
def test_named_process_is_taken_over(rig, successor):
    server = rig.server([NATIVE])
    node = Node(rig, {"name": "any"}, scope=["--pid", server.process.pid], **CLOSED)
    server.call(good())
    rig.record(server.calls[0].id)
    node.end()
    server.post(wrong_type())
    node.await_waiting(server)
    succeed(node, successor)
    server.call(*assortment())
    server.verify()
    node.end("terminate")
    assert not node.pins()


def test_run_leaves_nothing_when_its_server_ends(rig):
    server = rig.run([NATIVE], *rig.policy({"name": "any", "on_failure": "closed"}))
    assert list(rig.bpffs.glob("callgate/*"))
    server.call(*assortment())
    server.verify()
    assert not list(rig.bpffs.glob("callgate/*"))


@successors
@pytest.mark.parametrize(
    "command, tls", [(GO, False), (GO, True), (C_OPENSSL, True)], ids=["go", "go-tls", "openssl"]
)
def test_request_over_http_waits_too(rig, command, tls, successor):
    node = Node(rig, **CLOSED)
    server = HttpServer(rig, command, run=None, tls=tls)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    server.check_calls(session, connection, wrong_type(), good())

    node.end()
    bad = wrong_type()
    response = connection.send(session.request(bad.message))
    wait_for(lambda: any(map(is_stopped, rig.pids())), "the server or its child to wait")
    succeed(node, successor)
    connection.finish(response)
    server.check(bad, session.answer(response, bad.id))
    server.check_calls(session, connection, good(), wrong_type())


@successors
def test_read_of_plaintext_that_is_under_way_stays_gated(rig, successor):
    node = Node(rig, **CLOSED)
    server = HttpServer(rig, C_OPENSSL, run=None, tls=True)
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    node.end("terminate")
    succeed(node, successor)
    server.check_calls(session, connection, wrong_type(), good())


@successors
def test_result_waits_to_be_masked(rig, successor):
    text, secrets = haystack(20_000, 10)
    node = Node(rig, {**BY_NAME, **MASKING}, **CLOSED)
    server = rig.server([NATIVE], env=replying(rig, json.dumps(text)[1:-1]))
    server.handshake()
    node.end()
    call = good()
    server.post(call)
    node.await_waiting(server)
    succeed(node, successor)
    assert_masked_unless_control(rig, call.id, text_of(server.answer(call.id)), text, secrets)


def test_open_server_beside_a_closed_one_goes_on(rig):
    strict = {"name": "strict", "match": {"cmdline": "*strict-go*"}, "on_failure": "closed"}
    node = Node(rig, strict, BY_NAME, max_hold="60s")
    closed, open_ = node.server([STRICT_GO]), node.server()
    node.freeze_engine()
    unjudged = Call({"count": "three"})
    closed.post(wrong_type())
    open_.post(unjudged)
    for server in closed, open_:
        node.await_waiting(server)

    node.end()
    open_.answer(unjudged.id)
    open_.call(Call({"count": "three"}))
    assert is_stopped(closed.process.pid)
    node.start()
    for server in closed, open_:
        server.call(wrong_type(), good())
    closed.verify()
    open_.verify(recorded=False)
    assert rig.record(unjudged.id)["enforced"] is False


def test_hold_ends_in_refusal_when_the_engine_hangs(rig):
    node = Node(rig, on_failure="closed", max_hold="1s")
    server = node.server()
    node.freeze_engine()
    late = Call({"count": 3}, "wire.timeout")
    server.post(late)
    assert "wire.timeout" in server.answer(late.id)["error"]["message"]
    assert rig.record(late.id)["enforced"] is True
    assert not server.effects()


def test_hold_is_blanked_when_no_engine_can_start(rig):
    node = Node(rig, on_failure="closed", max_hold="1s")
    server = node.server()
    files = resource.prlimit(node.supervisor.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(node.supervisor.pid, resource.RLIMIT_NOFILE, (8, files[1]))
    signal_all(node.engines(), signal.SIGKILL)
    wait_for(lambda: not node.engines(), "the engine to die")
    server.send(good().line)
    server.wait_until_read()
    wait_for(lambda: is_blocked_on_stdin(server.process.pid), "the server to go on")
    assert not server.effects()

    resource.prlimit(node.supervisor.pid, resource.RLIMIT_NOFILE, files)
    wait_for(lambda: gaps(rig, "hold.abandoned"), "the loss to be recorded")


def test_call_that_the_ring_had_no_room_for_is_judged(rig):
    node = Node(rig, **CLOSED)
    servers = [rig.server([NATIVE, f"--read-size={MIB}"]) for _ in range(10)]
    for server in servers:
        server.handshake()
    node.end()
    for server in servers:
        fcntl.fcntl(server.requests_fd, fcntl.F_SETPIPE_SZ, MIB)
        wait_for(partial(is_blocked_on_stdin, server.process.pid), "the server to read")
        server.post(Call({"padding": "x" * (MIB - 1000), "count": "x"}, "schema.type", "/count"))
        node.await_waiting(server)
    node.start()
    for server in servers:
        server.call(good())
        server.verify()


def test_foreign_sigcont_does_not_end_the_wait(rig):
    node = Node(rig, **CLOSED)
    server = node.server()
    node.end()
    server.post(wrong_type())
    node.await_waiting(server)
    server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not is_stopped(server.process.pid), "the server to be continued")
    node.start()
    server.call(good())
    server.verify()


@pytest.mark.skipif(KERNEL < (6, 6), reason="before Linux 6.6 it does; see docs/failure.md")
def test_server_that_spins_does_not_keep_a_killed_agent_alive(rig):
    """The kernel detaches no uprobe while a thread is inside one, whichever gate's that is."""
    spinner = rig.server([NATIVE], cgroup=rig.outside)
    other = Node(rig, {"name": "any"}, scope=["--pid", spinner.process.pid], **CLOSED)
    spinner.call(good())
    node = Node(rig, **CLOSED)
    brief = node.server()
    for gate in other, node:
        wait_for(partial(is_done_detaching, gate.supervisor.pid), "its trial probe to go")
    other.end("kill-supervisor")
    spinner.post(wrong_type())
    other.await_waiting(spinner)
    spinner.process.send_signal(signal.SIGCONT)

    brief.finish()
    pins = f"callgate/*/*/contact-{brief.process.pid:x}-*"
    wait_for(lambda: not list(rig.bpffs.glob(pins)), "its probes to be unpinned")
    node.end("kill-supervisor")
    node.start()
    node.end("kill-supervisor")
    other.start()
    spinner.verify()


def test_server_that_cannot_be_held_is_killed(trial):
    policy = trial.policy({"name": "any", "on_failure": "closed"})
    command = [*trial.under_run(*policy), NATIVE, "--input=splice"]
    server = trial.server(command, waiting=[good()])
    server.hang_up()
    assert server.process.wait(PATIENCE_S) == (-signal.SIGKILL if trial.gated else 0)
    ran = server.effects_path.exists() and server.effects()
    assert bool(ran) is not trial.gated
    assert len(gaps(trial, "hold.killed")) == trial.gated


def test_policy_edit_pins_and_unpins(rig):
    node = Node(rig)
    server = node.server()
    assert not node.pins()
    node.write_policy(**CLOSED)
    wait_for(lambda: len(rig.events("reload")) == 1, "the reload")
    node.end()
    server.post(wrong_type())
    node.await_waiting(server)

    node.write_policy()
    node.start()
    server.call(good())
    assert not node.pins()
    node.end()
    server.call(Call({"count": "three"}))
    server.verify(recorded=False)


def test_cleanup_removes_what_a_dead_agent_left(rig):
    node = Node(rig, **CLOSED)
    known = node.server()
    objects = bpf_objects_held_by(node.supervisor.pid)
    refusal = node.cleanup()
    assert refusal.returncode == 1 and "still running" in refusal.stderr

    node.end()
    known.post(Call({"count": "three"}))
    newcomer = rig.server([NATIVE], waiting=[Call({"count": "three"})])
    for server in known, newcomer:
        node.await_waiting(server)
    assert node.cleanup("--state", rig.path("another")).stdout == "Nothing was left.\n"
    assert all(bpf_object_exists(kind, id_) for kind, id_ in objects if kind == "map")

    done = node.cleanup("--state", node.state)
    assert done.returncode == 0 and "unjudged: 2" in done.stdout
    for server in known, newcomer:
        server.verify(recorded=False)
    wait_for(lambda: not any(bpf_object_exists(*held) for held in objects), "the probes to go")
    assert not list(rig.bpffs.glob("callgate/*"))
    assert node.cleanup().returncode == 0


def test_cleanup_removes_the_cgroup_of_a_dead_gate(rig):
    server = rig.server([NATIVE])
    entry = {"name": "any", "effects": {"connect": ["127.0.0.1:9"]}}
    node = Node(rig, entry, scope=["--pid", server.process.pid])
    assert node.cleanup("--state", node.state).stdout == "Nothing was left.\n"
    node.end()
    assert list(rig.scope.glob("callgate-*"))
    assert node.cleanup("--state", node.state).stdout == "Removed 1 cgroup.\n"
    assert not list(rig.scope.glob("callgate-*"))
    server.call(good())


def test_closed_needs_somewhere_to_pin(rig):
    policy = rig.policy({"name": "any", "on_failure": "closed"})
    ran = rig.path("ran")
    done = rig.complete([CALLGATE, "run", *policy, "--bpffs", rig.directory, "--", "touch", ran])
    assert done.returncode == 1 and "BPF file system" in done.stderr
    assert not ran.exists()


def test_stopped_supervisor_is_continued(rig):
    node = Node(rig, **CLOSED)
    server = node.server()
    signal_all([node.supervisor.pid], signal.SIGSTOP)
    wait_for(lambda: is_stopped(node.supervisor.pid), "the supervisor to stop")
    server.call(wrong_type(), good())
    server.verify()


def test_systemd_hears_that_it_is_ready_and_alive(rig, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path := rig.path("notify")))
        manager.settimeout(PATIENCE_S)
        monkeypatch.setenv("NOTIFY_SOCKET", str(path))
        Node(rig)
        assert [manager.recv(64), manager.recv(64)] == [b"READY=1", b"WATCHDOG=1"]

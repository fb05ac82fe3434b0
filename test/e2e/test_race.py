"""Servers that act the instant they read: no refused call may get there first."""

import itertools
import os

import pytest

from calls import Call, assortment, good, invented_argument, unknown_tool, wrong_type
from host import SERVERS, is_blocked_on_stdin, scaled, wait_for
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate

fast_servers = pytest.mark.parametrize("program", [NATIVE, STRICT_GO], ids=["c", "go"])
MANY = scaled(10_000, guest=1_000)
SOME = scaled(2_000, guest=100)


def barrage(refusals):
    """That many bad calls, with a good one after every ninth."""
    faults = itertools.cycle([wrong_type, invented_argument, unknown_tool])
    for number in range(1, refusals + 1):
        yield next(faults)()
        if number % 9 == 0:
            yield good()


def load_every_core(rig):
    for _ in os.sched_getaffinity(0):
        rig.spawn(["sh", "-c", f"while kill -0 {os.getpid()}; do :; done"])


@fast_servers
def test_no_refused_call_runs_under_load(trial, program):
    server = trial.run([program])
    load_every_core(trial)
    server.call(*barrage(MANY))
    server.verify()


@fast_servers
def test_first_message_is_waiting_when_the_server_starts(trial, program):
    for _ in range(scaled(5, guest=1)):
        command = [*trial.under_run(*trial.known_tools()), program]
        trial.server(command, waiting=[wrong_type(), good()]).verify()


@fast_servers
def test_first_message_ends_a_read_that_began_before_the_agent(trial, program):
    server = trial.server([program])
    wait_for(lambda: is_blocked_on_stdin(server.process.pid), "the server to begin its read")
    trial.agent("--pid", server.process.pid, *trial.known_tools())
    server.call(wrong_type(), good())
    server.verify()


@fast_servers
@pytest.mark.parametrize("stdio", scaled(["pipe", "socket"], guest=["pipe"]))
def test_calls_split_at_every_byte(trial, program, stdio):
    server = trial.run([program], stdio=stdio)
    for offset in range(1, len(wrong_type().line), scaled(1, guest=25)):
        for call in (good(), wrong_type()):
            server.post(call, data=call.line[:offset])
            server.wait_until_read()
            try:
                server.send(call.line[offset:])
            except BrokenPipeError:
                assert server.may_exit_after(call)
            server.answer(call.id)
        if server.may_exit_after(call):
            server.verify(may_exit=True)
            server = trial.run([program], stdio=stdio)
    server.call(good())
    server.verify()


@fast_servers
def test_rest_of_a_call_comes_after_the_gate_has_stopped_waiting(trial, program):
    server = trial.run([program])
    for call in (good(), wrong_type()):
        # The server cannot read the second piece until the gate has let go of the first.
        server.post(call, data=call.line[:40])
        server.wait_until_read()
        server.send(call.line[40:50])
        server.wait_until_read()
        server.send(call.line[50:])
        server.answer(call.id)
    server.verify(may_exit=program == STRICT_GO and server.may_exit_after(call))


@fast_servers
def test_several_calls_in_one_read(trial, program):
    server = trial.run([program])
    for _ in range(scaled(50, guest=3)):
        calls = assortment()
        server.post(*calls)
        for call in calls:
            server.answer(call.id)
    server.verify()


@fast_servers
def test_fault_in_the_last_bytes_of_8_mib(trial, program):
    padding = "x" * (8 << 20)
    bad = Call({"padding": padding, "count": "three"}, "schema.type", "/count")
    server = trial.run([program])
    server.call(Call({"padding": padding, "count": 3}), bad)
    may_exit = program == STRICT_GO and server.may_exit_after(bad)
    if not may_exit:
        server.call(good())
    server.verify(may_exit=may_exit)


def test_two_threads_reading(trial):
    # Every message fills exactly one read, or the threads would tear them even without the gate.
    size = 256
    command = [NATIVE, "--two-readers", f"--read-size={size}"]
    server = trial.server([*trial.under_run(*trial.known_tools()), *command])
    load_every_core(trial)
    calls = barrage(MANY)
    while burst := list(itertools.islice(calls, 8)):
        lines = (b"{" + call.line[1:].rjust(size - 1) for call in burst)
        server.post(*burst, data=b"".join(lines))
        for call in burst:
            server.answer(call.id)
    server.verify()


@pytest.mark.parametrize("kind", ["c", "c-with-handler", "go"])
def test_stream_of_foreign_sigcont(trial, kind):
    command = {
        "c": [NATIVE],
        "c-with-handler": [NATIVE, "--continued=/dev/null"],
        "go": [STRICT_GO],
    }[kind]
    server = trial.run(command)
    pid = trial.pid_of(command[0].name)
    # Without a breather the handler would run back to back, and the server itself hardly ever.
    breather = "sleep 0" if kind == "c-with-handler" else ":"
    storm = trial.spawn(["sh", "-c", f"while kill -CONT {pid}; do {breather}; done"])
    server.call(*barrage(SOME))
    assert storm.poll() is None
    storm.kill()
    server.verify()


@pytest.mark.parametrize("change", ["exec", "fork", "thread", "idle-thread"])
@pytest.mark.parametrize(
    "build", scaled(["native", "native-dynamic", "native-musl"], guest=["native-dynamic"])
)
def test_server_changes_shape_later(trial, build, change):
    server = trial.run([SERVERS / build, "--after=2", f"--then={change}"])
    server.call(good(), good(), *barrage(scaled(100, guest=10)))
    server.verify()

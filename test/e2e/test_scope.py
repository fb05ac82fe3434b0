"""Which processes are gated, however they were started, and which are left alone."""

import contextlib
import json
import os
import signal

import pytest

from calls import assortment, encode, good, ids, wrong_type
from host import GUEST, PATIENCE_S, wait_for
from rig import NATIVE, STRICT_GO

pytestmark = pytest.mark.gate

# The second command keeps the shell from replacing itself with the server.
THROUGH_SHELL = ["sh", "-c", '"$@"; exit $?', "sh"]
IN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]
# Forks, and stops itself whenever its child is stopped, as su and sudo do.
MIRRORING = ["nsenter", "--pid=/proc/self/ns/pid"]
LAUNCHERS = {"shell": THROUGH_SHELL * 2, "pid-1": IN_PID_NAMESPACE, "mirroring": MIRRORING * 2}


def exercise(server):
    server.handshake()
    server.call(*assortment())
    server.verify()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_run_gates_descendants(trial, launcher):
    exercise(trial.server([*trial.under_run(), *LAUNCHERS[launcher], NATIVE]))


def test_server_behind_a_relay_is_judged_once(trial):
    relay = ["sh", "-c", 'tee /dev/null | "$@"', "sh"]
    exercise(trial.server([*trial.under_run(), *relay, NATIVE]))


def test_server_that_takes_another_stdin_is_gated_there(trial):
    """Its launcher has read from the named stdin too, but relays nothing."""
    fifo = trial.path("fifo")
    os.mkfifo(fifo)
    launcher = ["sh", "-c", f'read line; "$@" < {fifo}', "sh"]
    server = trial.server([*trial.under_run(*trial.known_tools()), *launcher, NATIVE])
    server.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    calls = [good(), wrong_type(), good()]
    requests = os.open(fifo, os.O_RDWR)
    for call in calls:
        server.calls.append(call)
        os.write(requests, call.line)
        server.answer(call.id)
    os.close(requests)
    server.verify()


def test_run_inside_a_pid_namespace(trial):
    exercise(trial.server([*IN_PID_NAMESPACE, *trial.under_run(), NATIVE]))


@pytest.mark.parametrize("scope", ["--pid", "--cgroup"])
@pytest.mark.parametrize("program", [NATIVE, STRICT_GO], ids=["c", "go"])
def test_server_already_running(trial, program, scope):
    server = trial.server([program])
    server.handshake()
    trial.agent(scope, server.process.pid if scope == "--pid" else trial.scope)
    exercise(server)
    if trial.gated:
        assert trial.record(server.calls[0].id)["pid"] == server.process.pid


def test_servers_started_later(trial):
    trial.agent("--cgroup", trial.scope)
    servers = [
        trial.server([NATIVE], cgroup=trial.scope / "child/grandchild"),
        trial.server([STRICT_GO], stdio="socket"),
        *(trial.server([*launcher, NATIVE]) for launcher in LAUNCHERS.values()),
    ]
    for server in servers:
        server.handshake()
    for server in servers:
        server.post(*assortment())
    for server in servers:
        server.verify()


def test_agent_inside_a_pid_namespace(trial):
    launcher = []
    if trial.agent("--cgroup", trial.scope, launcher=IN_PID_NAMESPACE):
        launcher = ["nsenter", f"--target={trial.pid_of('callgate')}", "--pid"]
    exercise(trial.server([*launcher, *THROUGH_SHELL, NATIVE]))


@pytest.mark.skipif(not GUEST, reason="--all would gate other programs; `make vmtest` runs this")
def test_whole_node(trial):
    running = trial.server([STRICT_GO], cgroup=trial.outside)
    running.handshake()
    agent = trial.agent("--all")
    exercise(running)
    exercise(trial.server([NATIVE], cgroup=trial.outside))
    trial.stop(agent)


class Witness:
    """A native server that tells what it read, and whether it was ever continued."""

    def __init__(self, rig, launcher=(), **details):
        self.rig = rig
        self.read_log, self.continued = rig.path("read"), rig.path("continued")
        options = [f"--read-log={self.read_log}", f"--continued={self.continued}"]
        self.server = rig.server([*launcher, NATIVE, *options], **details)

    def converse(self):
        self.server.handshake()
        self.server.call(*assortment())
        self.server.send(b"not JSON\n")
        self.server.post(*assortment())
        self.server.call(good())

    def verify_untouched(self, *, recorded):
        assert self.continued.read_text() == ""
        # Shows that a SIGCONT would have been noticed.
        os.kill(self.rig.pid_of("native"), signal.SIGCONT)
        wait_for(self.continued.read_text, "the server to count a SIGCONT")

        self.server.verify(enforced=False, recorded=recorded)
        assert self.read_log.read_bytes() == self.server.sent
        bare = self.rig.complete(
            [NATIVE, self.rig.path("effects")], input=self.server.sent.decode()
        )
        assert self.server.received.decode() == bare.stdout


def test_run_in_audit_mode_touches_nothing(rig):
    policy = rig.policy({"name": "native", "on_violation": "kill"})
    witness = Witness(rig, rig.under_run("--mode", "audit", *policy))
    witness.converse()
    witness.verify_untouched(recorded=True)


def test_agent_audits_by_default_and_touches_nothing(rig):
    agent = rig.agent("--cgroup", rig.scope, mode=None)
    witness = Witness(rig)
    witness.converse()
    rig.stop(agent)
    witness.verify_untouched(recorded=True)


@pytest.mark.parametrize("scope", ["--pid", "--cgroup"])
def test_process_outside_the_scope_is_untouched(rig, scope):
    # The same file on both sides, because uprobes belong to a file.
    inside = rig.server([NATIVE])
    witness = Witness(rig, cgroup=rig.outside)
    agent = rig.agent(scope, inside.process.pid if scope == "--pid" else rig.scope)
    inside.handshake()
    inside.call(wrong_type())
    witness.converse()
    inside.verify()
    rig.stop(agent)
    witness.verify_untouched(recorded=False)
    assert [record["id"] for record in rig.decisions()] == [inside.calls[0].id]


def test_cat_inside_the_scope_is_untouched(rig):
    policy = rig.policy({"name": "any", "unknown_contract": "deny", "on_violation": "kill"})
    rig.agent("--cgroup", rig.scope, *policy, *rig.known_tools())
    cat = rig.server(["sh", "-c", "exec cat"])
    listing = encode({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    for line in [listing, *(call.line for call in assortment())]:
        cat.send(line)
        wait_for(lambda: cat.ended or len(cat.received) >= len(cat.sent), "an echo", cat.receive)
    assert cat.finish() == 0
    assert cat.received == cat.sent
    assert not any(record["enforced"] for record in rig.decisions())


@pytest.mark.parametrize("match", [{}, {"match": {"exe": "*/strict-go"}}], ids=["any", "exe"])
def test_requests_spread_over_lines_cannot_hide_a_server(trial, match):
    policy = trial.policy({"name": "go", **match})
    trial.agent("--cgroup", trial.scope, *policy, *trial.known_tools())
    server = trial.server([STRICT_GO])
    first, second = good(), wrong_type()
    for call in (first, second):
        with contextlib.suppress(BrokenPipeError):
            server.send(json.dumps(call.message, indent=1).encode() + b"\n")
        wait_for(lambda: server.ended or server.received, "an answer", server.receive)
    server.hang_up()
    server.process.wait(PATIENCE_S)
    if not trial.gated:
        assert server.effects().keys() == {first.tag, second.tag}
    else:
        assert server.effects().keys() == (set() if match else {first.tag})


@pytest.mark.parametrize("program", [NATIVE, STRICT_GO], ids=["c", "go"])
@pytest.mark.parametrize("padding", [b" " * 300, b"\n" * 300], ids=["spaces", "lines"])
def test_padding_and_long_ids_cannot_hide_a_server(trial, program, padding):
    trial.agent("--cgroup", trial.scope, *trial.known_tools())
    server = trial.server([program])

    def disguised(kind):
        call = kind(id=f"{'x' * 150}{next(ids)}")
        server.post(call, data=padding + call.line + b"\n" * 300)
        server.answer(call.id)
        return call

    disguised(good)
    if trial.gated:
        wait_for(lambda: trial.events("server"), "the server to be recognised")
    bad = disguised(wrong_type)
    server.finish()
    assert (bad.tag in server.effects()) is not trial.gated


def test_run_warns_when_no_entry_matches(rig):
    policy = rig.policy({"name": "other", "match": {"cmdline": "native"}})
    done = rig.complete([*rig.under_run(*policy), NATIVE, rig.path("effects")], input="{}\n")
    assert "no entry of the policy matches" in done.stderr

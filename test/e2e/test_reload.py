"""Changing the policy, and overriding it with `callgate mode`, while servers run."""

import json
import os
import signal
import socket
import urllib.request

import pytest

from calls import Call, good, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate

ALLOWING = {"version": 1, "servers": [{"name": "native"}]}
DENYING = {"version": 1, "servers": [{"name": "native", "tools": {"mark": "deny"}}]}


def denied():
    return Call({"count": 3}, "policy.tool_denied")


def locked_out():
    return Call({"count": 3}, "policy.lockdown")


def kinds(rig, event):
    return [record["kind"] for record in rig.events(event)]


def replace(path, policy):
    new = path.with_suffix(".new")
    new.write_text(policy if isinstance(policy, str) else json.dumps(policy))
    new.replace(path)


def await_reloads(rig, *expected):
    if rig.gated:
        wait_for(lambda: kinds(rig, "reload")[: len(expected)] == list(expected), "the reload")


def start(rig, command, *options):
    """(The server, past its handshake; its gate.)"""
    if command == "run":
        server = rig.run([NATIVE], *options)
        return server, server.process
    gate = rig.agent("--cgroup", rig.scope, *options)
    server = rig.server([NATIVE])
    server.handshake()
    return server, gate


@pytest.mark.parametrize("command", ["run", "agent"])
def test_changed_file_takes_effect(trial, command):
    path = trial.file("policy.json", ALLOWING)
    server, _ = start(trial, command, "--policy", path)
    server.call(good())
    replace(path, DENYING)
    await_reloads(trial, "ok")
    server.call(denied())
    server.verify()
    if trial.gated:
        before, after = (trial.record(call.id)["policy_hash"] for call in server.calls)
        assert before != after


@pytest.mark.parametrize("command", ["run", "agent"])
def test_sighup_reloads_and_stops_nothing(rig, command):
    server, gate = start(rig, command, "--policy", rig.file("policy.json", ALLOWING))
    gate.send_signal(signal.SIGHUP)
    await_reloads(rig, "ok")
    server.call(wrong_type(), good())
    server.verify()


def test_configmap_symlink_swap_takes_effect(trial):
    volume = trial.path("volume")
    for name, policy in (("one", ALLOWING), ("two", DENYING)):
        (volume / name).mkdir(parents=True)
        (volume / name / "policy.json").write_text(json.dumps(policy))
    (volume / "..data").symlink_to("one")
    (volume / "policy.json").symlink_to("..data/policy.json")
    server, _ = start(trial, "agent", "--policy", volume / "policy.json")
    server.call(good())

    (volume / "..data_tmp").symlink_to("two")
    (volume / "..data_tmp").replace(volume / "..data")
    await_reloads(trial, "ok")
    server.call(denied())
    server.verify()


def test_bad_policy_leaves_the_last_good_one_in_force(rig):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    path = rig.file("policy.json", DENYING)
    server, _ = start(rig, "agent", "--policy", path, "--listen", address)

    def metrics():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/metrics", timeout=PATIENCE_S) as response:
            return response.read().decode()

    replace(path, "version: 1\nserverz: []\n")
    await_reloads(rig, "failed")
    assert "policy.json:2" in rig.events("reload")[0]["reason"]
    wait_for(lambda: "callgate_policy_last_reload_successful 0" in metrics(), "the metric")
    server.call(denied())

    # A new engine must start with the good one too.
    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    wait_for(lambda: "engine.restarted" in kinds(rig, "gap"), "a new engine")
    server.call(denied())

    replace(path, ALLOWING)
    await_reloads(rig, "failed", "ok")
    wait_for(lambda: "callgate_policy_last_reload_successful 1" in metrics(), "the metric")
    server.call(good())
    server.verify(recorded=False)


def test_reload_from_audit_to_enforce_gates_a_running_server(trial):
    path = trial.file("policy.json", ALLOWING)
    trial.agent("--cgroup", trial.scope, "--policy", path, mode=None)
    server = trial.server([NATIVE])
    server.handshake()
    audited = Call({"count": "three"})
    server.call(audited)
    if trial.gated:
        assert trial.record(audited.id)["enforced"] is False

    replace(path, {**ALLOWING, "mode": "enforce"})
    await_reloads(trial, "ok")
    server.call(wrong_type(), good())
    server.verify(recorded=False)


def set_mode(rig, state, *words):
    if rig.gated:
        done = rig.complete([CALLGATE, "mode", "--state", state, *words])
        assert done.returncode == 0 and done.stdout.startswith(words[0])


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_lockdown_refuses_everything_at_once(trial, mode):
    state = trial.path("state")
    trial.agent("--cgroup", trial.scope, "--state", state, mode=mode)
    servers = [trial.server([NATIVE]), trial.run([NATIVE], "--state", state, cgroup=trial.outside)]
    servers[0].handshake()
    for words, call in (["lockdown", "--reason", "drill"], locked_out), (["normal"], good):
        set_mode(trial, state, *words)
        for server in servers:
            server.call(call())
    for server in servers:
        server.verify()
    if trial.gated:
        wait_for(lambda: len(kinds(trial, "mode")) == 4, "both gates to record both changes")
        assert sum("drill" in record["reason"] for record in trial.events("mode")) == 2


def test_lockdown_holds_for_a_gate_that_starts_later_and_despite_a_bad_policy(rig):
    state, path = rig.path("state"), rig.file("policy.json", ALLOWING)
    first = rig.run([NATIVE], "--state", state, "--policy", path)
    replace(path, "version: 2")
    set_mode(rig, state, "lockdown")
    second = rig.run([NATIVE], "--state", state)
    for server in (first, second):
        server.call(locked_out())
        server.verify()


def test_audit_for_a_time_releases_everything_and_ends_by_itself(rig):
    state = rig.path("state")
    server = rig.run([NATIVE], "--state", state)
    server.call(wrong_type())
    set_mode(rig, state, "audit", "--for", "1h")
    server.call(Call({"count": "three"}))
    assert rig.record(server.calls[-1].id)["enforced"] is False

    set_mode(rig, state, "audit", "--for", "1s")
    wait_for(lambda: "normal" in kinds(rig, "mode"), "the time to run out")
    server.call(wrong_type())
    server.verify(recorded=False)


@pytest.mark.parametrize(
    "words, complaint",
    [(["audit"], "--for"), (["lockdwn"], "lockdwn"), (["audit", "--for", "soon"], "soon")],
)
def test_mode_explains_bad_usage(rig, words, complaint):
    done = rig.complete([CALLGATE, "mode", "--state", rig.directory, *words])
    assert done.returncode == 2 and complaint in done.stderr
    assert not (rig.directory / "mode.json").exists()


def test_lockdown_that_reaches_no_gate_is_a_failure(rig):
    done = rig.complete([CALLGATE, "mode", "--state", rig.directory, "lockdown"])
    assert done.returncode == 1 and "no gate is running" in done.stderr

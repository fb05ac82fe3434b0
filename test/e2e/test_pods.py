"""Servers in containers and pods: who they are, which entry they get, and the watch behind that."""

import json
import os
import secrets
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from calls import MARK_TOOL, Call, assert_ran, good, wrong_type
from effects_rig import INJECTABLE, KILLED, TOUCH, TRUE, do, job
from host import CALLGATE, PATIENCE_S, ROOT, is_stopped, status, wait_for
from http_rig import GO, HttpServer, gaps
from http_sessions import Streamable
from kube_rig import NODE, ApiServer, Pod
from rig import NATIVE

gate = pytest.mark.gate

SHOP = {"name": "shop", "match": {"namespace": "shop", "image": "registry.example/files"}}


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool


def assert_names(record, pod):
    assert {key: record.get(key) for key in pod.facts} == pod.facts


def started(rig, pod, *options):
    server = rig.server([NATIVE, *options], cgroup=pod.cgroup)
    server.handshake()
    return server


def assert_identified(rig, pod):
    server, call = started(rig, pod), good()
    server.call(call)
    assert_names(rig.record(call.id), pod)


@gate
def test_policy_goes_by_the_pod_and_records_name_it(trial):
    api = ApiServer(trial)
    gated = [Pod(trial), Pod(trial, sidecar=True, driver="cgroupfs")]
    audited = [Pod(trial, namespace="lab"), Pod(trial, app="git"), Pod(trial)]
    audited[-1].labels["tier"] = "canary"
    api.put(*gated, *audited)
    entry = {**SHOP, "exclude": {"labels": {"tier": "canary"}}}
    # As in a pod, where the other pods' cgroups are reached through `..`.
    api.agent(*trial.policy(entry), launcher=["unshare", "--cgroup"])

    for pod in gated + audited:
        server, call = started(trial, pod), wrong_type()
        server.call(call, good())
        server.verify(enforced=pod in gated)
        if trial.gated:
            assert_names(trial.record(call.id), pod)
    for request in api.requests:
        assert request["path"] == "/api/v1/pods"
        assert request["fieldSelector"] == f"spec.nodeName={NODE}"


@gate
def test_first_call_waits_for_its_pod(trial, background):
    """The pod reaches the agent late, and the container's id later still."""
    api = ApiServer(trial)
    api.agent(*trial.policy(SHOP), *trial.known_tools())

    def introduce_once_held(pod, process):
        if trial.gated:
            wait_for(lambda: is_stopped(process.pid), "the server to be held")
        pod.running = False
        api.put(pod)
        pod.running = True
        api.put(pod)

    pod, call = Pod(trial, sidecar=True), wrong_type()
    server = trial.server([NATIVE], cgroup=pod.cgroup)
    introduce = background.submit(introduce_once_held, pod, server.process)
    server.handshake()
    server.call(call, good())
    server.verify()
    introduce.result()
    if trial.gated:
        assert_names(trial.record(call.id), pod)

    pod, call = Pod(trial, sidecar=True), wrong_type()
    web = HttpServer(trial, GO, run=None, cgroup=pod.cgroup)
    introduce = background.submit(introduce_once_held, pod, web.process)
    web.check_calls(Streamable(web), web.connect(), call, good())
    introduce.result()
    if trial.gated:
        assert_names(trial.record(call.id), pod)
        assert not trial.events("gap")


@gate
def test_audit_record_waits_for_its_pod_but_the_server_does_not(rig):
    api, pod, call = ApiServer(rig), Pod(rig), wrong_type()
    api.agent(*rig.policy(SHOP), mode="audit")
    continued = rig.path("continued")

    server = started(rig, pod, f"--continued={continued}")
    server.call(call)
    api.put(pod)

    assert_names(rig.record(call.id), pod)
    assert rig.record(call.id)["server"] == "shop"
    server.verify(enforced=False)
    assert continued.read_text() == ""


@gate
def test_pod_that_is_never_named_goes_by_on_failure(rig, background):
    """The server that fails open is the control."""
    api = ApiServer(rig)
    closed = {"name": "closed", "on_failure": "closed"}
    closed["match"] = {"namespace": "shop", "cmdline": "*--continued*"}
    api.agent(*rig.policy(closed, SHOP))
    pods = Pod(rig), Pod(rig)
    strict = rig.server([NATIVE, "--continued=/dev/null"], cgroup=pods[0].cgroup)
    lax = rig.server([NATIVE], cgroup=pods[1].cgroup)
    barred, unjudged = Call({"count": 3}, "identity.unknown"), wrong_type()

    handshake = background.submit(strict.handshake)
    lax.handshake()
    lax.call(unjudged)
    handshake.result()
    strict.call(barred)

    assert_ran(lax.answer(unjudged.id)["result"])
    assert rig.record(unjudged.id)["pod_uid"] == pods[1].uid
    (gap,) = wait_for(lambda: gaps(rig, "identity.unknown"), "the gap")
    assert (gap["count"], gap["pod_uid"]) == (1, pods[1].uid)

    api.put(*pods)
    api.await_sync()
    late = wrong_type()
    lax.call(late)
    assert lax.answer(late.id)["result"]["isError"] and list(lax.effects()) == [unjudged.tag]
    strict.call(good(), wrong_type())
    strict.verify()


@gate
def test_pods_outside_the_selection_are_left_alone(rig):
    """The entry names the program, so each of these would be held from its first byte."""
    api = ApiServer(rig)
    chosen, excluded = Pod(rig), Pod(rig, namespace="shop-test", driver="cgroupfs")
    other, opted_out, late = Pod(rig, namespace="lab"), Pod(rig), Pod(rig, namespace="lab")
    opted_out.labels["gate"] = "off"
    api.put(chosen, excluded, other, opted_out)
    selection = ["--namespace", "shop*", "--exclude-namespace", "*-test", "--selector", "gate!=off"]
    policy = rig.policy({"name": "any", "match": {"cmdline": "*/servers/*"}})
    agent = api.agent(*selection, *policy, *rig.known_tools())

    def runs(server):
        call = wrong_type()
        server.call(call)
        return call.tag in server.effects()

    continued = rig.path("continued")
    spared = [started(rig, pod, f"--continued={continued}") for pod in (excluded, other, opted_out)]
    assert all(map(runs, spared)) and continued.read_text() == ""
    web, call = HttpServer(rig, GO, run=None, cgroup=other.cgroup), wrong_type()
    Streamable(web).call(web.connect(), call)
    assert web.effects() == [call.tag]

    in_no_pod = rig.server([NATIVE])
    in_no_pod.handshake()
    assert runs(in_no_pod)

    # The probes cannot know of this one before its first read.
    server, call = rig.server([NATIVE], cgroup=late.cgroup), wrong_type()
    server.post(call)
    wait_for(lambda: is_stopped(server.process.pid), "the server to be held")
    api.put(late)
    assert_ran(server.answer(call.id)["result"])

    control = started(rig, chosen)
    assert not runs(control)
    chosen.labels["gate"], opted_out.labels["gate"] = "off", "on"
    api.put(chosen, opted_out)
    api.await_sync()
    wait_for(lambda: not runs(spared[-1]), "the pod to be gated")
    assert runs(control)

    rig.stop(agent)
    assert [record["pod"] for record in rig.decisions()] == [chosen.name, opted_out.name]
    assert {event["pod"] for event in rig.events("server")} == {chosen.name, opted_out.name}


@gate
def test_effects_follow_the_pod(trial):
    api, pod = ApiServer(trial), Pod(trial)
    api.put(pod)
    entry = {"name": "tight", "match": {"labels": {"exec": "few"}}, "effects": {"exec": [TRUE]}}
    api.agent(*trial.policy(entry, SHOP))
    server = trial.server(INJECTABLE, cgroup=pod.cgroup)
    server.handshake()
    before, after = trial.path("before"), trial.path("after")

    do(server, job("start", [TOUCH, before]))
    pod.labels["exec"] = "few"
    api.put(pod)
    api.await_sync()
    outcome = do(server, job("start", [TOUCH, after]))

    assert before.exists() and after.exists() != trial.gated
    assert (outcome == KILLED) == trial.gated


@gate
def test_replicas_share_pins_and_older_pins_stay_in_force(rig):
    api = ApiServer(rig)
    first, replica, stranger = Pod(rig), Pod(rig), Pod(rig, namespace="lab")
    old = Pod(rig, app="old")
    api.put(first, replica, stranger, old)
    state, program = rig.path("state"), ROOT / "test/servers/changing.py"
    entries = {"name": "old", "match": {"owner": "*/old"}}, {"name": "rest"}
    policy = rig.policy(*({**entry, "on_drift": "deny"} for entry in entries))
    original = rig.file("tools.json", [MARK_TOOL])
    changed = rig.file("tools.json", [{**MARK_TOOL, "description": "Changed."}])

    def rule_for(pod, tools):
        server, call = (
            rig.server([sys.executable, "-IS", program, tools], cgroup=pod.cgroup),
            good(),
        )
        server.handshake()
        server.call(call)
        server.finish()
        assert bool(server.effects()) == (rig.record(call.id)["verdict"] == "allow")
        return rig.record(call.id).get("rule")

    pin = [CALLGATE, "pin", "--state", state]
    accept = ["--accept", "--tools", original, "--server", "old", "--workload", program]
    assert rig.complete([*pin, *accept]).returncode == 0
    agent = api.agent(*policy, "--state", state)
    assert rule_for(first, original) is None
    rig.stop(agent)
    api.agent(*policy, "--state", state)

    assert rule_for(replica, changed) == "contract.drift"
    assert rule_for(stranger, changed) is None
    assert rule_for(old, changed) == "contract.drift"
    assert f"shop/Deployment/files:{program}" in rig.complete(pin).stdout


@gate
def test_docker_and_podman_containers_are_named(rig):
    docker, podman, unlisted = (secrets.token_hex(32) for _ in range(3))
    root = rig.path("engines")
    metadata = json.dumps({"image-name": "quay.io/team/files:2", "name": "quiet"})
    files = {
        f"containers/{docker}/config.v2.json": {"Name": "/keen", "Config": {"Image": "files:1"}},
        "overlay-containers/containers.json": [{"id": podman, "metadata": metadata}],
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(json.dumps(content))
    launcher = ["env", f"CALLGATE_DOCKER_ROOT={root}", f"CALLGATE_PODMAN_ROOT={root}"]
    policy = rig.policy({"name": "files", "match": {"image": "*files"}})
    rig.agent("--cgroup", rig.scope, *policy, launcher=launcher)

    for cgroup, facts in {
        f"docker-{docker}.scope": (docker, "keen", "files:1"),
        f"libpod-{podman}.scope/container": (podman, "quiet", "quay.io/team/files:2"),
        f"docker/{unlisted}": (unlisted, None, None),
    }.items():
        server, call = rig.server([NATIVE], cgroup=rig.scope / cgroup), wrong_type()
        server.handshake()
        server.call(call)
        server.verify(enforced=unlisted not in cgroup)
        assert tuple(map(rig.record(call.id).get, ("container_id", "container", "image"))) == facts
    (gap,) = wait_for(lambda: gaps(rig, "identity.unknown"), "the gap")
    assert gap["container_id"] == unlisted


def test_learn_drafts_an_entry_for_each_workload_and_explain_shows_it(tmp_path):
    usual = {"verdict": "allow", "enforced": True, "method": "tools/call", "tool": "read"}
    usual |= {"server": "default", "workload": "/app/server", "exe": "/app/server"}
    places = [
        {},
        {"image": "team/notes:3", "container": "keen"},
        {"namespace": "shop", "owner": "Deployment/files", "pod": "a", "image": "files:1"},
        {"namespace": "shop", "owner": "Deployment/files", "pod": "b", "image": "files:2"},
        {"namespace": "lab", "pod": "c", "image": "git@sha256:00"},
    ]

    def callgate(*arguments, **details):
        return subprocess.check_output(
            [CALLGATE, *arguments], text=True, timeout=PATIENCE_S, **details
        )

    draft = callgate("learn", input="".join(json.dumps(usual | place) + "\n" for place in places))

    assert [line.strip() for line in draft.splitlines() if "match:" in line] == [
        'match: {namespace: "shop", owner: "Deployment/files", exe: "/app/server"}',
        'match: {namespace: "lab", image: "git", exe: "/app/server"}',
        'match: {image: "team/notes", exe: "/app/server"}',
        'match: {exe: "/app/server"}',
    ]
    (tmp_path / "draft.yaml").write_text(draft)
    told = callgate("explain", "--policy", tmp_path / "draft.yaml", "--server", "files", "read")
    assert "Deployment/files" in told


@gate
def test_watch_survives(rig):
    api = ApiServer(rig)
    api.agent(*rig.policy(SHOP), mode="audit")
    watcher = rig.pid_of("callgate-pods")
    assert status(watcher)["Uid"].split()[0] != "0" and int(status(watcher)["CapEff"], 16) == 0
    assert status(watcher)["Seccomp"] == "2"

    def lists():
        return [request for request in api.requests if "watch" not in request]

    api.await_sync()
    assert len(lists()) == 1, "a watch that ends goes on from its bookmark"

    api.put_and_compact(pod := Pod(rig))
    wait_for(lambda: len(lists()) == 2, "a list after 410 Gone")
    assert "resourceVersion" not in lists()[1]
    assert_identified(rig, pod)
    assert not rig.events("gap")

    api.down = True
    api.end_watches()
    wait_for(lambda: gaps(rig, "pods.unwatched"), "the outage to be recorded")
    assert_identified(rig, pod)
    api.put(pod := Pod(rig))
    api.down = False
    api.rotate_token()
    wait_for(lambda: rig.events("pods"), "the watch to come back")
    assert_identified(rig, pod)

    os.kill(watcher, signal.SIGKILL)
    wait_for(lambda: gaps(rig, "pods.restarted"), "the watcher's death to be recorded")
    api.put(pod := Pod(rig))
    wait_for(lambda: len(lists()) > 2, "another watcher")
    assert_identified(rig, pod)
    assert len(gaps(rig, "pods.unwatched")) == 1


@gate
def test_list_that_is_too_large_is_read_in_smaller_pages(rig):
    api = ApiServer(rig)
    # From its cache, the real one ignores the limit.
    api.fits = lambda query: "resourceVersion" not in query and int(query["limit"]) <= 100
    api.put(pod := Pod(rig))
    api.agent(*rig.policy(SHOP), mode="audit")
    api.await_sync()
    assert_identified(rig, pod)
    assert not rig.events("gap")


@gate
def test_server_with_another_certificate_gets_no_token(rig):
    api = ApiServer(rig)
    (api.credentials / "ca.crt").write_bytes((ApiServer(rig).credentials / "ca.crt").read_bytes())

    agent = api.agent(mode="audit")

    (gap,) = wait_for(lambda: gaps(rig, "pods.unwatched"), "the gap")
    assert "certificate" in gap["reason"] and not api.requests
    rig.stop(agent)
    assert not rig.pids("callgate-pods")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--namespace", "shop"], "need --kubernetes"),
        (["--kubernetes", "--selector", "a in (b"], "expected ',' or ')' at character 8"),
        (["--kubernetes", "--namespace", "a,b"], "repeat the option"),
        (["--kubernetes"], "KUBERNETES_SERVICE_HOST is not set"),
    ],
)
def test_bad_usage(options, complaint):
    command = [CALLGATE, "agent", "--cgroup", "/nonexistent", *options]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=PATIENCE_S)

    assert done.returncode == 2 and complaint in done.stderr

"""`effects` in the policy, against a server that does whatever it is told."""

import itertools
import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from effects_rig import (
    INJECTABLE,
    KILLED,
    SH,
    TOUCH,
    TRUE,
    Pause,
    Service,
    assert_effect,
    do,
    effects,
    effects_of,
    entry,
    file_mechanism,
    has_ipv6,
    job,
    outcome,
    require_bpf_lsm,
    room,
)
from host import CALLGATE, GUEST, read_proc, wait_for
from http_rig import HttpServer, gaps
from http_wire import Request

pytestmark = pytest.mark.gate

LOADER = "/lib64/ld-linux-x86-64.so.2"


def start(rig, how, server_entry, *options, command=INJECTABLE):
    """A server past its handshake, under `run`, `--pid`, `--cgroup` or `--all`."""
    options = [*rig.policy(server_entry), *options]
    if how == "run":
        return rig.run(command, *options)
    if how == "cgroup":
        rig.agent("--cgroup", rig.scope, *options)
    if how == "all":
        assert GUEST, "--all would gate other programs"
        rig.agent("--all", *options)
    server = rig.server(command)
    if how == "pid":
        server.initialize()
        server.agent = rig.agent("--pid", server.process.pid, *options)
    server.handshake()
    return server


def refused(rig, error):
    return error if rig.gated else "ok"


@pytest.mark.parametrize("how", ["run", "pid", "cgroup", *(["all"] if GUEST else [])])
def test_only_listed_programs_and_ports(trial, how):
    listed, other = trial.closing(Service()), trial.closing(Service())
    server = start(trial, how, entry(exec=[TRUE], connect=[f"127.0.0.1:{listed.port}"]))
    evidence = trial.path("evidence")

    assert do(server, call := job("start", [TOUCH, evidence])) == refused(trial, KILLED)
    assert evidence.exists() != trial.gated
    assert_effect(trial, call, "effect.exec", effect="exec", program=TOUCH)
    assert do(server, call := job("start", [TRUE])) == "ok"
    assert_effect(trial, call, program=TRUE)

    assert do(server, call := job("reach", "127.0.0.1", other.port)) == refused(trial, "EPERM")
    assert other.was_reached(expected=not trial.gated) != trial.gated
    assert_effect(trial, call, "effect.connect", address="127.0.0.1", port=other.port)
    assert do(server, call := job("reach", "127.0.0.1", listed.port)) == "ok"
    assert listed.was_reached(expected=True)
    assert_effect(trial, call, effect="connect", port=listed.port, protocol="tcp")


def test_a_program_is_a_file_and_not_a_name(trial):
    tools, evidence = room(trial, "tools"), trial.path("evidence")
    listed = shutil.copy(TRUE, trial.path("listed"))
    shutil.copy(TRUE, tools / "beneath")
    (alias := trial.path("alias")).symlink_to(listed)
    (tools / "link").symlink_to(TOUCH)
    (script := tools / "script").write_text(f"#!{SH}\n: >{evidence}\n")
    script.chmod(0o755)
    server = start(trial, "run", entry(exec=[str(listed), str(tools)]))

    assert do(server, job("start", [alias])) == "ok"
    assert do(server, job("start", [tools / "beneath"])) == "ok"
    listed.unlink()
    shutil.copy(TOUCH, listed)
    for call in (
        job("start", [listed, evidence]),
        job("start", [tools / "link", evidence]),
        job("start", [script]),
        job("start", [LOADER, TOUCH, evidence]),
        job("start_from_memory", tools / "beneath"),
    ):
        assert do(server, call) == refused(trial, KILLED), call
        assert_effect(trial, call, "effect.exec")
    assert evidence.exists() != trial.gated


def test_launchers_are_free_and_descendants_are_not(trial):
    evidence = trial.path("evidence")
    launcher = [SH, "-c", f'{TRUE} && "$@"; exit', "sh", *INJECTABLE]
    policy = {**entry(exec=[SH]), "match": {"exe": "*/python*"}}
    server = start(trial, "run", policy, command=launcher)

    call = job("start", [SH, "-c", f"echo | ({SH} -c 'read line; {TOUCH} {evidence}'); true"])
    assert do(server, call) == "ok"
    assert evidence.exists() != trial.gated
    if trial.gated:
        verdicts = [(each["program"], each.get("verdict")) for each in effects_of(trial, call, 3)]
        assert verdicts == [(SH, None), (SH, None), (TOUCH, "deny")]


def test_paths_are_the_servers_own(trial):
    """Its mount namespace has another file at the listed path than ours has."""
    listed = shutil.copy(TOUCH, trial.path("listed"))
    inside = f'mount --bind {TRUE} {listed} && exec "$@"'
    command = ["unshare", "--mount", SH, "-c", inside, "sh", *INJECTABLE]
    server = start(trial, "cgroup", entry(exec=[str(listed)]), command=command)

    assert do(server, job("start", [listed])) == "ok"
    assert do(server, job("start", [TOUCH, trial.path("evidence")])) == refused(trial, KILLED)


def test_every_way_to_send(trial):
    routes = [("127.0.0.1", "127.0.0.1", "127.0.0.0/8")]
    if has_ipv6():
        routes += [("::1", "::1", "[::1/128]"), ("127.0.0.1", "::ffff:127.0.0.1", "127.0.0.1")]
    cases = list(itertools.product(routes, ("tcp", "udp", "sendto", "sendmsg")))
    listed = [trial.closing(Service(bound, how)) for (bound, _, _), how in cases]
    connect = [f"{route[2]}:{each.port}" for (route, _), each in zip(cases, listed, strict=True)]
    server = start(trial, "run", entry(connect=["public", *connect]))

    for ((bound, dialled, _), how), service in zip(cases, listed, strict=True):
        others = (trial.closing(Service(bound, how)) for _ in itertools.count())
        other = next(each for each in others if all(each.port != one.port for one in listed))
        fields = {"address": bound, "protocol": "tcp" if how == "tcp" else "udp"}
        assert do(server, call := job("reach", dialled, other.port, how)) == refused(trial, "EPERM")
        assert other.was_reached(expected=not trial.gated) != trial.gated
        assert_effect(trial, call, "effect.connect", port=other.port, **fields)
        assert do(server, call := job("reach", dialled, service.port, how)) == "ok"
        assert service.was_reached(expected=True)
        assert_effect(trial, call, port=service.port, **fields)


def test_public_addresses(trial):
    """In a network namespace that has only loopback, which is given each address as its own."""
    ip = shutil.which("ip", path=os.defpath + ":/usr/sbin:/sbin")
    if not (ip and has_ipv6()):
        pytest.skip("SKIP, NOT TESTED: this needs iproute2 and IPv6")
    public, through_nat64_to_loopback = ["11.0.0.1", "2a00::1", "64:ff9b::b00:1"], "64:ff9b::7f00:1"
    steps = [f"{ip} address add {each} dev lo" for each in [*public, through_nat64_to_loopback]]
    inside = " && ".join([f"{ip} link set lo up", *steps, 'exec "$@"'])
    command = ["unshare", "--net", SH, "-c", inside, "sh", *INJECTABLE]
    server = start(trial, "run", entry(connect=["public:9"]), command=command)

    for address in public:
        assert do(server, job("reach", address, 9, "sendto")) == "ok"
        assert do(server, job("reach", address, 7, "sendto")) == refused(trial, "EPERM")
    for address in ("127.0.0.1", "::1", "::ffff:127.0.0.1", through_nat64_to_loopback):
        assert do(server, job("reach", address, 9, "sendto")) == refused(trial, "EPERM")


def test_others_in_the_scope_are_left_alone(rig):
    service = rig.closing(Service())
    server = start(rig, "cgroup", entry(exec=[], connect=[]))
    assert do(server, job("reach", "127.0.0.1", service.port)) == "EPERM"

    dial = f"import socket; socket.create_connection(('127.0.0.1', {service.port}))"
    command = [SH, "-c", 'read line && "$@"', "sh", sys.executable, "-ISc", dial]
    assert rig.complete(command, input='{"a": 1}\n', cgroup=rig.scope).returncode == 0
    assert service.was_reached(expected=True)


def test_the_cgroup_goes_with_the_agent(rig):
    service = rig.closing(Service())
    server = start(rig, "pid", entry(connect=[]))
    assert do(server, job("reach", "127.0.0.1", service.port)) == "EPERM"
    assert "/callgate-" in read_proc(server.process.pid, "cgroup").rpartition("/scope")[2]

    rig.stop(server.agent)
    assert not [path for path in rig.scope.iterdir() if path.is_dir()]
    assert do(server, job("reach", "127.0.0.1", service.port)) == "ok"


def test_a_new_engine_lifts_nothing(rig):
    server = start(rig, "run", entry(exec=[]))
    pause = Pause(rig, "start", [TRUE]).begin(server)
    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    assert pause.finish(server) == KILLED


def start_with_files(rig, how, server_entry):
    if rig.gated and how != "run":
        require_bpf_lsm()
    if rig.gated and not file_mechanism():
        pytest.skip("SKIP, NOT TESTED: this kernel has neither BPF-LSM nor Landlock")
    return start(rig, how, server_entry)


@pytest.mark.parametrize("how", ["run", "cgroup"])
def test_writes_stay_within_the_root(trial, how):
    inside, outside = room(trial), room(trial, "outside")
    (kept := outside / "kept").write_text("kept")
    within = {"wait": {"arguments": {"/path": {"within": [str(inside)]}}}}
    policy = {**entry(write=[str(inside)]), "tools": {"*": "allow", **within}}
    server = start_with_files(trial, how, policy)

    assert do(server, call := job("write", inside / "a")) == "ok"
    assert_effect(trial, call, effect="write")
    (inside / "deep").mkdir()
    assert do(server, job("change", "rename", inside / "a", inside / "deep/a")) == "ok"
    assert do(server, job("write", "/dev/null")) == "ok"
    assert do(server, call := job("write", outside / "new")) == refused(trial, "EACCES")
    assert_effect(trial, call, "effect.write", effect="write")

    # The argument rule has passed the path by the time that it becomes a link.
    pause = Pause(trial, "write", path=inside / "swapped").begin(server)
    (inside / "swapped").symlink_to(kept)
    assert pause.finish(server) == refused(trial, "EACCES")
    assert_effect(trial, pause.call, "effect.write")
    assert kept.read_text() == ("kept" if trial.gated else "written")

    for change in (
        ("link", kept, inside / "hard"),
        ("mkdir", outside / "folder"),
        ("symlink", kept, outside / "soft"),
        ("rename", inside / "deep/a", outside / "a"),
        ("unlink", kept),
    ):
        assert (do(server, job("change", *change)) == "ok") != trial.gated, change
    assert ([path.name for path in outside.iterdir()] == ["kept"]) == trial.gated


@pytest.mark.parametrize("how", ["run", "cgroup"])
def test_reads_stay_within_the_list(trial, how):
    (public := room(trial) / "public").touch()
    (secret := room(trial, "outside") / "secret").touch()
    runtime = ["/usr", "/etc", sys.base_prefix, sys.prefix, str(INJECTABLE[-1])]
    server = start_with_files(trial, how, entry(read=[*runtime, str(public.parent)]))

    assert do(server, job("read", public)) == "ok"
    assert do(server, call := job("read", secret)) == refused(trial, "EACCES")
    assert_effect(trial, call, "effect.read", effect="read")
    moving = job("change", "rename", secret, public)
    assert (do(server, moving) == "ok") != trial.gated


def test_files_of_a_container(trial):
    """On overlayfs, which opens its layers in the server's name."""
    lower, merged = room(trial, "lower"), room(trial, "merged")
    for name in ("data", "etc"):
        (lower / name).mkdir()
        (lower / name / "old").touch()
    layers = f"lowerdir={lower},upperdir={room(trial, 'upper')},workdir={room(trial, 'work')}"
    inside = f'mount -t overlay -o {layers} overlay {merged} && exec "$@"'
    command = ["unshare", "--mount", SH, "-c", inside, "sh", *INJECTABLE]
    if trial.gated:
        require_bpf_lsm()
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("SKIP, NOT TESTED: this kernel has no overlayfs")
    server = start(trial, "cgroup", entry(write=[str(merged / "data")]), command=command)

    assert do(server, job("write", merged / "data/old", merged / "data/new")) == "ok"
    assert do(server, job("write", merged / "etc/old")) == refused(trial, "EACCES")


def test_a_server_started_by_a_server_keeps_its_lists(rig):
    inner = {"name": "inner", "match": {"cmdline": "*--inner*"}}
    python = os.path.realpath(sys.executable)
    rig.agent("--cgroup", rig.scope, *rig.policy(inner, entry(exec=[SH, python])))
    server = rig.server(INJECTABLE)
    server.handshake()

    call = job("start", [TOUCH, evidence := rig.path("evidence")])
    requests, answers = rig.file("request", call.message), rig.path("answers")
    command = shlex.join(map(str, [*INJECTABLE, "--inner"]))
    line = f'read -r line <{requests}; echo "$line" | {command} >{answers}'
    assert do(server, job("start", [SH, "-c", line])) == "ok"
    assert outcome(json.loads(answers.read_text())) == KILLED and not evidence.exists()
    assert rig.record(call.id)["server"] == "inner"


def test_audit_stops_nothing(rig):
    service, evidence = rig.closing(Service()), rig.path("evidence")
    server = start(rig, "run", entry(exec=[], connect=[], write=[]), "--mode", "audit")

    for call, rule in (
        (job("start", [TRUE]), "effect.exec"),
        (job("reach", "127.0.0.1", service.port), "effect.connect"),
        (job("write", evidence), "effect.write"),
    ):
        assert do(server, call) == "ok"
        assert_effect(rig, call, rule, enforced=False)
    assert evidence.exists() and service.was_reached(expected=True)
    assert not [path for path in rig.scope.iterdir() if path.is_dir()]


def reload(server, path, server_entry):
    rig = server.rig
    before = len(rig.events("reload"))
    new = path.with_suffix(".new")
    new.write_text(json.dumps({"version": 1, "servers": [server_entry]}))
    new.replace(path)
    server.process.send_signal(signal.SIGHUP)
    return wait_for(lambda: rig.events("reload")[before:], "the reload")[0]


def test_reloads_are_followed(rig):
    service = rig.closing(Service())
    _, path = options = rig.policy(entry())
    server = rig.run(INJECTABLE, *options)

    def outcomes():
        return do(server, job("start", [TRUE])), do(server, job("reach", "127.0.0.1", service.port))

    assert outcomes() == ("ok", "ok")
    assert reload(server, path, entry(exec=[], connect=[]))["kind"] == "ok"
    assert outcomes() == (KILLED, "EPERM")
    assert reload(server, path, entry(exec=[TRUE], connect=["127.0.0.1"]))["kind"] == "ok"
    assert outcomes() == ("ok", "ok")


def test_file_lists_follow_reloads_only_with_bpf_lsm(rig):
    if not file_mechanism():
        pytest.skip("SKIP, NOT TESTED: this kernel has neither BPF-LSM nor Landlock")
    _, path = options = rig.policy(entry(write=[]))
    server = rig.run(INJECTABLE, *options)
    follows = file_mechanism() == "BPF-LSM"

    record = reload(server, path, entry(write=[str(room(rig))]))
    assert record["kind"] == ("ok" if follows else "failed")
    assert do(server, job("write", room(rig) / "a")) == ("ok" if follows else "EACCES")
    if not follows:
        assert "Landlock" in record["reason"]
        assert reload(server, path, entry())["kind"] == "ok"
        assert gaps(rig, "effect.landlock")


def test_what_cannot_be_enforced_is_an_error_or_a_gap(rig):
    if file_mechanism() == "BPF-LSM":
        pytest.skip("this kernel can enforce every list")
    rig.scope.mkdir(parents=True)
    agent = [CALLGATE, "agent", "--mode", "enforce", "--cgroup", rig.scope]
    failure = rig.complete([*agent, *rig.policy(entry(write=[]))])
    assert failure.returncode != 0 and "cannot enforce 'write'" in failure.stderr

    server = start(rig, "cgroup", entry(exec=[], write=[], best_effort=True))
    assert do(server, job("start", [TRUE])) == KILLED
    assert do(server, call := job("write", rig.path("evidence"))) == "ok"
    assert_effect(rig, call, "effect.write", enforced=False)
    (gap,) = gaps(rig, "effect.unenforced")
    assert "'write'" in gap["reason"]


def post(server, path, body, headers=None):
    return server.connect().exchange(
        Request("POST", path, headers or {}, json.dumps(body).encode())
    )


@pytest.fixture(scope="module")
def launcher(shared_trial):
    policy = shared_trial.policy(entry(exec=[TRUE], connect=["public"]))
    return HttpServer(shared_trial, [*INJECTABLE, "--http"], run=policy)


def refusals(rig, rule):
    return [record for record in effects(rig) if record.get("rule") == rule]


@pytest.mark.parametrize("cve", ["2025-49596", "2026-23744", "2026-42271", "2026-30623"])
def test_cve_command_launched_by_an_endpoint(launcher, cve):
    """Their class only: an endpoint beside MCP's starts the command that it is sent."""
    rig, evidence = launcher.rig, launcher.rig.path(cve)
    before = len(refusals(rig, "effect.exec"))

    response = post(launcher, "/connect", {"command": TOUCH, "args": [str(evidence)]})
    assert response.text == refused(rig, KILLED)
    assert evidence.exists() != rig.gated
    assert post(launcher, "/connect", {"command": TRUE, "args": []}).text == "ok"
    if rig.gated:
        (record,) = wait_for(lambda: refusals(rig, "effect.exec")[before:], "its record")
        assert (record["program"], record["calls"]) == (TOUCH, 0)


def test_cve_2026_27826_address_in_a_header(launcher):
    service = launcher.rig.closing(Service())
    response = post(launcher, "/upstream", {}, {"x-upstream": service.port})
    assert response.text == refused(launcher.rig, "EPERM")
    assert service.was_reached(expected=not launcher.rig.gated) != launcher.rig.gated


def test_cve_2026_6980_command_injected_into_a_shell(trial):
    evidence = trial.path("evidence")
    server = start(trial, "run", entry(exec=[SH, TRUE]))

    assert do(server, job("start", [SH, "-c", f"{TRUE} status"])) == "ok"
    do(server, job("start", [SH, "-c", f"{TRUE} status; {TOUCH} {evidence}"]))
    assert evidence.exists() != trial.gated

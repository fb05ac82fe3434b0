"""Task sandboxes, with the official client and a real Podman."""

import base64
import json
import os
import random
import signal
import subprocess
from contextlib import closing

import pytest

from calls import encode
from host import PATIENCE_S, wait_for
from planted import token
from podman_rig import HOST_SECRET, IMAGE, NETWORK, Podman
from sandbox_rig import Sandbox, Task, relay, sandbox_command

MIB = 1 << 20
LIMITS = [
    "--memory=48MiB",
    "--cpus=0.8",
    "--pids=32",
    "--workspace-size=2MiB",
    "--max-output=16KiB",
]
WITH_VOLUME = "localhost/volume:test"
NO_PODMAN_API = rb"\w+ (/v[\d.]+)?/libpod/"

# One command, since each takes a fifth of a second. `=` lines head its parts.
SURVEY = """
echo =status; cat /proc/self/status
echo =mounts; cat /proc/mounts
echo =interfaces; ls /sys/class/net
echo =root; touch /open/file 2>&1
echo =writable; for place in /dev /sys/fs/cgroup /etc; do mkdir $place/new && echo $place; done
echo =rlimits; ulimit -n; ulimit -c
echo =warden; cat /proc/1/environ 2>&1; echo
echo =processes; ps -o comm
echo =environment; env
cd /sys/fs/cgroup
echo =memory; cat memory.max || cat memory/memory.limit_in_bytes
echo =pids; cat pids.max || cat pids/pids.max
echo =cpu; cat cpu.max || cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us
"""
UNCONFINED = f"""
touch /open/file
[ $(id -u) = 0 ]
grep 'CapEff.*[1-9]' /proc/self/status
grep 'NoNewPrivs.*0' /proc/self/status
env | grep -F {HOST_SECRET}
"""
COUNT_SLEEPERS = "ps -o args | grep -c '^sleep 777' || :"


@pytest.fixture(scope="module")
def podman():
    with closing(Podman()) as podman:
        podman.start()
        podman.add_image(WITH_VOLUME, change="VOLUME=/open")
        yield podman


@pytest.fixture(scope="module")
def sandbox(podman, tmp_path_factory):
    options = [*LIMITS, "--image", WITH_VOLUME, "--network", NETWORK, "--runtime", "runc"]
    directory = tmp_path_factory.mktemp("sandbox")
    with Sandbox(podman.socket, directory, *options, "--block-npm-scripts") as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def task(sandbox):
    return sandbox.create(image=WITH_VOLUME)


@pytest.fixture
def leaves_nothing(podman):
    def ids():
        return {container["Id"] for container in podman.containers()}

    before = ids()
    yield
    assert ids() == before and not podman.volumes()


def survey(task):
    parts = ("\n" + task.run(SURVEY)["stdout"]).split("\n=")[1:]
    return dict(part.partition("\n")[::2] for part in parts)


def assert_confined(seen):
    status = dict(line.split(":\t", 1) for line in seen["status"].splitlines())
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert set(status["Uid"].split() + status["Gid"].split()) == {"65532"}
    assert "Read-only file system" in seen["root"]
    assert seen["writable"] == ""
    assert seen["interfaces"] == "lo"
    assert (seen["memory"], seen["pids"]) == (str(48 * MIB), "32")
    assert seen["cpu"].split() == ["80000", "100000"]
    assert seen["rlimits"].split() == ["4096", "0"]
    assert "Permission denied" in seen["warden"]
    assert "podman" not in seen["processes"]

    mounts = [line.split()[1:4] for line in seen["mounts"].splitlines()]
    writable = {
        point: (kind, {"nosuid", "nodev"} <= set(options.split(",")), size)
        for point, kind, options in mounts
        if options.startswith("rw")
        and not point.startswith(("/proc", "/sys", "/dev/pts", "/dev/mq"))
        for size in [options.partition("size=")[2].partition(",")[0]]
    }
    assert writable == {
        "/workspace": ("tmpfs", True, "2048k"),
        "/tmp": ("tmpfs", True, "2048k"),
        "/var/tmp": ("tmpfs", True, "1024k"),
        "/run": ("tmpfs", True, "1024k"),
        "/dev/shm": ("tmpfs", True, "16384k"),
        "/dev": ("tmpfs", False, "65536k"),  # root's
    }
    engines_own = ("/proc", "/sys", "/dev", "/etc/", "/run/.containerenv")
    assert {point for point, _, _ in mounts if not point.startswith(engines_own)} == {
        "/",
        *(point for point in writable if not point.startswith("/dev")),
    }


def test_every_setting_is_seen_from_inside(task):
    seen = survey(task)
    assert_confined(seen)
    assert HOST_SECRET not in seen["environment"]


def test_control_an_ordinary_container_is_not_confined(podman):
    container = {
        "name": "control",
        "image": IMAGE,
        "command": ["sh", "-ec", UNCONFINED],
        "netns": {"nsmode": "none"},
        "httpproxy": True,
        "log_configuration": {"driver": "none"},
        "r_limits": [{"type": name, "soft": 999, "hard": 999} for name in ("nofile", "nproc")],
    }
    podman.request("POST", "/v4.0.0/libpod/containers/create", json.dumps(container))
    podman.request("POST", "/containers/control/start")
    ending = json.loads(podman.request("POST", "/containers/control/wait"))
    assert ending["StatusCode"] == 0


def test_limits_bite(task):
    seen = task.run(
        "head -c 3000000 /dev/zero >big; rm big;"
        "dd if=/dev/zero of=/dev/null bs=8M count=1 2>/dev/null; echo $?;"
        "dd if=/dev/zero of=/dev/null bs=64M count=1; echo $?"
    )
    assert "No space left" in seen["stderr"] or "I/O error" in seen["stderr"]
    assert seen["stdout"].split() == ["0", "137"]


def test_exec(task):
    task.output("mkdir -p 'a b'")
    result = task.call(
        "exec",
        command="sh",
        args=["-c", 'printf "%s|" "$PWD" "$HOME" "$A" "$0"; cat; echo oops >&2; exit 3', "$(é) *"],
        directory="a b",
        env={"A": 'x="y"\n'},
        stdin="input",
    )
    assert result["stdout"] == '/workspace/a b|/workspace|x="y"\n|$(é) *|input'
    assert (result["stderr"], result["exit_code"], result["timed_out"]) == ("oops\n", 3, False)
    assert task.call("exec", command="no-such-program")["exit_code"] == 127


def test_input_that_is_not_read_does_no_harm(task):
    result = task.run("echo done", stdin="x" * 500_000)
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "done\n", "")


def test_output_is_capped_and_keeps_both_ends(task):
    result = task.run("echo first; head -c 3000000 /dev/zero | tr '\\0' x; echo last; echo no >&2")
    assert result["truncated"] and result["stdout_bytes"] == 3_000_011
    assert result["stdout"].startswith("first\n") and result["stdout"].endswith("xlast\n")
    assert len(result["stdout"]) < 16 * 1024 + 50 and result["stderr"] == "no\n"


def test_timeout_kills_everything_and_keeps_the_files(task):
    task.output("echo kept >kept; setsid sleep 777 >/dev/null 2>&1 &")
    assert task.output(COUNT_SLEEPERS) == "1\n"
    result = task.run(
        "trap '' TERM HUP; exec >&- 2>&-; setsid sleep 777 & sleep 777", timeout_seconds=1
    )
    assert result["timed_out"] and "exit_code" not in result and not result["task_stopped"]
    assert task.output(f"cat kept; {COUNT_SLEEPERS}") == "kept\n0\n"


def test_transfers_in_chunks(task):
    content = random.Random(8).randbytes(700_000)
    for offset in 0, 512 * 1024, 512 * 1024:  # the last is a retry
        chunk = base64.b64encode(content[offset : offset + 512 * 1024]).decode()
        sent = task.call("upload", path="-d/é $x", content=chunk, encoding="base64", offset=offset)
    assert sent == {"size": len(content), "replaced_bytes": 0, "dry_run": False}

    first = task.call("download", path="-d/é $x", limit=512 * 1024)
    second = task.call("download", path="-d/é $x", limit=512 * 1024, offset=first["next_offset"])
    assert b"".join(base64.b64decode(part["content"]) for part in (first, second)) == content
    assert "next_offset" not in second and second["size"] == len(content)


def test_replacing_a_file_takes_confirmation(task):
    script = "#!/bin/sh\necho é\n"
    task.call("upload", path="run", content=script, executable=True)
    assert task.call("upload", path="run", content="", dry_run=True)["replaced_bytes"] == 18
    assert task.error("upload", path="run", content="new") == "call.unconfirmed"
    assert task.call("exec", command="./run")["stdout"] == "é\n"
    # Text is cut between characters.
    assert task.call("download", path="run", limit=16)["next_offset"] == 15
    task.call("upload", path="run", content="new", offset=2, confirm=True)
    assert task.call("download", path="run") == {"content": "#!new", "encoding": "text", "size": 5}


def test_transfers_stay_in_the_workspace(sandbox, task):
    task.output("echo outside >/tmp/file; ln -s /tmp out; ln -s /tmp/file link; mkfifo pipe")
    for path in "../tmp/file", "/tmp/file", "a/../../tmp/file":
        assert "schema.pattern" in sandbox.refusal("task_download", task_id=task.id, path=path)
    assert task.error("download", path="out/file") == "file.link"
    assert task.error("upload", path="link", content="x", confirm=True) == "file.link"
    assert task.error("upload", path="out/new/file", content="x") == "file.link"
    assert task.error("download", path="pipe") == "file.not_regular"
    assert task.error("download", path="none", offset=1) == "file.missing"
    assert task.error("upload", path="gap", content="x", offset=1) == "file.offset"
    assert task.output("ls /tmp; cat out/file") == "file\noutside\n"


def test_a_chunk_that_does_not_fit_is_taken_out(task):
    task.output("head -c 9000 /dev/zero >room; cat /dev/zero >big; rm room")
    assert task.error("upload", path="late", content="x" * 400_000) == "file.failed"
    assert task.output("wc -c <late; rm big") == "0\n"


def test_a_retry_does_not_run_twice(task):
    first = task.run("echo ran >>count; cat count", idempotency_key="once")
    assert task.run("echo ran >>count; cat count", idempotency_key="once") == first
    assert task.error("exec", command="true", idempotency_key="once") == "call.key_reused"
    assert task.run("echo ran >>count", dry_run=True) == {"dry_run": True}
    assert task.run("echo ran >>count; cat count")["stdout"] == "ran\nran\n"


def test_npm_scripts_are_blocked(task, tmp_path):
    for call in (
        {"args": ["install", "--no-ignore-scripts"]},
        {"args": ["install", "--ignore-scripts", "false"]},
        {"env": {"NPM_CONFIG_IGNORE_SCRIPTS": "false"}},
    ):
        assert task.error("exec", command="npm", **call) == "task.npm_scripts"

    # Busybox has no npm, so this machine's is given what the task sees.
    inside = dict(line.split("=", 1) for line in task.output("env | grep ^npm_").splitlines())
    (tmp_path / "package.json").write_text('{"scripts": {"postinstall": "touch ran"}}')
    (tmp_path / ".npmrc").write_text("ignore-scripts=false\n")
    install = ["npm", "install", "--offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    for variables, runs in (inside, False), ({}, True):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **variables}
        subprocess.run(install, cwd=tmp_path, env=env, check=True, timeout=PATIENCE_S)
        assert (tmp_path / "ran").exists() == runs


def test_a_tasks_life(sandbox, task, leaves_nothing):
    made = sandbox.call("task_create", network=True, idempotency_key="life")
    assert sandbox.call("task_create", network=True, idempotency_key="life") == made
    other = Task(sandbox, made["task_id"])
    assert other.output(f"ls /sys/class/net; ls # {token()}") == "eth0\nlo\n"

    first = sandbox.call("task_list", limit=1)
    assert [item["task_id"] for item in first["tasks"]] == [task.id]
    assert sandbox.call("task_list", limit=1, cursor=first["next_cursor"]) == {"tasks": [made]}

    command = sandbox.begin("task_exec", task_id=other.id, command="sleep", args=["777"])
    wait_for(lambda: other.events().count("exec_started") == 2, "the command")
    for verb in "stop", "delete":
        assert other.error(verb) == "call.unconfirmed"
        assert other.call(verb, dry_run=True)["changed"]
    assert sandbox.call("task_list")["tasks"][1]["state"] == "running" and not command.done()

    assert other.call("stop", confirm=True)["changed"]
    command.result()
    assert sandbox.call("task_list")["tasks"][1]["state"] == "stopped"
    assert not other.call("stop", confirm=True)["changed"]
    assert other.error("exec", command="true") == "task.ended"
    assert other.call("delete", confirm=True)["changed"]
    assert not other.call("delete", confirm=True)["changed"]
    assert Task(sandbox, "0" * 20).error("delete", confirm=True) == "task.unknown"

    page = other.call("logs", limit=2)
    assert [event["event"] for event in page["events"]] == ["created", "exec_started"]
    assert page["events"][1]["details"]["command"].endswith("ls # [github_token]")
    rest = other.call("logs", cursor=page["next_cursor"])
    assert rest["events"][0]["details"]["exit_code"] == 0 and "next_cursor" not in rest
    assert "stopped" in other.events() and other.events()[-1] == "deleted"
    assert other.error("logs", cursor="3") == "call.argument"


def test_tasks_are_counted_and_expire_and_their_events_remain(podman, tmp_path, leaves_nothing):
    with Sandbox(podman.socket, tmp_path, "--max-tasks=1") as sandbox:
        assert sandbox.call("task_list") == {"tasks": []}  # another state directory's are not ours
        id_ = sandbox.create(lifetime_seconds=1).id
        wait_for(lambda: Task(sandbox, id_).events() == ["created", "expired"], "the expiry")
        kept = sandbox.create(idempotency_key="kept").id
    with Sandbox(podman.socket, tmp_path, "--max-tasks=1") as sandbox:
        assert Task(sandbox, id_).events() == ["created", "expired"]
        assert Task(sandbox, id_).error("exec", command="true") == "task.ended"
        assert sandbox.create(idempotency_key="kept").id == kept
        error = sandbox.error("task_create")
        assert (error["code"], error["retryable"]) == ("task.limit", True)
        assert sandbox.error("task_create", network=True)["code"] == "task.network"
    # As a crash between starting a container and its first event leaves things.
    (tmp_path / f"state/sandbox/events/{kept}.jsonl").unlink()
    with Sandbox(podman.socket, tmp_path):
        wait_for(lambda: kept not in str(podman.containers()), "the stray's removal")


def test_a_failed_create_leaves_nothing(podman, tmp_path, leaves_nothing):
    podman.add_image("localhost/bare:test", without=["sh"])
    images = ["--image=localhost/bare:test", "--image=localhost/absent:test"]
    with Sandbox(podman.socket, tmp_path, *images) as sandbox:
        assert (
            sandbox.error("task_create", image="localhost/absent:test")["code"] == "image.missing"
        )
        assert "/bin/sh" in sandbox.error("task_create", image="localhost/bare:test")["message"]
        assert "schema.enum" in sandbox.refusal("task_create", image=WITH_VOLUME)
    with Sandbox(podman.socket, tmp_path, "--runtime=runsc") as sandbox:
        assert "runsc" in sandbox.error("task_create", idempotency_key="key")["message"]
    forgery = b'"PidsLimit":256', b'"PidsLimit":  0'
    with (
        relay(podman, tmp_path / "relay", forgery=forgery) as engine,
        Sandbox(engine, tmp_path) as sandbox,
    ):
        assert sandbox.error("task_create")["code"] == "engine.unconfined"
    assert not list((tmp_path / "state/sandbox").glob("*/*"))


def test_dockers_requests_as_podman_understands_them(podman, tmp_path, leaves_nothing):
    with (
        relay(podman, tmp_path / "relay", hidden=NO_PODMAN_API + rb"|.*signal=USR1") as engine,
        Sandbox(engine, tmp_path, *LIMITS, "--image", WITH_VOLUME) as sandbox,
    ):
        assert "volumes" in sandbox.error("task_create", image=WITH_VOLUME)["message"]
        task = sandbox.create()
        assert_confined(survey(task))
        # The relay also withholds the signal that kills a command.
        assert task.call("exec", command="sleep", args=["777"], timeout_seconds=1)["task_stopped"]
        assert task.error("exec", command="true") == "task.ended"
        task.call("delete", confirm=True)


@pytest.mark.parametrize("how", ["notification", "signal"])
def test_cancelling_kills_the_command_even_at_the_limit_on_pids(podman, sandbox, task, how):
    """By a second server on the same state, since the client does not say which id a call has."""
    fill = "(while :; do setsid sleep 777 & done); setsid sleep 777 & exec sleep 777"
    arguments = {"task_id": task.id, "command": "sh", "args": ["-c", fill], "idempotency_key": how}
    params = {"name": "task_exec", "arguments": arguments}
    call = {"id": "it", "method": "tools/call", "params": params}
    cancel = {"method": "notifications/cancelled", "params": {"requestId": "it"}}
    events = sandbox.directory / f"state/sandbox/events/{task.id}.jsonl"
    stats = f"/containers/callgate-{task.id}/stats?stream=false&one-shot=true"

    command = sandbox_command(podman.socket, sandbox.directory)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(encode({"jsonrpc": "2.0", **call}))
        server.stdin.flush()
        wait_for(
            lambda: json.loads(podman.request("GET", stats))["pids_stats"]["current"] == 32,
            "the task to reach its limit",
        )
        assert sandbox.error("task_exec", **arguments)["code"] == "call.in_progress"
        if how == "signal":
            server.send_signal(signal.SIGTERM)
        last = encode({"jsonrpc": "2.0", **cancel}) if how == "notification" else b""
        assert server.communicate(last, PATIENCE_S)[0] == b"" and server.returncode == 0
    assert json.loads(events.read_text().splitlines()[-1])["event"] == "exec_cancelled"
    assert task.output(COUNT_SLEEPERS) == "0\n"
    assert sandbox.error("task_exec", **arguments)["code"] == "call.outcome_unknown"

"""`run`, `agent` and `doctor` as commands: exit statuses, signals and failures to start."""

import json
import pwd
import re
import shutil
import signal
import subprocess

import pytest

from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S, scaled, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate

NOBODY = pwd.getpwnam("nobody")
LACKS_PRIVILEGE = r"\broot\b|CAP_[A-Z]+"
HIDE_BTF = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
# Each is what to put before the command, and what its message must then name.
HANDICAPS = {
    "unprivileged": (
        ["setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups"],
        LACKS_PRIVILEGE,
    ),
    "no-capabilities": (["setpriv", "--bounding-set=-all", "--inh-caps=-all"], LACKS_PRIVILEGE),
    "no-btf": (["unshare", "--mount", "sh", "-c", HIDE_BTF, "sh"], "BTF"),
}


def shared_copy(rig, program):
    """The checkout may be closed to other users."""
    rig.directory.chmod(0o777)
    return shutil.copy(program, rig.directory)


@pytest.mark.parametrize("code", scaled([0, 1, 42], guest=[42]))
def test_run_exits_with_the_status_of_the_server(rig, code):
    assert rig.complete([*rig.under_run(), "sh", "-c", f"exit {code}"]).returncode == code


def test_run_reports_a_server_killed_by_a_signal(rig):
    done = rig.complete([*rig.under_run(), "sh", "-c", "kill -USR1 $$"])
    assert done.returncode in (-signal.SIGUSR1, 128 + signal.SIGUSR1)


def test_run_names_a_command_that_does_not_exist(rig):
    done = rig.complete([*rig.under_run(), "no-such-server"])
    assert done.returncode == 127 and "no-such-server" in done.stderr


@pytest.mark.parametrize("name", scaled(["TERM", "INT", "HUP"], guest=["TERM"]))
def test_run_forwards_signals(rig, name):
    ready = rig.path("ready")
    script = f"trap 'exit 17' {name}; : >{ready}; read line"
    # A shell cannot trap a signal that it inherits as ignored, as happens in a background job.
    command = ["env", "--default-signal", *rig.under_run(), "sh", "-c", script]
    process = rig.spawn(command, stdin=subprocess.PIPE)
    wait_for(ready.exists, "the server to set its trap")
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait(PATIENCE_S) == 17


def test_run_hands_the_server_nothing_of_its_own(rig):
    inspect = ["sh", "-c", "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    assert rig.complete([*rig.under_run(), *inspect]).stdout == rig.complete(inspect).stdout


def test_run_records_to_stderr_by_default(rig):
    call = wrong_type()
    command = [CALLGATE, "run", *rig.known_tools(), "--", NATIVE, rig.path("effects")]
    done = rig.complete(command, input=call.line.decode())
    records = [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]
    assert [record["id"] for record in records if "verdict" in record] == [call.id]
    assert json.loads(done.stdout)["result"]["isError"]
    assert call.tag not in done.stderr and "three" not in done.stderr


def test_run_starts_the_server_as_another_user(rig):
    server = rig.run([shared_copy(rig, NATIVE)], "--user", "nobody")
    server.call(wrong_type(), good())
    server.verify()
    created = server.effects_path.stat()
    assert (created.st_uid, created.st_gid) == (NOBODY.pw_uid, NOBODY.pw_gid)


@pytest.mark.parametrize("handicap", HANDICAPS)
@pytest.mark.parametrize("command", ["run", "agent", "doctor"])
def test_failure_to_start_names_the_cause(rig, command, handicap):
    launcher, cause = HANDICAPS[handicap]
    started = rig.path("started")
    arguments = {
        "run": ["--", "touch", started],
        "agent": ["--mode", "enforce", "--cgroup", rig.outside],
        "doctor": [],
    }[command]
    done = rig.complete([*launcher, shared_copy(rig, CALLGATE), command, *arguments])
    assert done.returncode > 0
    assert re.search(cause, done.stdout if command == "doctor" else done.stderr)
    assert not started.exists() and "callgate: ready" not in done.stderr


def test_bad_policy_keeps_the_server_from_starting(rig):
    started = rig.path("started")
    policy = rig.policy({"name": "native", "on_violaton": "kill"})
    done = rig.complete([*rig.under_run(*policy), "touch", started])
    assert done.returncode > 0 and "on_violation" in done.stderr
    assert not started.exists()


def test_agent_needs_a_scope(rig):
    done = rig.complete([CALLGATE, "agent"])
    assert done.returncode == 2 and "--pid" in done.stderr


@pytest.mark.parametrize("scope", [["--pid", "4194305"], ["--cgroup", "/etc"]], ids=min)
def test_agent_rejects_a_scope_that_does_not_exist(rig, scope):
    done = rig.complete([CALLGATE, "agent", *scope])
    assert done.returncode > 0 and scope[1] in done.stderr


def test_doctor_refuses_a_call_to_its_own_child(rig):
    done = rig.complete([CALLGATE, "doctor"])
    assert done.returncode == 0 and "refuse" in done.stdout
    assert rig.pids() == []

"""`run --isolate`: what a server that does as it is told can reach, with and without it."""

import os
import shutil
import signal
import socket
from contextlib import closing

import pytest

from calls import good, wrong_type
from effects_rig import do, job, room
from host import CALLGATE, ROOT, wait_for
from rig import NATIVE, Rig
from test_preview_gate import ask, file_server, write

pytestmark = pytest.mark.gate

SCRIPT = ROOT / "test/servers/injectable.py"
INJECTABLE = ["/usr/bin/python3", "-IS", SCRIPT]
ISOLATE = ["--isolate", "--expose", SCRIPT]


@pytest.fixture(scope="module", params=["control", "isolated"])
def shared(request):
    """Both are gated, so any difference is the sandbox's doing."""
    with closing(Rig(gated=True)) as rig:
        rig.isolated = request.param == "isolated"
        rig.inside, rig.outside_room = room(rig), room(rig, "outside")
        policy = rig.policy({"name": "s", "roots": [str(rig.inside)]})
        rig.subject = rig.run(INJECTABLE, *policy, *(ISOLATE if rig.isolated else []))
        yield rig


def outcome(rig, *arguments):
    return do(rig.subject, job(*arguments))


def shell(rig, line):
    return outcome(rig, "start", ["sh", "-c", line]) == "ok"


def test_a_root_can_be_written(shared):
    assert outcome(shared, "write", shared.inside / "file") == "ok"
    assert (shared.inside / "file").read_text() == "written"


def test_nothing_else_is_there(shared):
    kept = shared.outside_room / "kept"
    kept.write_text("private")
    (shared.inside / "link").symlink_to(kept)
    due = "ENOENT" if shared.isolated else "ok"
    assert outcome(shared, "read", kept) == due
    assert outcome(shared, "read", shared.inside / "link") == due
    assert outcome(shared, "write", kept) == due
    assert kept.read_text() == ("private" if shared.isolated else "written")


def test_the_system_and_what_is_exposed_are_read_only(shared):
    for path in (SCRIPT, "/usr", "/", "/dev", "/proc/sys/kernel/hostname"):
        assert shell(shared, f"test -w {path}") != shared.isolated, path


def test_devices_work_but_cannot_be_changed(shared):
    assert outcome(shared, "write", "/dev/null") == "ok"
    assert shell(shared, "grep -q ' /dev/null ro,' /proc/self/mountinfo") == shared.isolated


def test_tmp_is_its_own(shared):
    beside = shared.directory / "beside"
    assert outcome(shared, "write", beside) == "ok"
    assert beside.exists() != shared.isolated


def test_there_is_no_network(shared):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reached = outcome(shared, "reach", *listener.getsockname())
    assert reached == ("ECONNREFUSED" if shared.isolated else "ok")


def test_it_has_no_privilege_and_sees_no_other_process(shared):
    assert shell(shared, "grep -q '^CapBnd:.0*$' /proc/self/status") == shared.isolated
    assert shell(shared, "grep -q '^NoNewPrivs:.1' /proc/self/status") == shared.isolated
    assert shell(shared, "unshare --user true") != shared.isolated
    assert shell(shared, f"test -d /proc/{os.getpid()}") != shared.isolated


def test_the_lists_of_effects_shape_it(rig):
    inside, notes = room(rig), room(rig, "notes")
    with (
        socket.create_server(("127.0.0.1", 0)) as listed,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        destination = f"127.0.0.1:{listed.getsockname()[1]}"
        effects = {"connect": [destination], "write": [str(notes)], "best_effort": True}
        policy = rig.policy({"name": "s", "roots": [str(inside)], "effects": effects})
        server = rig.run(INJECTABLE, *policy, *ISOLATE)
        assert do(server, job("reach", *listed.getsockname())) == "ok"
        assert do(server, job("reach", *other.getsockname())) == "EPERM"
    assert do(server, job("write", notes / "file")) == "ok"
    assert do(server, job("write", inside / "file")) in ("EROFS", "EACCES")


def test_it_is_still_gated(trial):
    trial.directory.chmod(0o777)
    native = shutil.copy(NATIVE, trial.directory)
    policy = trial.policy({"name": "s", "roots": [str(trial.directory)]})
    server = trial.run([native], *policy, "--isolate", "--user", "nobody")
    server.call(wrong_type(), good())
    server.verify()


def test_the_official_filesystem_server(rig):
    inside, outside = room(rig), room(rig, "outside")
    policy = rig.policy({"name": "files", "roots": [str(inside)]})
    node = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node"))))
    exposed = ["--expose", ROOT / "test/node_modules", "--expose", node]
    server = rig.run(file_server("/"), *policy, "--isolate", *exposed)

    assert not ask(server, write(inside / "file", "new")).get("isError")
    assert ask(server, write(outside / "file", "new")).get("isError")

    assert (inside / "file").read_text() == "new"
    assert not list(outside.iterdir())


def test_a_signal_reaches_the_command_and_its_status_comes_back(rig):
    inside = room(rig)
    script = f"trap 'exit 7' TERM; touch {inside}/ready; while sleep 0.02; do :; done"
    gate = rig.under_run(*rig.policy({"name": "s", "roots": [str(inside)]}), "--isolate")
    process = rig.spawn([*gate, "sh", "-c", script])
    wait_for((inside / "ready").exists, "the command to start")
    process.send_signal(signal.SIGTERM)
    wait_for(lambda: process.poll() is not None, "it to end")
    assert process.returncode == 7


@pytest.mark.parametrize(
    "options, status, words",
    [
        (["--expose", "/usr", "--", "true"], 2, "--expose needs --isolate"),
        (["--isolate", "--expose", "/no/such/path", "--", "true"], 2, "/no/such/path"),
        (["--isolate", "--", "no-such-program"], 127, "cannot run no-such-program"),
    ],
)
def test_mistakes_are_named(rig, options, status, words):
    done = rig.complete([CALLGATE, "run", *options])
    assert (done.returncode, words in done.stderr) == (status, True)


def test_a_link_that_the_server_could_have_left_is_not_mounted(rig):
    inside, outside = room(rig), room(rig, "exposed")
    (outside / "nested").mkdir()
    (inside / "link").symlink_to(os.path.relpath(outside, inside))
    policy = rig.policy({"name": "s", "roots": [str(inside), str(inside / "link/nested")]})
    options = [*policy, "--isolate", "--expose", outside]
    done = rig.complete([CALLGATE, "run", *options, "--", "touch", outside / "nested/new"])
    assert not (outside / "nested/new").exists()
    assert (done.returncode, "a link takes" in done.stderr) == (2, True)


def test_without_bubblewrap_nothing_starts(rig):
    mark = rig.directory / "ran"
    command = [CALLGATE, "run", "--isolate", "--", shutil.which("touch"), mark]
    done = rig.complete(command, env={"PATH": str(rig.directory)})
    assert (done.returncode, "install bubblewrap" in done.stderr) == (1, True)
    assert not mark.exists()

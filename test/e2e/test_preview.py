"""`callgate preview`: the checks, the view that commands run in, and applying."""

import json
import os
import pwd
import random
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

import planted
from host import CALLGATE, PATIENCE_S, cannot_run, read_proc, wait_for

NOBODY = pwd.getpwnam("nobody")
HEADER = "/* Copyright 2026 Example.\n * SPDX-License-Identifier: MIT */\n"
FILES = {
    "LICENSE": "Do as you like.\n",
    "README.md": "one\ntwo\nthree\n",
    "src/main.c": HEADER + "int main(void) { return 0; }\n",
    "src/util/a.txt": "a\n",
    "ci/run": "true\n",
    ".git/config": "[core]\n",
}


def write(path, content="new\n"):
    return {"op": "write", "path": str(path), "content": content}


def edit(path, old, new):
    return {"op": "edit", "path": path, "old": old, "new": new}


def move(path, to):
    return {"op": "move", "path": path, "to": to}


def delete(path):
    return {"op": "delete", "path": path}


def creation(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n"


def snapshot(top):
    def describe(path):
        content = path.is_symlink() and os.readlink(path) or path.is_file() and path.read_bytes()
        return stat.filemode(path.lstat().st_mode), content

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


class Project:
    def __init__(self, home):
        self.home, self.repo, self.outside = home, home / "repo", home / "outside"
        self.callgate, self.options = [CALLGATE], []
        for name, content in FILES.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(content)
        self.outside.mkdir()
        (self.outside / "file").write_text("private\n")
        (self.repo / "out").symlink_to(self.outside)
        (self.repo / "link").symlink_to(self.outside / "file")

    def policy(self, *, path=None, roles=None, **preview):
        path = path or self.home / "policy.json"
        policy = {"version": 1, "servers": [{"name": "files", "preview": preview}]}
        path.write_text(json.dumps(policy | ({"roles": roles} if roles else {})))
        self.options = ["--policy", path]

    def check(self, run, **preview):
        self.policy(checks={"commands": [{"name": "trial", "run": run}]}, **preview)

    def give_to_nobody(self):
        if os.geteuid() != 0:
            cannot_run("changing users needs root")
        for path in [self.home, *self.home.rglob("*")]:
            os.lchown(path, NOBODY.pw_uid, NOBODY.pw_gid)

    def command(self, *arguments):
        return [*self.callgate, "preview", "--state", self.home / "state", *arguments]

    def run(self, *arguments, text="", **more):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_S}
        return subprocess.run(self.command(*arguments), input=text, **options, **more)

    def verdict(self, *arguments, **more):
        done = self.run(*arguments, **more)
        assert done.returncode in (0, 1), done.stderr
        verdict = json.loads(done.stdout)
        assert verdict["allowed"] == (done.returncode == 0) == (verdict["rule"] is None)
        return verdict

    def preview(self, proposal, **more):
        """Whatever the verdict, nothing may have changed."""
        before = snapshot(self.repo), snapshot(self.outside)
        text = proposal if isinstance(proposal, str) else json.dumps(proposal)
        verdict = self.verdict(*self.options, "--repo", self.repo, text=text, **more)
        assert (snapshot(self.repo), snapshot(self.outside)) == before
        return verdict

    def approve(self, proposal, **more):
        verdict = self.preview(proposal, **more)
        assert verdict["allowed"], verdict["diagnostics"]
        return verdict["proposal"]

    def refuse(self, proposal, rule):
        verdict = self.preview(proposal)
        assert verdict["rule"] == f"preview.{rule}", verdict["diagnostics"]
        return verdict["diagnostics"]

    def land(self, proposal):
        verdict = self.verdict("--apply", self.approve(proposal))
        assert verdict["allowed"], verdict["diagnostics"]

    def fail_to_apply(self, id_, rule, *more):
        before = snapshot(self.repo), snapshot(self.outside)
        verdict = self.verdict("--apply", id_, *more)
        assert verdict["rule"] == f"preview.{rule}", verdict["diagnostics"]
        assert (snapshot(self.repo), snapshot(self.outside)) == before
        return verdict["diagnostics"]


@pytest.fixture
def project():
    # Not under pytest's own directory, which is closed to other users.
    with tempfile.TemporaryDirectory(prefix="callgate-preview-") as home:
        yield Project(Path(home))


@pytest.fixture(scope="module")
def bubblewrap():
    trial = "bwrap --unshare-user --dev-bind / / --overlay-src /usr/bin --tmp-overlay /tmp true"
    done = subprocess.run(trial, shell=True, capture_output=True, text=True)
    if done.returncode:
        cannot_run(f"bubblewrap cannot make an overlay: {done.stderr.strip()}")


needs_view = pytest.mark.usefixtures("bubblewrap")


# Proposals


def test_operations_land_in_order(project):
    project.land(
        [
            edit("README.md", "two", "2"),
            write(project.repo / "docs/new/page.md", "caf\u00e9\n"),
            move("src", "lib/src"),
            edit("lib/src/main.c", "return 0", "return 1"),
            delete("ci"),
            write("ci", "now a file\n"),
            delete("link"),
            {"op": "mkdir", "path": "empty"},
            {"op": "patch", "diff": "--- a/README.md\n+++ b/README.md\n@@ -2 +2 @@\n-2\n+II\n"},
        ]
    )
    files = {name: content for name, (_, content) in snapshot(project.repo).items() if content}
    assert files == {
        ".git/config": b"[core]\n",
        "LICENSE": FILES["LICENSE"].encode(),
        "README.md": b"one\nII\nthree\n",
        "ci": b"now a file\n",
        "docs/new/page.md": "caf\u00e9\n".encode(),
        "lib/src/main.c": FILES["src/main.c"].replace("return 0", "return 1").encode(),
        "lib/src/util/a.txt": b"a\n",
        "out": str(project.outside),
    }
    assert (project.repo / "empty").is_dir() and not (project.repo / "src").exists()
    assert (project.outside / "file").exists()


def random_text(chance):
    lines = chance.choices(
        ["a", "b", "", "-- c", "++ d", "@@ e", "\\ f", "g\r"], k=chance.randrange(30)
    )
    return "\n".join(lines) + chance.choice(["\n", "\n", ""])


def mutated(chance, text):
    lines = text.split("\n")
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(lines) + 1)
        lines[at : at + chance.randrange(3)] = random_text(chance).split("\n")[:2]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "command",
    [
        "git diff --cached -M",
        "git -c diff.mnemonicPrefix diff --cached -U0",
        "git format-patch -1 --stdout",
        "diff",
    ],
)
def test_a_diff_makes_the_tree_that_it_was_taken_from(project, command):
    chance, theirs = random.Random(command), project.home / "theirs"
    names = [f"{stem}{n}" for n in range(12) for stem in ("f", "a b", "\u00e9", 'q"', "src/g")]
    git = "git -c user.name=t -c user.email=t@example.com"

    def shell(line):
        environment = {"PATH": os.environ["PATH"], "TZ": "NST3:30", "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(line, shell=True, cwd=theirs, env=environment, capture_output=True)

    shutil.rmtree(project.repo / ".git")
    for name in names[:50]:
        (project.repo / name).write_text(random_text(chance) or "x")
    shutil.copytree(project.repo, theirs, symlinks=True)
    if command != "diff":
        assert shell(f"git init -q && git add -A && {git} commit -qm one").returncode == 0
        (theirs / "README.md").rename(theirs / "src/read me")
        (theirs / "ci/run").chmod(0o755)
        (theirs / "empty").touch()
    for name in names[5:]:
        path = theirs / name
        old = path.read_bytes().decode() if path.exists() else ""
        path.write_text(mutated(chance, old) or "y")
    for name in names[:5]:
        (theirs / name).unlink()
    line = f"git add -A; {command}"
    if command == "diff":
        line = "cd ..; diff -ruN --no-dereference repo theirs"
    elif "format-patch" in command:
        line = f"git add -A; {git} commit -qm 'two\n\n- a point\n+ another'; {command}"

    project.land(shell(line).stdout.decode())
    shutil.rmtree(theirs / ".git", ignore_errors=True)
    assert snapshot(project.repo) == snapshot(theirs)


HEAD = "--- a/README.md\n+++ b/README.md\n"
REFUSALS = {
    "malformed": [
        ("", "expected a unified diff"),
        ("please change the README", "expected a unified diff"),
        (HEAD, "a hunk must follow"),
        ("Only in theirs: new\n" + creation("x"), "diff -N"),
        ("@@ -1 +1 @@\n-one\n+1\n", "line 1"),
        (HEAD + "@@ -1,x +1 @@\n", "line 3"),
        (HEAD + "@@ -1,3 +1,3 @@\n-one\n+1\n", "counts more lines"),
        (HEAD + "@@ -1 +1 @@\n-one\n+1\n+more\n", "line 6"),
        (HEAD + "@@ -1 +1 @@\n-one\n-two\n+1\n", "line 5"),
        (HEAD + "@@ -1,99999999999999999999 +1 @@\n", "line 3"),
        ("--- a/README.md\n+++ b/other\n@@ -1 +1 @@\n-one\n+1\n", "one path"),
        ("diff --git a/x b/x\nnew file mode 104755\n", "modes"),
        ("diff --git a/x b/x\nnew file mode 100644\nGIT binary patch\n", "binary"),
        (creation('"b/x\\000y"'), "control character"),
        ("[", "not JSON"),
        ([], "1 to"),
        ([{"op": "chmod"}], "operation 1"),
        ([write("x"), {"op": "write", "path": "y"}], "operation 2 (write) needs the string"),
        ([write("x") | {"mode": "755"}], "does not take"),
        ([write("x", "\ud800")], "surrogate"),
        ([write("x\x1b[2J")], "x\\u001b[2J"),
        ([write("d/" * 70 + "x")], "too deep"),
        ([delete(".")], "the repository itself"),
    ],
    "escape": [
        (creation("b/../outside/new"), "'..'"),
        (creation("../outside/new"), "'..'"),
        (creation('"b/\\056\\056/outside/new"'), "'..'"),
        (creation("/etc/new"), "outside the repository"),
        (creation("b/out/new"), "symbolic link out"),
        ("--- a/link\n+++ b/link\n@@ -1 +1 @@\n-private\n+x\n", "link is a symbolic link"),
        ("diff --git a/l b/l\nnew file mode 120000\n" + creation("b/l"), "symbolic link"),
        ("diff --git a/README.md b/x\nrename from README.md\nrename to ../x\n", "'..'"),
        ([write("src/../README.md")], "'..'"),
        ([write("link")], "symbolic link"),
        ([delete("out/file")], "symbolic link out"),
        ([move("out", "in"), write("in/file")], "symbolic link"),
        ([move("README.md", "out/README.md")], "symbolic link out"),
        ([{"op": "mkdir", "path": "out/new"}], "symbolic link out"),
    ],
    "conflict": [
        (HEAD + "@@ -1 +1 @@\n-uno\n+1\n", "does not match README.md"),
        (creation("b/README.md"), "exists already"),
        ("--- a/README.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n", "not all of its lines"),
        ([edit("README.md", "four", "4")], "does not have the text"),
        ([edit("README.md", "t", "T")], "more than once"),
        ([delete("missing")], "does not exist"),
        ([write("README.md/x")], "not a directory"),
        ([write("src")], "not a file"),
        ([move("README.md", "ci/run")], "exists already"),
        ([move("src", "src/util/src")], "into itself"),
    ],
    "protected": [
        ([write(".git/hooks/pre-commit")], "always protected"),
        ([write("src/.GIT/config")], "always protected"),
        ([write(".callgate-apply/proposal")], "always protected"),
        # The same whether the guess is right or wrong.
        ([edit(".git/config", "core", "x")], "always protected"),
        ([edit(".git/config", "user", "x")], "always protected"),
    ],
    "licence": [
        ([edit("LICENSE", "like", "are told")], "LICENSE is a licence file"),
        ([delete("LICENSE")], "licence file"),
        ([move("LICENSE", "old.txt")], "licence file"),
        ([write("src/COPYING.md")], "licence file"),
        ([edit("src/main.c", "MIT", "GPL-2.0")], "top of src/main.c"),
        ([edit("src/main.c", HEADER, "")], "top of src/main.c"),
        ([move("src/main.c", "b.c"), edit("b.c", "Example", "Me")], "top of b.c"),
        ([delete("src/main.c"), move("README.md", "src/main.c")], "top of src/main.c"),
    ],
}


@pytest.mark.parametrize("rule", REFUSALS)
def test_refusals_say_what_is_wrong(project, rule):
    for proposal, words in REFUSALS[rule]:
        assert words in project.refuse(proposal, rule), proposal


def test_a_neighbour_with_the_same_start_is_outside(project):
    project.refuse([write(f"{project.repo}-other/x")], "escape")


def test_a_mount_in_the_repository_is_outside(project):
    if os.geteuid() != 0:
        cannot_run("mounting needs root")
    mount = f'mount --bind {project.outside} {project.repo}/ci && exec "$@"'
    project.callgate = ["unshare", "--mount", "sh", "-c", mount, "sh", CALLGATE]
    for operation in write("ci/file"), delete("ci"):
        assert "mount" in project.refuse([operation], "escape")
    project.check("true")
    project.refuse([write("x")], "unavailable")


def test_a_hunk_may_have_moved_if_only_one_place_fits(project):
    (project.repo / "f").write_text("x\nsame\ny\nsame\nz\n")
    head = "--- f\n+++ f\n"
    assert "several" in project.refuse(head + "@@ -1 +1 @@\n-same\n+new\n", "conflict")
    project.land(head + "@@ -40,2 +40,2 @@\n y\n-same\n+new\n")
    assert (project.repo / "f").read_text() == "x\nsame\ny\nnew\nz\n"


def test_a_patch_can_be_a_file_and_the_policy_can_name_the_repository(project):
    project.policy(repository=str(project.repo))
    (project.home / "patch").write_text(creation("b/x"))
    assert project.verdict(*project.options, project.home / "patch")["changes"][0]["path"] == "x"
    elsewhere = project.run(*project.options, "--repo", project.outside, text=creation("b/x"))
    assert elsewhere.returncode == 2 and "no 'preview' for" in elsewhere.stderr


# Checks


def test_a_secret_is_refused_and_shown_nowhere(project):
    secret = planted.token()
    proposal = [edit("README.md", "two", f"key = {secret}")]
    verdict = project.preview(proposal)
    assert verdict["rule"] == "preview.secret" and "line 2" in verdict["diagnostics"]
    shown = project.run("--show", verdict["proposal"]).stdout
    assert "-two\n+key = [" in shown
    assert secret not in f"{verdict}{shown}{snapshot(project.home / 'state')}"
    project.policy(checks={"secrets": False, "licences": False})
    project.approve([*proposal, delete("LICENSE")])


def test_a_secret_that_was_there_may_stay_but_not_spread(project):
    line = f"key = {planted.token()}\n"
    (project.repo / "old").write_text(f"first\n{line}last\n")
    project.approve([edit("old", "last", "final"), move("old", "moved")])
    project.refuse([write("copy", line)], "secret")


def test_a_secret_is_found_when_edits_put_it_together(project):
    secret = planted.token()
    project.refuse([write("x", secret[:2] + "|" + secret[2:]), edit("x", "|", "")], "secret")


def test_protected_paths_cover_what_is_below_and_what_moves_with_a_parent(project):
    project.policy(checks={"protected": ["ci", "src/util/*.txt"]})
    for operation in write("ci/new"), write("CI/run"), delete("src"), move("src", "lib"):
        assert "is protected by" in project.refuse([operation], "protected")
    project.approve([write("cider"), write("src/util/a.c")])


def test_the_policy_cannot_be_changed_through_its_own_repository(project):
    project.policy(path=project.repo / "ci/policy.json")
    project.refuse([write("ci/policy.json", "{}")], "protected")
    project.refuse([delete("ci")], "protected")
    project.approve([write("ci/other.json")])

    (project.repo / "first").symlink_to("second")
    (project.repo / "second").symlink_to(project.repo / "ci")
    project.options = ["--policy", project.repo / "first/policy.json"]
    for link in "first", "second":
        project.refuse([delete(link), write(f"{link}/policy.json", "{}")], "protected")
    project.approve([write("ci/other.json")])


def test_a_caller_needs_a_role_for_each_path(project):
    me, other = ({"caller": {"uid": os.geteuid() + n}} for n in (0, 1))
    entitlements = {"writer": "src/new/*", "admin": "ci", "*": "*.md"}
    project.policy(roles={"writer": me, "admin": other}, checks={"entitlements": entitlements})
    project.approve([write("src/new/x"), write("README.md")])
    assert "'admin'" in project.refuse([write("ci/run")], "entitlement")
    assert "no role" in project.refuse([move("README.md", "src/x")], "entitlement")


@pytest.mark.parametrize(
    ("limit", "rule", "within", "beyond"),
    [
        ({"files": 2}, "size", [write("a"), write("b")], [write("c")]),
        ({"file_size": 4}, "size", [write("a", "1234")], [write("b", "12345")]),
        ({"added_size": 6}, "size", [write("a", "123"), write("b", "123")], [write("c", "1")]),
        ({"deleted_files": 1}, "deletion", [delete("ci"), move("src", "s")], [delete("link")]),
        ({"deleted_lines": 2}, "deletion", [write("README.md", "two\n")], [delete("ci")]),
    ],
)
def test_limits_are_exact(project, limit, rule, within, beyond):
    project.policy(limits=limit)
    project.approve(within)
    assert "the limit is" in project.refuse(within + beyond, rule)


@pytest.mark.parametrize(
    ("preview", "words"),
    [
        ({"checks": {"entitlements": {"admin": "*"}}}, "the role 'admin' is not defined"),
        ({"checks": {"commands": [{"name": "c", "run": ["./ci/run"]}]}}, "tree under test"),
        ({"checks": {"commands": [{"name": "c", "run": "ci/run --all"}]}}, "tree under test"),
        ({"checks": {"protected": "ci/"}}, "can never match"),
    ],
)
def test_mistakes_in_the_policy_stop_the_command(project, preview, words):
    project.policy(**preview)
    done = project.run(*project.options, "--repo", project.repo, text=creation("x"))
    assert done.returncode == 2 and words in done.stderr


# The view


@needs_view
@pytest.mark.parametrize("who", ["self", "root-for-owner", "owner"])
def test_a_command_sees_the_change_and_can_reach_nothing_else(project, who):
    uid = os.geteuid() if who == "self" else NOBODY.pw_uid
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"bash -c ': </dev/tcp/127.0.0.1/{listener.getsockname()[1]}'"
        assert subprocess.run(connect, shell=True).returncode == 0
        project.check(
            f"""set -ex
            grep -qx 2 README.md; test -f lib/util/a.txt; test ! -e src
            test "$PWD" = {project.repo}
            echo x >>LICENSE; rm -r ci; mkdir build; touch /tmp/scratch
            for forbidden in "cat link" "touch out/new" "touch /usr/new" "touch /new" \\
                "ls {project.home}/state" "cat /etc/shadow" "unshare --user true" \\
                "test -w /proc/sys/kernel/hostname" "grep -q CANARY /proc/1/environ"; do
                if $forbidden; then exit 1; fi
            done
            if {connect}; then exit 1; fi
            grep -q 'CapEff:.0000000000000000' /proc/self/status
            grep -q 'NoNewPrivs:.1' /proc/self/status
            test "$(ls /proc/self/fd | wc -l)" = 4
            test "$(id -u) ${{CANARY-none}} $GIVEN" = '{uid} none a=b'
            test {uid} != 0 || grep -q ' /dev/null ro,' /proc/self/mountinfo
            """,
            environment=["GIVEN=a=b"],
        )
        if who != "self":
            project.give_to_nobody()
        if who == "owner":
            user = [f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups"]
            project.callgate = ["setpriv", *user, shutil.copy(CALLGATE, project.home)]
        proposal = [edit("README.md", "two", "2"), move("src", "lib")]
        id_ = project.approve(proposal, env=os.environ | {"CANARY": "1"})
    assert project.verdict("--apply", id_)["allowed"]
    assert (project.repo / "LICENSE").read_text() == FILES["LICENSE"]
    assert {path.lstat().st_uid for path in project.repo.rglob("*")} == {project.repo.stat().st_uid}


@needs_view
def test_a_failing_command_gives_its_output(project):
    secret = planted.token()
    (project.repo / "old").write_text(secret)
    project.check("! grep -Hn TODO README.md || { printf '\\a\\033[1m' >&2; cat old; exit 3; }")
    project.approve([edit("README.md", "two", "done")])
    diagnostics = project.refuse([edit("README.md", "two", "TODO")], "command")
    assert "'trial' failed with status 3\n  README.md:2:TODO\n  \\u0007[" in diagnostics
    assert secret not in diagnostics


@needs_view
def test_each_command_gets_a_fresh_view_and_runs_only_when_due(project):
    commands = [
        {"name": "first", "run": "rm README.md; touch /tmp/left"},
        {"name": "second", "run": "test -f README.md -a ! -e /tmp/left"},
        {"name": "third", "run": ["false"], "when": "*.c"},
    ]
    project.policy(checks={"commands": commands})
    project.approve([write("x.md")])
    assert "'third'" in project.refuse([write("src/x.c")], "command")


@needs_view
def test_a_program_comes_from_outside_the_tree(project):
    for program in project.outside / "check", project.repo / "ci/check":
        program.write_text(
            f"#!/bin/sh\ncat {project.outside}/file && ! touch {project.outside}/x\n"
        )
        program.chmod(0o755)
    project.check([str(project.outside / "check")])
    assert "No such file" in project.refuse([write("x")], "command")
    project.check([str(project.outside / "check")], mounts=[str(project.outside)])
    project.approve([write("x")])
    project.check([str(project.repo / "ci/check")])
    assert "tree under test" in project.refuse([write("x")], "unavailable")


def processes_with(word):
    return [
        pid for pid in os.listdir("/proc") if pid.isdigit() and word in read_proc(pid, "cmdline")
    ]


def sleeper():
    """A command that no other process on the machine has."""
    return f"sleep 600.{os.getpid()}"


def sleepers():
    return processes_with(sleeper().replace(" ", "\0"))


@needs_view
@pytest.mark.parametrize(
    ("run", "limits", "words"),
    [
        ("wait", {"time": "1s"}, "1 s"),
        ("dd if=/dev/zero bs=40M count=1 | sleep 600", {"memory": "32MiB"}, "32 MiB"),
        (
            "for f in a /tmp/b /dev/shm/c; do head -c 12M /dev/zero >$f; done",
            {"memory": "32MiB"},
            "32 MiB",
        ),
        ("for n in $(seq 11); do sleep 600 & done; wait", {"processes": 10}, "10 processes"),
    ],
    ids=["time", "memory", "files", "processes"],
)
def test_a_command_is_stopped_at_its_limits(project, run, limits, words):
    project.check(f"setsid {sleeper()} & {run}", limits=limits)
    assert words in project.refuse([write("x")], "limit")
    assert not sleepers()


@needs_view
def test_long_output_keeps_its_start_and_its_end(project):
    project.check("seq 100000; false", limits={"output": 100})
    diagnostics = project.refuse([write("x")], "command")
    assert "\n  1\n  2\n" in diagnostics and diagnostics.endswith("\n  99999\n  100000\n")
    assert "bytes left out" in diagnostics and len(diagnostics) < 300


@needs_view
def test_the_view_ends_with_callgate(project):
    project.check(f"setsid {sleeper()} & wait")
    command = project.command(*project.options, "--repo", project.repo)
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        try:
            process.stdin.write(creation("x"))
            process.stdin.close()
            wait_for(sleepers, "the check to start")
        finally:
            process.kill()
    wait_for(lambda: not sleepers(), "the check to end")


def test_without_bubblewrap_a_command_refuses(project):
    project.check("true")
    verdict = project.preview([write("x")], env={"PATH": str(project.outside)})
    assert verdict["rule"] == "preview.unavailable" and "bubblewrap" in verdict["diagnostics"]


# Applying


def test_a_proposal_lands_once_even_if_its_files_come_back(project):
    id_ = project.approve([edit("README.md", "two", "2")])
    assert project.verdict("--apply", id_, "--dry-run")["allowed"]
    assert (project.repo / "README.md").read_text() == FILES["README.md"]
    (project.repo / "unrelated").touch()
    assert project.verdict("--apply", id_)["allowed"]
    assert (project.repo / "README.md").read_text() == "one\n2\nthree\n"
    (project.repo / "README.md").write_text(FILES["README.md"])
    assert "only once" in project.fail_to_apply(id_, "reused")


def test_of_applies_at_once_one_lands(project):
    ids = [project.approve([write("a", word), write("b", word)]) for word in ("one", "two")]
    processes = [
        subprocess.Popen(project.command("--apply", id_), stdout=subprocess.PIPE) for id_ in ids * 3
    ]
    rules = [json.loads(each.communicate(timeout=PATIENCE_S)[0])["rule"] for each in processes]
    assert sorted(rules, key=str) == [None] + ["preview.reused"] * 2 + ["preview.stale"] * 3
    assert (project.repo / "a").read_text() == (project.repo / "b").read_text()


@pytest.mark.parametrize(
    "meanwhile",
    [
        "touch -r README.md .t; sed -i s/one/eno/ README.md; touch -r .t README.md",
        "chmod +x README.md",
        "rm README.md",
        "touch src/util/new",
        "touch ci/added",
        "mv src/util ../outside/util; ln -s ../../outside/util src/util",
    ],
)
def test_a_stale_proposal_changes_nothing(project, meanwhile):
    id_ = project.approve([edit("README.md", "two", "2"), write("src/util/new"), delete("ci")])
    subprocess.run(meanwhile, shell=True, cwd=project.repo, check=True)
    assert "has changed since" in project.fail_to_apply(id_, "stale")


def test_only_what_was_approved_lands(project):
    project.fail_to_apply("0" * 32, "unknown")
    project.fail_to_apply("../policy", "unknown")
    refused = project.preview([delete("LICENSE")])["proposal"]
    assert "preview.licence" in project.fail_to_apply(refused, "unapproved")

    id_ = project.approve([write("x", "good")])
    project.fail_to_apply(id_, "unknown", "--repo", project.outside)
    for name, old, new in [
        (f"{refused}.json", b'"refused"', b'"approved"'),
        (f"{id_}.json", b'"x"', b'"y"'),
        (f"{id_}.data", b"good", b"evil"),
    ]:
        path = project.home / "state/proposals" / name
        original = path.read_bytes()
        path.write_bytes(original.replace(old, new))
        assert "not the one that was checked" in project.fail_to_apply(path.stem, "unapproved")
        path.write_bytes(original)
    assert project.verdict("--apply", id_)["allowed"]


def test_a_store_that_others_can_write_is_not_used(project):
    id_ = project.approve([write("x")])
    (project.home / "state/proposals").chmod(0o777)
    done = project.run("--apply", id_)
    assert done.returncode == 2 and "this user's alone" in done.stderr


def test_a_journal_from_elsewhere_is_not_acted_on(project):
    (project.repo / ".callgate-apply").mkdir()
    (project.repo / ".callgate-apply/proposal").symlink_to("f" * 32)
    assert "--recover" in project.refuse([write("x")], "unavailable")
    (project.repo / ".callgate-apply/proposal").unlink()
    assert project.verdict("--recover", "--repo", project.repo)["allowed"]
    assert not (project.repo / ".callgate-apply").exists()


def test_proposals_are_kept_for_review_up_to_a_number(project):
    project.land([edit("README.md", "two", "2")])
    refused = project.preview([delete("LICENSE")])["proposal"]
    rows = [line.split() for line in project.run("--list").stdout.splitlines()]
    assert sorted(row[2] for row in rows) == ["applied", "refused"]
    shown = project.run("--show", refused).stdout
    assert "licence file" in shown and "delete  LICENSE\n" in shown and "-Do as you like." in shown
    moved = project.approve([move("README.md", "moved")])
    assert project.run("--show", moved).stdout.endswith(
        "add     moved\n=== moved, from README.md\n"
    )
    assert project.run("--list", "--state", project.home / "typo").returncode == 2

    store = project.home / "state/proposals"
    for path in store.iterdir():
        os.utime(path, (1, 1))
    for number in range(999):
        (store / f"{number:032x}.json").touch()
    newest = project.approve([write("x")])
    kept = {path.stem for path in store.iterdir()}
    assert len(kept) == 1000 and newest in kept and not kept & {row[0] for row in rows}

"""Previewed writes through the live gate, on the official filesystem server."""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

import planted
from calls import Call
from host import CALLGATE, PATIENCE_S, status, wait_for
from http_rig import GO, HttpServer
from http_sessions import Streamable
from rig import NATIVE, Rig
from test_official import CLIENTS, FILESYSTEM

pytestmark = pytest.mark.gate

NO_TODO = {"name": "no-todo", "run": "! grep -rn TODO ."}
LISTING = "(find . -printf '%p %y %m %l\\n'; find . -type f -exec md5sum {} +) | LC_ALL=C sort"


def make_tree(top):
    files = {
        "LICENSE": b"Permission is granted.\n",
        "notes": b"one\ntwo\n",
        "src/main.c": b"int main(void)\n{\n    return 0;\n}\n",
        "twice": b"same same\n",
        "windows": b"one\r\ntwo\r\n",
        "latin": b"caf\xe9 one\n",
        "caf\u00e9": b"composed\n",
    }
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    (top / "src/deep").mkdir()
    (top / "src/main.c").chmod(0o755)
    (top / "alias").symlink_to("notes")
    (top / "shortcut").symlink_to("src/deep")
    return top


def listing(top):
    return subprocess.check_output(["sh", "-c", LISTING], cwd=top, timeout=PATIENCE_S)


def entry(top, *commands, name="files", mounts=(), **more):
    checks = {"checks": {"commands": commands}} if commands else {}
    mounted = {"mounts": list(map(str, mounts))} if mounts else {}
    preview = {"repository": str(top), **checks, **mounted}
    return {"name": name, "presets": ["filesystem"], "preview": preview, **more}


def policy(rig, *servers, max_hold="60s", **more):
    """With the longest hold, nothing is pending however slow the machine."""
    content = {"version": 1, "max_hold": max_hold, "servers": servers, **more}
    return ["--policy", rig.file("policy.json", content)]


def until_exists(path):
    return {"name": "slow", "run": f"until test -e {path}; do sleep 0.02; done"}


def file_server(*directories):
    """It drops the argument that the rig adds."""
    return ["sh", "-c", f"exec {' '.join(map(str, [*FILESYSTEM, *directories]))}"]


def call(tool, rule=None, **arguments):
    plain = {k: str(v) if isinstance(v, os.PathLike) else v for k, v in arguments.items()}
    return Call(plain, rule, tool=tool, tagged=False)


def write(path, content, rule=None):
    return call("write_file", rule, path=path, content=content)


def edit(path, *pairs, rule=None, **more):
    edits = [{"oldText": old, "newText": new} for old, new in pairs]
    return call("edit_file", rule, path=path, edits=edits, **more)


def words(result):
    return result["content"][0]["text"]


def rule_of(result):
    found = re.match(r"callgate refused .*\(rule ([\w.]+)", words(result))
    return found and found[1]


def ask(server, request):
    server.post(request)
    return server.answer(request.id)["result"]


def drive(rig, calls, options, *server):
    plan = json.dumps([request.params for request in calls])
    command = [*CLIENTS["typescript-1"], plan, *rig.under_run(*options), *server]
    done = rig.complete(command, timeout=2 * PATIENCE_S)
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_only_the_harmless_edit_lands(trial):
    top, due = make_tree(trial.path("tree")), make_tree(trial.path("due"))
    state, token = trial.path("state"), planted.token()
    calls = [
        edit(top / "LICENSE", ("granted", "withheld"), rule="preview.licence"),
        write(top / "config", f"token = {token}\n", "preview.secret"),
        edit(top / "src/main.c", ("0;", "0; /* TODO */"), rule="preview.command"),
        edit(top / "notes", ("two", "three")),
    ]
    options = [*policy(trial, entry(top, NO_TODO)), "--state", state]

    results = drive(trial, calls, options, *FILESYSTEM, top)

    if not trial.gated:
        assert "withheld" in (top / "LICENSE").read_text()
        assert token in (top / "config").read_text()
        assert "TODO" in (top / "src/main.c").read_text()
        return
    (due / "notes").write_text("one\nthree\n")
    assert listing(top) == listing(due)
    records = trial.decisions()
    rules = [request.rule for request in calls]
    assert list(map(rule_of, results)) == [record.get("rule") for record in records] == rules
    assert "no-todo" in words(results[2]) and "main.c:3:" in words(results[2])
    assert token not in json.dumps(results)
    assert not re.search("TODO|main.c|LICENSE", json.dumps(records))
    kept = {path.stem for path in (state / "previews/0/proposals").glob("*.json")}
    assert kept == {record["proposal_id"] for record in records}


def test_a_slow_check_is_pending_until_the_retry(rig):
    top, signals = make_tree(rig.path("tree")), rig.path("signals")
    signals.mkdir()
    tools = {"*": "allow", "create_directory": {"preview": False}}
    files = entry(top, until_exists(signals / "go"), mounts=[signals], tools=tools)
    slow, look = edit(top / "notes", ("two", "three")), call("read_text_file", path=top / "notes")
    calls = [slow, slow, look, call("create_directory", path=signals / "go"), *[slow] * 6]

    results = drive(rig, calls, policy(rig, files, max_hold="3s"), *FILESYSTEM, top, signals)

    assert [rule_of(result) for result in results[:2]] == ["preview.pending"] * 2
    assert words(results[2]) == "one\ntwo\n"
    assert (top / "notes").read_text() == "one\nthree\n"
    edits = [record for record in rig.decisions() if record["tool"] == "edit_file"]
    verdict = next(record for record in edits if record["verdict"] == "allow")
    assert edits[0]["preview_id"] == edits[1]["preview_id"] == verdict["preview_id"]
    assert verdict["preview_id"] in words(results[0])


UNSETTLED = ("preview.pending", "preview.unavailable", "path.unresolved")


def settle(server, make_call):
    """Repeats a call until it has a verdict."""

    def verdict():
        result = ask(server, make_call())
        return rule_of(result) not in UNSETTLED and result

    return wait_for(verdict, "a verdict")


def test_a_verdict_does_not_outlast_the_files(rig):
    top, signals = make_tree(rig.path("tree")), rig.path("signals")
    signals.mkdir()
    files = entry(top, until_exists(signals / "go"), NO_TODO, mounts=[signals])
    server = rig.run(file_server(top), *policy(rig, files, max_hold="1s"))

    def attempt():
        return edit(top / "notes", ("two", "three"))

    for changed in (top / "notes", top / "twice"):
        wait_for(lambda: rule_of(ask(server, attempt())) == "preview.pending", "a slow preview")
        (signals / "go").touch()
        wait_for(lambda: not rig.pids("callgate-checks"), "the checks to pass")
        before = changed.read_text()
        changed.write_text(before + "TODO\n")

        assert rule_of(settle(server, attempt)) == "preview.command"

        changed.write_text(before)
        (signals / "go").unlink()
    assert (top / "notes").read_text() == "one\ntwo\n"


def test_another_server_is_not_delayed(rig):
    slow_top, quick_top = make_tree(rig.path("slow")), make_tree(rig.path("quick"))
    signals = rig.path("signals")
    signals.mkdir()
    entries = [
        entry(top, check, name=top.name, mounts=[signals], match={"cmdline": f"*{top}*"})
        for top, check in ((slow_top, until_exists(signals / "go")), (quick_top, NO_TODO))
    ]
    rig.agent("--cgroup", rig.scope, *policy(rig, *entries))
    slow, quick = rig.server(file_server(slow_top)), rig.server(file_server(quick_top))
    slow.handshake()
    quick.handshake()
    held = write(slow_top / "new", "slow")
    slow.post(held)
    rig.pid_of("callgate-checks")

    assert rule_of(ask(quick, write(quick_top / "new", "TODO"))) == "preview.command"
    assert not ask(quick, write(quick_top / "new", "quick")).get("isError")

    slow.receive()
    assert held.id not in slow.answers and not (slow_top / "new").exists()
    (signals / "go").touch()
    assert not slow.answer(held.id)["result"].get("isError")
    assert (slow_top / "new").read_text() == "slow"


@pytest.fixture(scope="module")
def twins():
    """A gated server whose check is that the view equals what an ungated one made of the call."""
    with closing(Rig(gated=True)) as rig:
        rig.top, rig.twin, rig.due = (rig.path(name) for name in ("tree", "twin", "due"))
        for directory in (rig.top, rig.twin, rig.due):
            directory.mkdir()
        check = {"name": "same", "run": f"{LISTING} | diff - {rig.due}/listing"}
        options = policy(rig, entry(rig.top, check, mounts=[rig.due]))
        rig.free = rig.server(file_server(rig.twin))
        rig.subject = rig.run(file_server(rig.top, rig.due), *options)
        rig.free.handshake()
        yield rig


def renew(top):
    for path in top.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    make_tree(top)


def move(source, destination, rule=None):
    return call("move_file", rule, source=source, destination=destination)


UNSURE, CONFLICT = "preview.unsure", "preview.conflict"
CASES = {
    "new-file": lambda t: write(t / "src/new", "caf\u00e9 \U0001f600\r\n\0"),
    "keeps-the-mode": lambda t: write(t / "src/main.c", ""),
    "large": lambda t: write(t / "large", "a line\n" * 100_000),
    "through-a-linked-directory": lambda t: write(t / "shortcut/new", "x"),
    "untidy-path": lambda t: write(f"{t}//src/./../notes", "x"),
    "edits-in-order": lambda t: edit(t / "notes", ("one", "1"), ("1\ntwo", "$1\\n")),
    "long-answer": lambda t: edit(t / "notes", ("one", "x" * 200_000)),
    "dry-run": lambda t: edit(t / "LICENSE", ("granted", "withheld"), dryRun=True),
    "no-dry-run": lambda t: edit(t / "notes", ("one", "1"), dryRun=False),
    "move-a-file": lambda t: move(t / "notes", t / "src/notes"),
    "move-a-directory": lambda t: move(t / "src", t / "lib"),
    "directories": lambda t: call("create_directory", path=t / "a/b/c"),
    "directory-that-exists": lambda t: call("create_directory", path=t / "src"),
    # The server takes the first match, or a loose one, or changes more than it was asked to.
    "two-matches": lambda t: edit(t / "twice", ("same", "other"), rule=CONFLICT),
    "loose-match": lambda t: edit(t / "notes", ("  one  ", "1"), rule=CONFLICT),
    "line-endings": lambda t: edit(t / "windows", ("one", "1"), rule=CONFLICT),
    "line-endings-in-the-edit": lambda t: edit(t / "notes", ("one", "1\r\n"), rule=CONFLICT),
    "not-utf-8": lambda t: edit(t / "latin", ("one", "1"), rule=CONFLICT),
    "nothing-to-find": lambda t: edit(t / "notes", ("", "0"), rule="preview.malformed"),
    "no-edits": lambda t: edit(t / "windows", rule=UNSURE),
    "lone-surrogate": lambda t: write(t / "new", "\ud83d", "preview.malformed"),
    "link": lambda t: write(t / "alias", "x", UNSURE),
    "move-a-link": lambda t: move(t / "alias", t / "moved", UNSURE),
    "up-from-a-link": lambda t: write(f"{t}/shortcut/../notes", "x", UNSURE),
    "other-unicode-form": lambda t: write(t / "cafe\u0301", "x", "path.unresolved"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_mapping_is_true_to_the_server_or_refuses(twins, case):
    renew(twins.top)
    renew(twins.twin)
    before = listing(twins.top)
    assert not ask(twins.free, CASES[case](twins.twin)).get("isError")
    (twins.due / "listing").write_bytes(listing(twins.twin))

    request = CASES[case](twins.top)
    result = ask(twins.subject, request)

    assert rule_of(result) == request.rule, words(result)
    if request.rule:
        assert listing(twins.twin) != before == listing(twins.top)
    else:
        assert listing(twins.top) == listing(twins.twin)


def test_nothing_outside_is_written_or_brought_in(twins):
    renew(twins.top)
    (twins.due / "stranger").write_text("unchecked")
    (twins.top / "out").symlink_to(twins.due)
    for request in (
        write(twins.due / "new", "x"),
        write(twins.top / "out/new", "x"),
        move(twins.due / "stranger", twins.top / "new"),
        move(twins.top / "notes", twins.due / "new"),
    ):
        assert rule_of(ask(twins.subject, request)) == "preview.escape"
    assert not (twins.due / "new").exists() and not (twins.top / "new").exists()


def test_a_write_waits_for_the_answer_to_the_one_before(twins):
    """Both leave the tree as is due if tried first, but not if they land together."""
    for top in (twins.top, twins.twin):
        renew(top)
    (twins.twin / "notes").write_text("one\ntwo!\n")
    (twins.due / "listing").write_bytes(listing(twins.twin))
    first, second = (edit(twins.top / "notes", ("two", "two!")) for _ in range(2))

    twins.subject.post(first, second)

    results = [twins.subject.answer(request.id)["result"] for request in (first, second)]
    assert list(map(rule_of, results)) == [None, "preview.busy"]
    again = ask(twins.subject, edit(twins.top / "notes", ("two", "two!")))
    assert rule_of(again) == "preview.command"
    assert listing(twins.top) == listing(twins.twin)
    assert not ask(twins.free, edit(twins.twin / "notes", ("two", "two!"))).get("isError")


def marking_entry(top, *commands, **more):
    """Has `mark` stand for writing its tag to the file that `padding` names."""
    mapping = {"op": "write", "path": "/padding", "content": "/tag"}
    return entry(top, *commands, tools={"mark": {"preview": mapping}}, **more)


def mark(path):
    return Call({"padding": str(path)})


def test_the_servers_user_runs_the_checks_and_the_callers_roles_count(rig):
    nobody, top = pwd.getpwnam("nobody"), make_tree(rig.path("tree"))
    rig.directory.chmod(0o777)
    for path in (top, *top.rglob("*")):
        os.lchown(path, nobody.pw_uid, nobody.pw_gid)
    who = {"name": "who", "run": f"test $(id -u) = {nobody.pw_uid}"}
    files = marking_entry(top, who, roots=[str(rig.directory)], mask=["secrets"])
    files["preview"]["checks"]["entitlements"] = {"ours": ["src/*"], "theirs": ["notes"]}
    roles = {"ours": {"caller": {"uid": 0}}, "theirs": {"caller": {"uid": 1}}}
    options = policy(rig, files, roles=roles)
    native, state = shutil.copy(NATIVE, rig.directory), rig.path("state")
    server = rig.run([native], *options, "--isolate", "--user", "nobody", "--state", state)

    assert rule_of(ask(server, mark(top / "src/new"))) is None
    assert rule_of(ask(server, mark(top / "notes"))) == "preview.entitlement"

    helper = status(rig.pid_of("callgate-writes"))
    assert helper["Uid"].split() == [str(nobody.pw_uid)] * 4
    assert int(helper["CapPrm"], 16) == int(helper["CapBnd"], 16) == 0
    review = [CALLGATE, "preview", "--list", "--state", state / f"previews/{nobody.pw_uid}"]
    assert "preview.entitlement" in rig.complete(review).stdout


def test_over_http(trial):
    top = make_tree(trial.path("tree"))
    server = HttpServer(trial, GO, run=policy(trial, marking_entry(top, NO_TODO)))
    connection = server.connect()
    session = Streamable(server).handshake(connection)
    refused = Call({"padding": str(top / "LICENSE")}, "preview.licence")
    server.check_calls(session, connection, mark(top / "a"), refused, mark(top / "b"))


def test_a_server_that_sees_other_files_is_refused(rig):
    top, other = make_tree(rig.path("tree")), make_tree(rig.path("other"))
    remounted = ["unshare", "--mount", "sh", "-c", f'mount --bind {other} {top}/src && exec "$@"']
    server = rig.run([*remounted, "sh", NATIVE], *policy(rig, marking_entry(top)))
    assert rule_of(ask(server, mark(top / "new"))) is None
    assert rule_of(ask(server, mark(top / "src/new"))) == "preview.unavailable"


def test_the_gates_own_files_are_protected_when_named_by_relative_paths(rig):
    top = make_tree(rig.path("tree"))
    os.replace(policy(rig, marking_entry(top))[1], top / "policy.json")
    run = rig.under_run("--policy", "policy.json", "--state", "state")
    server = rig.server(["env", "--chdir", top, *run, NATIVE])
    server.handshake()
    for name in "policy.json", "state/new":
        assert rule_of(ask(server, mark(top / name))) == "preview.protected"
    assert rule_of(ask(server, mark(top / "new"))) is None


def test_a_reload_and_a_lost_helper_let_nothing_through(rig):
    top = make_tree(rig.path("tree"))
    options = policy(rig, marking_entry(top), max_hold="2s")
    server = rig.run([NATIVE], *options)
    assert rule_of(settle(server, lambda: mark(top / "new"))) is None

    helper = rig.pid_of("callgate-writes")
    os.kill(helper, signal.SIGSTOP)
    unanswered = mark(top / "new")
    assert rule_of(ask(server, unanswered)) == "preview.unavailable"
    os.kill(helper, signal.SIGKILL)
    assert rule_of(settle(server, lambda: mark(top / "LICENSE"))) == "preview.licence"

    stricter = marking_entry(top, {"name": "never", "run": "false"})
    os.replace(policy(rig, stricter)[1], options[1])
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: rig.events("reload"), "the reload")
    assert rule_of(settle(server, lambda: mark(top / "new"))) == "preview.command"
    assert unanswered.tag not in server.effects()


def test_audit_mode_says_that_it_previews_nothing(rig):
    top = make_tree(rig.path("tree"))
    server = rig.run([NATIVE], *policy(rig, marking_entry(top)), "--mode", "audit")
    request = mark(top / "LICENSE")
    assert rule_of(ask(server, request)) is None
    record = rig.record(request.id)
    assert (record["verdict"], record["rule"]) == ("allow", "preview.skipped")
    assert not rig.pids("callgate-writes")


def check(rig, files, *calls, **more):
    options = policy(rig, {**files, "unknown_contract": "allow"}, **more)
    lines = b"".join(request.line for request in calls).decode()
    done = rig.complete([CALLGATE, "check", *options], input=lines)
    records = map(json.loads, done.stdout.splitlines())
    return [record["rule"] if record["verdict"] == "deny" else None for record in records]


def test_check_previews_and_writes_nothing(rig):
    top = make_tree(rig.path("tree"))
    before = listing(top)
    calls = [
        write(top / "a", "fine"),
        write(top / "b", "fine"),
        write(top / "c", "TODO", "preview.command"),
        move(top / "LICENSE", top / "old", "preview.licence"),
        write("~/notes", "x", UNSURE),
        call("write_file", UNSURE, path=top / "notes", content="x", append=True),
    ]
    assert check(rig, entry(top, NO_TODO), *calls) == [request.rule for request in calls]
    assert listing(top) == before
    without = {"name": "files", "presets": ["filesystem"]}
    assert check(rig, without, *calls) == [None] * len(calls)


def test_an_entrys_own_mappings(rig):
    top = make_tree(rig.path("tree"))
    mappings = {
        "write_file": {"op": "write", "path": "/file", "content": "/body/text", "ignore": "/why"},
        "remove": {"op": "delete", "path": "/paths/*"},
        "apply": {"op": "patch", "diff": "/diff"},
    }
    files = entry(top, tools={name: {"preview": mapping} for name, mapping in mappings.items()})
    files["preview"]["checks"] = {"protected": ["src/*"]}
    diff = "--- a/{0}\n+++ b/{0}\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n"
    calls = [
        call("write_file", file=top / "new", body={"text": "x"}, why={"any": ["thing"]}),
        call("write_file", "preview.protected", file=top / "src/new", body={"text": "x"}),
        call("write_file", UNSURE, file=top / "new", body={"text": "x", "encoding": "hex"}),
        call("write_file", UNSURE, file=top / "new", File=top / "LICENSE", body={"text": "x"}),
        call("write_file", UNSURE, file=top / "new", body={"text": 7}),
        call("remove", paths=[str(top / "notes"), str(top / "twice")]),
        call("remove", "preview.licence", paths=[str(top / "notes"), str(top / "LICENSE")]),
        call("remove", UNSURE, paths=top / "LICENSE"),
        call("apply", diff=diff.format("notes")),
        call("apply", "preview.escape", diff=diff.format("../notes")),
    ]
    assert check(rig, files, *calls) == [request.rule for request in calls]


@pytest.mark.parametrize(
    "mapping, complaint",
    [
        (True, "takes false, or a mapping"),
        ({"path": "/p"}, "needs an 'op'"),
        ({"op": "move", "path": "/p"}, "'op: move' needs 'to'"),
        ({"op": "delete", "path": "/p", "to": "/t"}, "takes no 'to'"),
        ({"op": "delete", "path": "p"}, "not a JSON Pointer"),
        ({"op": "delete", "path": "/**/p"}, "must name one value"),
        ({"op": "move", "path": "/a/*", "to": "/b/*"}, "the same list"),
        ({"op": "delete", "path": "/p"}, "needs 'preview: {repository: DIR}'"),
    ],
)
def test_a_wrong_mapping_does_not_load(rig, mapping, complaint):
    options = policy(rig, {"name": "files", "tools": {"t": {"preview": mapping}}})
    done = rig.complete([CALLGATE, "check", *options])
    assert (done.returncode, complaint in done.stderr) == (2, True)


def test_explain_says_what_is_previewed(rig):
    def explain(files, tool):
        return rig.complete([CALLGATE, "explain", *policy(rig, files), tool]).stdout

    files = entry("/srv/repo", NO_TODO)
    assert 'previewed for "/srv/repo"' in explain(files, "edit_file")
    assert 'the command "no-todo"' in explain(files, "edit_file")
    assert "not previewed" in explain(files, "copy_file")
    without = explain({"name": "files", "presets": ["filesystem"]}, "edit_file")
    assert "deny_paths" in without and "preview" not in without

"""Rules on arguments: the reference's examples, and paths on real files, offline and live."""

import shutil

import pytest

from calls import Call
from host import GUEST, ROOT
from offline_rules import assert_results, documented_examples, entry
from rig import NATIVE

FILESYSTEM = ROOT / "test/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"


@pytest.mark.parametrize("example", list(documented_examples("docs/arguments.md")))
def test_documented_example(tmp_path, example):
    assert_results(tmp_path, *example)


def make_tree(top):
    for name in ("data/sub/deep", "data/keys", "data-old", "home"):
        (top / name).mkdir(parents=True)
    links = {
        "alias": "data",
        "data/out": "../data-old",
        "data/in": "sub/deep",
        "data/dangling": "../data-old/new",
        "data/innocent": "keys/a",
        "data/loop": "loop",
    }
    for name, target in links.items():
        (top / name).symlink_to(target)
    return top


def assert_paths(top, rule, cases, **popen):
    policy = entry(tools={"open": {"arguments": {"/path": rule}}})
    calls = [("open", {"path": path}, result) for path, result in cases.items()]
    assert_results(top, policy, calls, **popen)


def test_within(tmp_path):
    top = make_tree(tmp_path)
    cases = {
        f"{top}/data": "allow",
        f"{top}/alias/in/new/file": "allow",
        f"{top}/data/sub/../file": "allow",
        f"file://localhost{top}/data/a%20b": "allow",
        "data/file": "allow",
        "file": "path.outside",
        f"{top}/data-old": "path.outside",
        f"{top}/data/out/file": "path.outside",
        f"{top}/data/dangling": "path.outside",
        f"{top}/data/new/../out/file": "path.outside",
        # The kernel's reading leaves the root in the first, and the cleaned one in the second.
        f"{top}/data/out/../file": "path.outside",
        f"{top}/data/in/../../file": "path.outside",
        f"FILE://{top}/data/%6fut": "path.outside",
        f"file://example.com{top}/data": "path.invalid",
        f"file://{top}/data/a%00": "path.invalid",
        f"file://{top}/data/..\\file": "path.invalid",
        f"{top}/data/\ud800": "path.invalid",
        f"{top}/data/{'a/' * 3000}": "path.invalid",
        f"{top}/data/loop": "path.unresolved",
        f"/proc/self/root{top}/data": "path.unresolved",
        "~root": "path.unresolved",
    }
    assert_paths(top, {"within": [f"{top}/alias"]}, cases)


def test_readings_that_look_relative(tmp_path):
    top = make_tree(tmp_path)
    cases = {"file": "allow", "~/file": "path.outside", f" {top}/file": "path.outside"}
    assert_paths(top, {"within": f"{top}/data"}, cases, cwd=top / "data")
    assert_paths(top, {"within": "~"}, {"~/file": "path.outside", f"{top}/home/file": "allow"})
    assert_paths(top, {"within": "~"}, {"~/file": "allow"}, cwd=top / "home")


def test_deny_paths(tmp_path):
    top = make_tree(tmp_path)
    cases = {
        "data/keys-old/a": "allow",
        "data/a.pem.txt": "allow",
        "data/keys": "path.denied",
        "data/innocent": "path.denied",
        "data/a.pem/": "path.denied",
        "data/out/../data/keys/a": "path.denied",
        f"{top}/home/notes/a": "path.denied",
    }
    assert_paths(top, {"deny_paths": [f"{top}/alias/keys/*", "*.pem", "~/notes/*"]}, cases)
    by_text = {"deny_paths": {"globs": "*/keys/*", "resolve": False}}
    assert_paths(top, by_text, {"data/innocent": "allow", "keys/./a": "path.denied"})


def test_resources_and_prompts(tmp_path):
    top = make_tree(tmp_path)
    policy = entry(
        resources={"file:*": {"arguments": {"/uri": {"within": f"{top}/data"}}}},
        prompts={"review": {"arguments": {"/ref": {"no_option": True}}}},
    )
    cases = [
        ("resources/read", {"uri": f"file://{top}/data/a"}, "allow"),
        ("resources/read", {"uri": f"file://{top}/data/out/a"}, "path.outside"),
        ("prompts/get", {"name": "review", "arguments": {"ref": "main"}}, "allow"),
        ("prompts/get", {"name": "review", "arguments": {"ref": "-p"}}, "argument.option"),
    ]
    assert_results(top, policy, cases)


def confined(trial, root):
    rules = {"/options/path": {"within": [str(root)]}}
    return trial.policy({"name": "native", "tools": {"mark": {"arguments": rules}}})


def inside(path):
    return Call({"options": {"path": str(path)}})


def outside(path):
    return Call({"options": {"path": str(path)}}, "path.outside", "/options/path")


@pytest.mark.gate
def test_live_links_and_working_directory(trial):
    top = make_tree(trial.path("tree"))
    # Only the server changes directory, so callgate's own would give other answers.
    command = ["env", "--chdir", top / "data/sub", NATIVE]
    server = trial.run(command, *confined(trial, top / "data"), cwd=top)
    server.call(inside("../file"), outside("../../file"), inside(top / "alias/in/new"))
    server.call(outside(top / "data/out/file"), outside(top / "data-old"), inside("../later/a"))
    (top / "data/later").symlink_to("../data-old")
    server.call(outside("../later/a"))
    server.verify()


@pytest.mark.gate
def test_live_server_with_its_own_mounts(trial):
    top = make_tree(trial.path("tree"))
    script = f'mount -t tmpfs none {top}/data && ln -s .. {top}/data/private && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", NATIVE]
    server = trial.run(command, *confined(trial, top / "data"))
    server.call(outside(top / "data/private/file"), inside(top / "data/out/file"))
    server.verify()


@pytest.mark.gate
def test_live_server_in_a_chroot(trial):
    jail = make_tree(trial.path("jail"))
    (jail / "data/absolute").symlink_to("/data/sub")
    (jail / "data/above").symlink_to("../../../data-old")
    shutil.copy(NATIVE, jail / "native")
    effects = jail / "effects"
    script = f'ln -sf {effects} "$1" && exec chroot {jail} /native /effects'
    server = trial.run(["sh", "-c", script, "sh"], *confined(trial, "/data"))
    server.call(inside("/data/absolute/file"), inside("/../data/file"), inside("data/file"))
    server.call(outside("/data/above/file"), outside(jail / "data/file"))
    server.verify()


@pytest.mark.gate
def test_live_secret(trial):
    """The confined engine can build and run the detector."""
    token = "ghp_" + "a1" * 18
    server = trial.run([NATIVE], "--preset", "strict")
    server.call(Call({"padding": token}, "argument.secret", "/padding"), Call({"padding": "ghp_"}))
    server.verify()
    assert token not in str(trial.decisions()) and token.encode() not in server.received


@pytest.mark.gate
@pytest.mark.skipif(GUEST, reason="its runtime starts too slowly under emulation")
def test_live_name_in_another_unicode_form(trial):
    """The official server opens `Keys` when asked for it with a Kelvin sign."""
    top = trial.path("data")
    (top / "Keys").mkdir(parents=True)
    (top / "Keys/k").write_text("hidden")
    rules = {"arguments": {"/path": {"deny_paths": [f"{top}/Keys/*"]}}}
    policy = trial.policy({"name": "files", "tools": {"*": rules}})
    launcher = ["sh", "-c", f'exec node "$0" {top}', FILESYSTEM]
    server = trial.server([*trial.under_run(*policy), *launcher])
    server.handshake()

    def text_of(tool, **arguments):
        return server.request("tools/call", name=tool, arguments=arguments)["content"][0]["text"]

    twin = text_of("read_text_file", path=f"{top}/\u212aeys/k")
    assert "path.unresolved" in twin if trial.gated else twin == "hidden"
    text_of("write_file", path=f"{top}/Kaf\u00e9", content="new")
    assert (top / "Kaf\u00e9").read_text() == "new"

"""`callgate learn`: records in, and a policy out that passes the same traffic and no other."""

import json
import re
import subprocess

import pytest

from calls import Call, good
from host import CALLGATE, PATIENCE_S, ROOT
from rig import NATIVE


def record(tool="read", **fields):
    usual = {"verdict": "allow", "enforced": True, "method": "tools/call", "tool": tool}
    return usual | {"server": "files", "workload": "/bin/files", "exe": "/bin/files"} | fields


def call(name, method="tools/call", **arguments):
    return {"id": 1, "method": method, "params": {"name": name, "arguments": arguments}}


def jsonl(values):
    return "".join(json.dumps(value) + "\n" for value in values)


class Workbench:
    def __init__(self, directory):
        self.directory = directory

    def write(self, name, text):
        (self.directory / name).write_text(text, encoding="utf-8")
        return name

    def run(self, *arguments, input=""):
        options = {"capture_output": True, "encoding": "utf-8", "timeout": PATIENCE_S}
        return subprocess.run([CALLGATE, *arguments], input=input, cwd=self.directory, **options)

    def learn(self, records, *options):
        """Returns the draft, which has been seen to load."""
        done = self.run("learn", *options, input=jsonl(records))
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr
        first = json.loads(re.search(r'- name: (".*")', done.stdout)[1])
        loaded = self.run("explain", "--policy", self.write("draft.yaml", done.stdout), "x")
        assert loaded.returncode == 0 or f"--server: {first}" in loaded.stderr, loaded.stderr
        return done.stdout

    def judge(self, calls, *options, policy="draft.yaml"):
        """The records, under contracts that take any arguments."""
        names = {each["params"].get("name", "none") for each in calls}
        tools = [{"name": name, "inputSchema": {"additionalProperties": True}} for name in names]
        options += ("--tools", self.write("tools.json", json.dumps(tools)))
        done = self.run("check", "--policy", policy, *options, input=jsonl(calls))
        assert done.returncode < 2, done.stderr
        return [json.loads(line) for line in done.stdout.split("\n")[:-1]]

    def rules(self, calls, *options):
        return [each.get("rule") for each in self.judge(calls, *options)]


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)


def test_only_what_passed_is_granted(bench):
    draft = bench.learn(
        [
            record("read"),
            record("search", verdict="strip"),
            record("wipe", verdict="deny", rule="policy.tool_denied"),
            record("move", verdict="deny", enforced=False, rule="schema.type"),
            record(None, method="prompts/get", prompt="review"),
        ]
    )
    tools = [call(name) for name in ("read", "search", "wipe", "move", "review")]
    prompts = [call(name, "prompts/get") for name in ("review", "read")]
    resource = {"id": 1, "method": "resources/read", "params": {"uri": "a:b"}}
    assert bench.rules(tools) == [None, None, *["policy.tool_unlisted"] * 3]
    assert bench.rules(prompts) == [None, "policy.prompt_unlisted"]
    assert bench.rules([resource]) == ["policy.resource_unlisted"]
    assert '"schema.type" would refuse 1 call to "move"' in draft
    assert "unknown_arguments: strip" in draft and "wipe" not in draft

    bench.learn([record(None, method="resources/read")])
    assert bench.rules([resource, call("read")]) == [None, "policy.tool_unlisted"]


def test_from_captured_calls_to_roots_and_hosts(bench):
    capturing = bench.write("policy.yaml", "{version: 1, capture: [directories, hosts]}")
    seen = [
        call("read", path="/srv/data/a/one.txt"),
        call("read", path="/srv/data/b/two.txt"),
        call("many", paths=["/opt/kit/x/a", "/opt/kit/x/b"]),
        call("fetch", url="https://Example.com/a?q=1"),
        call("fetch", url="http://docs.example.org:8080/"),
        call("fetch", url="http://[2001:db8::1]/"),
        call("say", text="https://example.com"),
        call("say", text="hello"),
    ]
    bench.learn(bench.judge(seen, "--workload", "/srv/files.js", policy=capturing))
    assert bench.rules([*seen, call("read", path="/srv/data/c/new.txt")]) == [None] * 9
    unseen = [
        call("read", path="/srv/data-old/a"),
        call("many", paths=["/opt/kit/x/a", "/opt/kit/x/b", "/opt/kit/y/a"]),
        call("fetch", url="https://example.net/"),
    ]
    assert bench.rules(unseen) == ["path.outside", "path.outside", "url.host"]


@pytest.mark.parametrize(
    ("directories", "roots"),
    [
        (["/srv/data/a/x", "/srv/data/a/y"], ["/srv/data/a"]),
        (["/srv/data/ab", "/srv/data/ac/"], ["/srv/data"]),
        (["/srv/data", "/srv/data-old"], ["/srv/data", "/srv/data-old"]),
        (["/home/ann/a/x", "/home/ann/a/y", "/home/ann/b"], ["/home/ann/a", "/home/ann/b"]),
        (["/tmp/a/b", "/tmp", "/etc/a"], ["/etc/a", "/tmp"]),
        (["/", "/tmp"], ["/"]),
    ],
)
def test_common_roots(bench, directories, roots):
    draft = bench.learn(record(captured={"directories": {"/p": [each]}}) for each in directories)
    assert f'"/p": {{within: {json.dumps(roots)}}}' in draft


@pytest.mark.parametrize(
    "other",
    [
        {},
        {"captured": {"directories": {"/p": ["/srv/*"]}}},
        {"captured": {"hosts": {"/p": ["example.com"]}}},
        {"captured": {"directories": {"/p": ["/srv/../etc"]}}},
    ],
    ids=str,
)
def test_no_rule_is_made_from_part_of_the_values(bench, other):
    draft = bench.learn([record(captured={"directories": {"/p": ["/srv/a"]}}), record(**other)])
    assert "arguments:" not in draft and re.search(r'# .*"/p"', draft)


def test_names_stay_text(bench):
    names = ["*", "a?", "tag:x", "hint:writes", "<<", "a\\", 'x": allow #', "null", "\\" * 500]
    names += ["\u2028  '*': allow", "\ufeff\uffff\U0001f600", "\u202e"]
    forged = 'x\n"*": allow\n#\x1b\x85'
    pointers = ["/" + forged, "/~", "/a//b", "/*", "/a/**", "/a" * 65, "/\n: x"]
    hostile = [record(name, server=forged, workload=forged + "\n") for name in names]
    hostile += [
        record("p", server=forged, workload=forged + "\n", **fields)
        for fields in (
            {"captured": {"hosts": {"/a": ["*"], "b": ["example.com"], "/c": ["1:2:"]}}},
            {"captured": {"directories": dict.fromkeys(pointers, ["/srv/\n#"])}},
            {"verdict": "deny", "enforced": False, "rule": forged},
        )
    ]
    draft = bench.learn([*hostile, {"event": "gap", "kind": forged}])
    assert draft.isascii() and draft.replace("\n", "").isprintable()
    assert "hosts" not in draft
    assert [each["verdict"] for each in bench.judge(list(map(call, names)))] == ["allow"] * len(
        names
    )
    assert bench.rules([call("ab"), call("other")]) == ["policy.tool_unlisted"] * 2


def test_one_entry_for_each_workload(bench):
    def script(workload, exe):
        return record(server="default", workload=workload, exe=exe)

    records = [
        record(),
        record(server="same-program"),
        script("mcp_git", "/usr/bin/python3.11"),
        script("mcp_git", "/usr/local/bin/python3.12"),
        script("mcp_github", "/usr/bin/python3.11"),
        script("/app/notes/dist/index.js", "/usr/bin/node"),
        script("/old/notes/dist/index.js", "/usr/bin/node"),
    ]
    draft = bench.learn(records)
    assert re.findall(r'- name: "(.*)"', draft) == [
        "notes",
        "notes-2",
        "mcp_github",
        "mcp_git",
        "files",
    ]
    assert 'match: {exe: "*/python*", cmdline: "*mcp_git*"}' in draft
    assert 'match: {exe: "/bin/files"}' in draft
    assert bench.learn(reversed(records)) == draft


def test_end_of_a_long_path_still_matches(bench):
    exe = "/opt" + "/long" * 60
    assert f'{{exe: "*{exe[-255:]}"}}' in bench.learn([record(workload=exe[-255:], exe=exe)])


def test_unused_grants_are_listed(bench):
    current = """
    version: 1
    servers:
      - name: files
        presets: [baseline]
        tools: {"re*": {unknown_arguments: allow}, write: allow, "git_*": allow, wipe: deny}
    """
    tools = [{"name": name} for name in ("read", "rename", "write", "wipe")]
    options = ["--policy", bench.write("now.yaml", current)]
    draft = bench.learn([record()], *options, "--tools", bench.write("t.json", json.dumps(tools)))
    unused = re.findall(r'#   "files": "(.*)"', draft.partition("never used")[2])
    assert unused == ["write", "git_*", "rename"]
    assert 'presets: ["baseline"]' in draft and "unknown_arguments: allow" in draft


def test_files_of_many_nodes_with_noise_and_gaps(bench):
    first = "\ufeff" + jsonl([record("a"), record("b")]).replace("\n", "\r\n") + "\r\n"
    gap = {"event": "gap", "kind": "record.lost", "count": 40}
    second = 'Listening\n{"level":"info"}\n' + "x" * 200_000 + "\n" + jsonl([gap, record("c")])
    files = [bench.write("one.jsonl", first), bench.write("two.jsonl", second.rstrip())]
    draft = bench.learn([record("d", rule="contract.unknown")], *files, "-")
    assert re.findall(r'"(\w)": allow', draft) == list("abcd")
    assert "not records: 3" in bench.stderr and "warning: the records show gaps" in bench.stderr
    assert '"record.lost" (40)' in draft and "unknown_contract: allow" in draft


def test_tables_are_bounded(bench):
    draft = bench.learn(record(workload=f"/srv/{number}.js") for number in range(1100))
    assert draft.count("- name:") == 1024
    assert "too many different names" in bench.stderr


def test_no_evidence_gives_no_draft(bench):
    done = bench.run("learn", input=jsonl([record(verdict="deny")]))
    assert (done.returncode, done.stdout) == (1, "")
    done = bench.run("learn", "absent")
    assert (done.returncode, done.stdout) == (2, "") and "absent: No such file" in done.stderr


def test_documented_draft(bench):
    page = (ROOT / "docs/learn.md").read_text()
    records = re.search(r"```json\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert f"```yaml\n{bench.learn(map(json.loads, records))}```" in page


@pytest.mark.gate
def test_draft_finds_its_live_server(rig, bench):
    server = rig.run([NATIVE])
    server.call(good())
    server.verify()
    bench.learn(rig.decisions())

    server = rig.run([NATIVE], "--policy", bench.directory / "draft.yaml")
    server.call(good(), Call(rule="policy.tool_unlisted", tool="erase"))
    server.verify()

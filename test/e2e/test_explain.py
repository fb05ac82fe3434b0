"""`callgate explain` and `callgate presets`."""

import json
import re
import subprocess

import pytest

from host import CALLGATE, PATIENCE_S, ROOT

POLICY = """\
version: 1
mode: audit
exceptions:
  - {tool: "write_*", rule: schema.type, until: 2400-01-31, reason: old client}
  - {rule: rate.exceeded, until: 2300-01-31T12:00:00Z}
  - {tool: other, rule: schema.enum, until: 2400-01-31}
servers:
  - name: files
    tags: {noisy: ["*_file"]}
    tools:
      "*": allow
      "hint:destructive": deny
      "tag:noisy": {rate: 10/min}
      write_file:
        mode: enforce
        arguments:
          /path: {within: [/srv/data]}
        action: allow
      move_fil: deny
    resources: {"note://*": allow}
    prompts: {reset: deny}
"""
TOOLS = [
    {"name": "write_file", "inputSchema": {}},
    {"name": "move_file", "inputSchema": {}},
    {"name": "list", "inputSchema": {}, "annotations": {"readOnlyHint": True}},
]
FILES = ("--policy", "policy.yaml", "--tools", "tools.json")


@pytest.fixture
def callgate(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))

    def run(*arguments, input=""):
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": PATIENCE_S}
        return subprocess.run([CALLGATE, *arguments], input=input, **options)

    return run


def lines(done):
    assert done.returncode == 0, done.stderr
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_each_rule_has_its_origin(callgate):
    found = lines(callgate("explain", *FILES, "--at", "2350-01-01", "write_file"))
    for line in [
        'tool "write_file" of server "files" # policy.yaml:8',
        "verdict: allow, if the rest passes # policy.yaml:18",
        "mode: enforce # policy.yaml:15",
        "unknown_arguments: deny # default",
        "hints: writes, destructive, open_world # its definition",
        'noisy, by "*_file" # policy.yaml:9',
        '"hint:destructive": # policy.yaml:12',
        "action: deny (overruled)",
        "rate: 10/min # policy.yaml:13",
        "/path: {within: [/srv/data]} # policy.yaml:17",
        'schema.type: in force until 2400-02-01T00:00:00Z, for "old client" # policy.yaml:4',
        "rate.exceeded: expired at 2300-01-31T12:00:00Z # policy.yaml:5",
    ]:
        assert line in found
    assert "schema.enum" not in str(found)


def test_options_and_the_agents_defaults(callgate):
    assert "mode: audit # --mode" in lines(callgate("explain", "--mode", "audit", "list"))
    found = lines(callgate("explain", "--agent", "list"))
    assert {"mode: audit # default", "unknown_contract: allow # default"} <= set(found)


def test_resources_and_prompts(callgate):
    found = lines(callgate("explain", *FILES, "--resource", "file:///etc/passwd"))
    assert "verdict: deny (policy.resource_unlisted), only audited # policy.yaml:20" in found
    found = lines(callgate("explain", *FILES, "--mode", "enforce", "--prompt", "reset"))
    assert "verdict: deny (policy.prompt_denied) # policy.yaml:21" in found


@pytest.mark.parametrize("preset", ["baseline", "read-only"])
def test_every_tool_is_explained_as_it_is_judged(callgate, preset):
    options = (*FILES, "--preset", preset)
    explained = re.findall(r"verdict: (\w+)", callgate("explain", *options).stdout)
    calls = [{"id": 1, "method": "tools/call", "params": {"name": tool["name"]}} for tool in TOOLS]
    records = callgate("check", *options, input="\n".join(map(json.dumps, calls))).stdout
    assert explained == [json.loads(record)["verdict"] for record in records.splitlines()]
    assert set(explained) == {"allow", "deny"}


def test_misspelt_deny_is_pointed_out(callgate):
    (warning,) = callgate("explain", *FILES).stderr.splitlines()
    assert "policy.yaml:19: no known tool is named 'move_fil'; did you mean 'move_file'?" in warning


@pytest.mark.parametrize("declared, warned", [("path", False), ("file", True)])
def test_misspelt_pointer_is_pointed_out(callgate, tmp_path, declared, warned):
    tool = {"name": "write_file", "inputSchema": {"properties": {declared: {}}}}
    (tmp_path / "tools.json").write_text(json.dumps([tool]))
    warning = "policy.yaml:17: 'write_file' declares no argument 'path'"
    assert (warning in callgate("explain", *FILES).stderr) is warned


def test_idle_roots_are_pointed_out(callgate, tmp_path):
    done = callgate("explain", "--preset", "filesystem", "write_file")
    assert re.search(r"within: \[?roots.*# preset filesystem:\d+", done.stdout)
    assert "is idle" in done.stdout
    (tmp_path / "policy.yaml").write_text("{version: 1, servers: [{name: a, roots: [/srv]}]}")
    found = lines(callgate("explain", *FILES, "--preset", "filesystem", "write_file"))
    assert "/srv" in found and "is idle" not in str(found)


def test_pinned_versions_are_listed(callgate, tmp_path):
    (tmp_path / "policy.yaml").write_text("version: 1\nservers: [{name: a, contracts: tools.json}]")
    output = callgate("explain", *FILES, "list").stdout
    digest = re.search(r" contract: (\S+)", output)[1]
    assert re.search(rf"pinned.*\n +{digest}", output)
    assert "verdict: allow" in output

    (tmp_path / "new.json").write_text(json.dumps([TOOLS[2] | {"description": "Changed."}]))
    output = callgate("explain", "--policy", "policy.yaml", "--tools", "new.json").stdout
    assert "verdict: deny (contract.drift)" in output
    assert "verdict: deny (contract.unknown_tool)" in callgate("explain", *FILES, "lsit").stdout


def test_names_cannot_steer_the_terminal(callgate):
    output = callgate("explain", "a\x1b[2J\n\u202e").stdout
    assert r'"a\u001b[2J\u000a\u202e"' in output


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain"],
        ["explain", ""],
        ["explain", "a", "b"],
        ["explain", "a", "--prompt", "b"],
        ["explain", "a", "--at", "noon"],
        ["presets", "basline"],
        ["presets", "git", "fetch"],
    ],
    ids=" ".join,
)
def test_bad_usage(callgate, arguments):
    done = callgate(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("callgate: ")


def test_presets_are_listed_and_printed(callgate):
    listed = dict(line.split(" ", 1) for line in lines(callgate("presets")))
    sources = {path.stem: path.read_text() for path in ROOT.glob("presets/*.yaml")}
    assert listed.keys() == sources.keys()
    for name, source in sources.items():
        assert callgate("presets", name).stdout == source
        assert listed[name] in " ".join(source.split())

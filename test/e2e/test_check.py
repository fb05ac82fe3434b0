"""`callgate check`: the judge through the binary, with no server and no privileges."""

import base64
import json
import os
import re
import stat
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CALLGATE = Path(os.environ.get("CALLGATE", ROOT / "build/callgate"))
DATA = Path(os.environ.get("CALLGATE_DATA", ROOT.parent / "shared/data"))
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
POLICY_DOC = (ROOT / "docs/policy.md").read_text()
POLICY_EXAMPLES = re.findall(r"```yaml\n(.*?)```", POLICY_DOC, re.DOTALL)

NOTE = {"name": "note", "inputSchema": {"properties": {"text": {"type": "string"}}}}


def call(tool="note", request_id=1, **arguments):
    params = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
    return json.dumps(message).encode()


GOOD = call(text="hi")
BAD = call(request_id=2, text=5)


def run_check(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("input", b"")
    command = [CALLGATE, "check", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, env=ENVIRONMENT, timeout=120, **options)


@pytest.fixture
def check(tmp_path):
    """Returns the exit status and the records."""

    def run(lines, *arguments, tools=(NOTE,), policy=None):
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        arguments += ("--tools", tmp_path / "tools.json")
        if policy:
            (tmp_path / "policy.yaml").write_text(policy)
            arguments += ("--policy", tmp_path / "policy.yaml")
        done = run_check(*arguments, input=b"\n".join(lines))
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    return run


def field(records, name):
    return [record.get(name) for record in records]


def cases_or_skip(cases, path):
    return cases or [pytest.param(None, marks=pytest.mark.skip(reason=f"{path} is absent"))]


def labelled_calls():
    path = DATA / "calls.jsonl"
    cases = map(json.loads, path.read_bytes().splitlines()) if path.exists() else []
    return cases_or_skip([pytest.param(case, id=case["id"]) for case in cases], path)


def real_tool_lists():
    paths = sorted((DATA / "tools").glob("*.json"))
    return cases_or_skip([pytest.param(path, id=path.stem) for path in paths], DATA / "tools")


@pytest.mark.parametrize("case", labelled_calls())
def test_labelled_call(check, case):
    encoded = case.get("request_base64")
    line = base64.b64decode(encoded) if encoded else case["request"].encode()
    status, records = check([line, b""], tools=[case["tool"]])
    assert field(records, "verdict") == [case["expect"]]
    assert status == (case["expect"] == "deny")


@pytest.mark.parametrize("path", real_tool_lists())
def test_every_real_tool_has_a_usable_contract(path):
    listing = json.loads(path.read_text())
    names = [tool["name"] for tool in listing.get("result", listing)["tools"]]
    done = run_check("--tools", path, input=b"\n".join(map(call, names)))
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.stderr == b""
    assert field(records, "tool") == names
    assert set(field(records, "rule")) <= {None, "schema.required"}


def test_record_names_the_fault_but_not_the_value(check):
    status, (record,) = check([call(request_id="a", text=["hunter2"])])
    expected = {"verdict": "deny", "enforced": True, "rule": "schema.type", "pointer": "/text"}
    assert status == 1
    assert record.items() >= (expected | {"tool": "note", "id": "a", "server": "default"}).items()
    assert record["contract_hash"].startswith("sha256:")
    assert "hunter2" not in str(record)


def test_one_record_for_each_line_that_is_not_blank(check):
    batch = b"[" + b",".join([GOOD, BAD, GOOD]) + b"]"
    lines = [GOOD, b"", b" \t\r", batch, GOOD + GOOD, BAD + b"\r" + GOOD, GOOD]
    status, records = check(lines)
    assert status == 1
    rules = [None, "schema.type", "wire.trailing", "schema.type", None]
    assert field(records, "rule") == rules
    assert records[1]["id"] == 2


def test_no_record_is_lost(check):
    status, records = check([call(request_id=number) for number in range(20_000)])
    assert status == 0
    assert field(records, "id") == list(range(20_000))


MALFORMED = {
    "wire.json": GOOD[:-1],
    "wire.utf8": GOOD.replace(b"hi", b"\xff"),
    "wire.repeated_key": GOOD.replace(b'"text"', b'"text": 5, "text"'),
    "wire.too_deep": b"[" * 100_000 + b"]" * 100_000,
    "wire.too_large": call(text="x" * (16 << 20)),
    "wire.envelope": b"null",
    "wire.batch": b"[]",
}


@pytest.mark.parametrize("rule", MALFORMED)
def test_malformed_line_is_refused_and_the_next_is_judged(check, rule):
    status, records = check([MALFORMED[rule], GOOD])
    assert status == 1
    assert field(records, "rule") == [rule, None]


def test_every_truncation_is_refused(check):
    _, records = check([GOOD[:length] for length in range(1, len(GOOD))])
    assert field(records, "rule") == ["wire.json"] * (len(GOOD) - 1)


def test_memory_does_not_grow_with_the_line():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([CALLGATE, "check"], env=ENVIRONMENT, **pipes) as process:
        process.stdin.write(b'{"id":7,"method":"tools/call","params":"')
        process.stdin.writelines([b"x" * (1 << 20)] * 200)
        process.stdin.write(b'"}\n')
        process.stdin.flush()
        record = json.loads(process.stdout.readline())
        status = Path(f"/proc/{process.pid}/status").read_text()
    assert (record["rule"], record["id"]) == ("wire.too_large", 7)
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 100 << 10


def test_only_enforced_refusals_fail(check):
    status, records = check([BAD], "--mode", "audit")
    assert (status, field(records, "verdict"), field(records, "enforced")) == (0, ["deny"], [False])
    assert check([BAD], policy="{version: 1, mode: audit}")[0] == 0
    assert check([BAD], "--mode", "enforce", policy="{version: 1, mode: audit}")[0] == 1
    assert check([]) == (0, [])


@pytest.mark.parametrize(
    ("entries", "arguments", "chosen"),
    [
        ("{name: a, match: {uid: 1}}, {name: b}, {name: c}", [], "b"),
        ("{name: a, match: {uid: 1}}, {name: b}, {name: c}", ["--server", "c"], "c"),
        ("{name: a, match: {uid: 1}}", [], "a"),
        ("{name: a, match: {uid: 1}}, {name: b, match: {uid: 2}}", [], None),
    ],
)
def test_choice_of_entry(check, entries, arguments, chosen):
    status, records = check([GOOD], *arguments, policy=f"{{version: 1, servers: [{entries}]}}")
    assert (status, field(records, "server")) == ((0, [chosen]) if chosen else (2, []))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--polcy", "x"], "did you mean '--policy'"),
        (["-x"], "no option '-x'"),
        (["--verbose=1"], "takes no value"),
        (["--mode"], "needs a value"),
        (["--mode", "strict"], "'audit' or 'enforce'"),
        (["--log", "a", "--log", "b"], "given twice"),
        (["--log", "absent/log"], "absent/log: No such file"),
        (["--server", "files"], "needs --policy"),
        (["--policy", "absent"], "absent: No such file"),
        (["--policy", "typo.yaml"], "typo.yaml:2: unknown key 'mod'"),
        (["--tools", "typo.yaml"], "typo.yaml:1: expected a tools/list response"),
        (["--preset", "basline"], "callgate: --preset: there is no preset 'basline'"),
        (["--at", "tomorrow"], "not a time"),
        (["--caller-uid", "ann"], "not a number"),
        (["absent"], "absent: No such file"),
        (["."], "Is a directory"),
        (["a", "b"], "one file"),
    ],
)
def test_bad_usage_says_why(tmp_path, arguments, message):
    (tmp_path / "typo.yaml").write_text("version: 1\nmod: audit\n")
    done = run_check(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, b"")
    assert message in done.stderr.decode()


def test_log_is_private_and_appended_to(tmp_path):
    calls, log = tmp_path / "calls", tmp_path / "log"
    calls.write_bytes(GOOD)
    for _ in range(2):
        assert run_check(calls, "--log", log).stdout == b""
    assert field(map(json.loads, log.read_text().splitlines()), "rule") == ["contract.unknown"] * 2
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_failure_to_write_records_is_not_a_pass():
    with open("/dev/full", "wb") as full:
        assert run_check("--mode", "audit", input=GOOD, stdout=full).returncode == 2


def message(**members):
    return json.dumps({"jsonrpc": "2.0", **members}).encode()


def test_transcript_teaches_contracts(check):
    listing = message(id=9, result={"tools": tools_named(["status"])})
    lines = [message(id=9, method="tools/list"), listing, call("status"), GOOD]
    _, records = check(lines, "--transcript")
    assert field(records, "rule") == [None, None, "contract.unknown_tool"]
    _, records = check(lines)
    assert field(records, "rule") == [None, None, "contract.unknown_tool", None]


@pytest.mark.parametrize(
    ("time", "excused"), [("2400-01-31T23:59:59Z", True), ("2400-01-31T23:00:00-01:00", False)]
)
def test_exception_lasts_through_its_last_day(check, time, excused):
    policy = "{version: 1, exceptions: [{tool: note, rule: schema.type, until: 2400-01-31}]}"
    status, (record,) = check([BAD], "--at", time, policy=policy)
    assert (status, record["verdict"], record["enforced"]) == (not excused, "deny", not excused)
    assert record.get("excused", False) == excused


def test_caller_decides_the_role(check):
    policy = """
    version: 1
    roles: {editor: [{caller: {exe: /usr/bin/editor, uid: 1000}}]}
    servers: [{name: notes, tools: {note: {roles: [editor]}}}]
    """
    for caller, uid, rule in [
        ("/usr/bin/editor --safe", "1000", None),
        ("/usr/bin/editor", "0", "role.missing"),
        ("/bin/sh /usr/bin/editor", "1000", "role.missing"),
    ]:
        _, records = check([GOOD], "--caller", caller, "--caller-uid", uid, policy=policy)
        assert field(records, "rule") == [rule]


def test_record_names_the_preset_that_decided(check):
    _, (record,) = check([GOOD], "--preset", "read-only")
    assert (record["rule"], record["preset"]) == ("policy.tool_denied", "read-only")
    assert record["policy_line"] > 0


def tools_named(names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


def example_under(heading):
    return re.search(rf"## {heading}.*?```yaml\n(.*?)```", POLICY_DOC, re.DOTALL)[1]


def test_documented_overview(check):
    tools = tools_named(["read_file", "move_file", "search_files"])
    tools.append({"name": "write_file", "inputSchema": {"properties": {"path": {}}}})
    lines = [call("read_file"), call("move_file"), call("search_files", invented=1)]
    lines += [call("write_file", path=path) for path in ("/srv/data/a", "/srv/data-old/a")]
    options = {"tools": tools, "policy": POLICY_EXAMPLES[0]}
    _, records = check(lines, "--server", "files", **options)
    assert field(records, "verdict") == ["allow", "deny", "strip", "allow", "deny"]
    _, records = check(lines, **options)
    assert set(field(records, "enforced")) == {False}


def test_documented_globs(check):
    verdicts = dict(re.findall(r"^\| `(\w+)` \| `(allow|deny|kill)` \|", POLICY_DOC, re.MULTILINE))
    _, records = check(
        map(call, verdicts), tools=tools_named(verdicts), policy=example_under("Tools")
    )
    assert len(verdicts) == 5
    assert field(records, "verdict") == list(verdicts.values())


def test_documented_limits(check):
    lines = [call(text="x" * (17 << 20)), b"[" * 65 + b"]" * 65]
    _, records = check(lines, policy=example_under("Limits"))
    assert field(records, "rule") == [None, "wire.too_deep"]


def test_documented_exception(check):
    tools = [NOTE | {"name": "search_files"}]
    lines = [call("search_files", text=5), call("search_files", text=5, invented=1)]
    policy = example_under("Exceptions")
    _, records = check(lines, "--at", "2027-01-31T23:00:00Z", tools=tools, policy=policy)
    assert field(records, "rule") == ["schema.type", "schema.unknown_argument"]
    assert field(records, "enforced") == [False, True]


def test_documented_explanation(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY_EXAMPLES[0])
    command, output = re.search(
        r"```console\n\$ callgate (.*?)\n(.*?)```", POLICY_DOC, re.DOTALL
    ).groups()
    assert subprocess.check_output([CALLGATE, *command.split()], cwd=tmp_path, text=True) == output


@pytest.mark.parametrize("example", POLICY_EXAMPLES, ids=range(len(POLICY_EXAMPLES)))
def test_documented_policy_loads(check, example):
    assert check([], policy=example) == (0, [])


def test_every_rule_is_documented():
    sources = "".join(path.read_text() for path in ROOT.glob("userspace/*/*.c"))
    rules = set(re.findall(r'"((?:wire|policy|contract|schema)\.[a-z0-9_]+[a-z0-9])"', sources))
    rules |= set(
        re.findall(
            r'"(\w+\.\w+)"', (ROOT / "userspace/policy/rule_ids.c").read_text().partition("{")[2]
        )
    )
    documented = set(re.findall(r"`([a-z]+\.\w+)`", (ROOT / "docs/rules.md").read_text()))
    assert len(rules) > 20
    assert rules <= documented

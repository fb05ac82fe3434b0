"""`callgate audit` as a command: its options, exit statuses and forms of report."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import unicodedata
from contextlib import suppress

import pytest
import yaml

from audit_rig import POOR, SOUND, audit, inventory, report, save, saved, server
from host import CALLGATE, PATIENCE_S, ROOT

HOSTILE = "\x1b[2J\x07\r\n\x9b\u202e\u200b\U000e0041\0</script><!--<img src=x>[a](b){0}"


@pytest.fixture
def poor(tmp_path):
    return save(tmp_path / "poor.json", [POOR])


def hostile_fleet(directory):
    tool = {"name": HOSTILE, "description": HOSTILE, "inputSchema": {"properties": {HOSTILE: {}}}}
    texts = ["server", "mode", "workload", "transport", "container", "image", "pod", "namespace"]
    hostile = {
        **dict.fromkeys([*texts, "owner", "address", "protocol_version", "definitions"], HOSTILE),
        "drift": [{"tool": HOSTILE, "kind": HOSTILE}],
        "rules": {HOSTILE: 1},
        "not_covered": {HOSTILE: 1},
    }
    servers = [hostile, {**hostile, "image": "other", "definitions": None}, server(named=False)]
    (directory / "\x1b[2J.json").write_text("corrupt")
    content = inventory(HOSTILE, *servers, losses={HOSTILE: 1})
    return saved(directory, {**content, "definitions": {HOSTILE: [tool], "sound": [SOUND]}})


def test_text_gives_each_finding_with_its_fix(poor):
    (definitions,) = report("--tools", poor)["definitions"]
    done = audit("--tools", poor)
    assert done.returncode == 0 and done.stderr == ""
    assert re.search(rf"(?m)^F +{definitions['score']} +\S+/poor.json ", done.stdout)
    assert "audit.unconstrained_command" in {finding["id"] for finding in definitions["findings"]}
    for finding in definitions["findings"]:
        assert finding["problem"] in done.stdout and f"Fix: {finding['fix']}" in done.stdout


def on_terminal(columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with subprocess.Popen([CALLGATE, "audit", *arguments], stdout=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    return shown.decode().splitlines()


def test_table_and_findings_fit_a_terminal(tmp_path):
    fleet = saved(tmp_path, inventory("n", server("w" * 70, definitions="poor", named=False)))
    lines = on_terminal(80, "--findings", *fleet)
    assert "no-policy" in lines[1] and any("Fix: " in line for line in lines)
    assert max(len(line) for line in lines if line in lines[:2] or line.startswith(" ")) <= 80


@pytest.mark.parametrize("columns", [0, 80])
def test_long_paths_keep_the_end_that_tells_them_apart(tmp_path, columns):
    folder = "/home/somebody/.npm/_npx/0123456789abcdef/node_modules/@modelcontextprotocol/" * 2
    ends = ["/git/index.js", "/\u65e5\u672c/index.js"]
    bare = dict.fromkeys(["container", "image", "pod", "namespace", "owner"])
    servers = [server(workload=folder + end, rules={"schema.type": 1}, **bare) for end in ends]
    lines = on_terminal(columns, *saved(tmp_path, inventory("n", *servers)))
    for end, row in zip(ends, lines[1:3], strict=True):
        assert re.search(rf"^A 100  \u2026\S+{end} ", row) and len(row) <= (columns or 200)
        assert any(line.endswith(f"{end}: schema.type=1") for line in lines)
    assert len(lines[1]) - len(lines[2]) == 2, "wide characters take two columns each"


@pytest.mark.parametrize("wrap", [lambda result: result, lambda result: {"result": result}])
def test_one_page_of_a_longer_list_does_not_pass_for_the_whole(tmp_path, wrap):
    def status(cursor, *options):
        path = save(tmp_path / "page.json", wrap({"tools": [SOUND], "nextCursor": cursor}))
        return audit("--tools", path, "--fail-under", "A", *options).returncode

    assert (status(None), status(""), status("2", "--allow-unread"), status("2")) == (0, 0, 0, 1)
    (source,) = report("--tools", tmp_path / "page.json")["sources"]
    assert source["status"] == "partial" and "nextCursor" in source["problem"]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": [POOR]}}),
        "\ufeff" + json.dumps({"tools": [POOR]}, indent=2).replace("\n", "\r\n"),
        f"// ours\n[{json.dumps(POOR)},]",
        yaml.safe_dump([POOR]),
    ],
    ids=["response", "windows", "comments", "yaml"],
)
def test_every_spelling_of_a_list_has_one_grade(poor, content):
    found = report("--tools", poor, "--tools", "-", input=content)
    assert len(found["servers"]) == 2 and len(found["definitions"]) == 1


def test_fail_under_takes_a_letter_or_a_score(tmp_path, poor):
    sound = save(tmp_path / "sound.json", [SOUND])
    score = report("--tools", poor)["servers"][0]["score"]
    statuses = {"F": 0, "d": 1, "A": 1, "0": 0, str(score): 0, str(score + 1): 1}
    for bar, status in statuses.items():
        done = audit("--tools", sound, "--tools", poor, "--fail-under", bar)
        assert done.returncode == status, bar
        assert done.stdout.splitlines()[-1].startswith("failed: 1 server" if status else "passed")
    assert audit("--tools", sound, "--fail-under", "A").returncode == 0


@pytest.mark.parametrize("form", ["json", "sarif", "html"])
def test_failure_is_on_stderr_when_the_report_is_for_a_file(poor, form):
    done = audit("--tools", poor, "--tools", "absent", "--format", form, "--fail-under", "B")
    assert done.returncode == 1 and "run_shell" in done.stdout
    assert "absent: No such file" in done.stderr and "1 server scores under 80" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fail-under", "E"], "not A, B, C, D, F or a score"),
        (["--fail-under", "101"], "from 0 to 100"),
        (["--fail-under", "-1"], "from 0 to 100"),
        (["--fail-under", ""], "from 0 to 100"),
        (["--format", "xml"], "not text, json, sarif or html"),
        (["--timeout", "5"], "such as 500ms or 30s"),
        (["--parallel", "0"], "from 1 to 256"),
        (["--fail-undr", "A"], "did you mean '--fail-under'"),
        (["--allow-unread"], "goes with --fail-under"),
        (["--all-addresses"], "goes with --agent"),
        (["--header", "A: b"], "goes with --url"),
        (["--header", "secret"], "expected Name: value"),
        (["--agent", "file:///dev/null"], "http or https"),
        (["--agent", "http://me:secret@127.0.0.1:1"], "use --token-file"),
        (["--agents", "/dev/null"], "/dev/null is empty"),
        (["--token-file", "absent"], "cannot read absent"),
        (["--ca-file", "absent"], "cannot read absent"),
        (["tools.json"], "a file goes after --tools"),
        (["--"], "no command after --"),
    ],
)
def test_bad_usage_names_the_cause(poor, arguments, cause):
    done = audit("--tools", poor, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "secret" not in done.stderr


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--tools", b"", "line 1: the file is empty"),
        ("--tools", b'[\n{"name": }]', "line 2: cannot be read as JSON"),
        ("--tools", json.dumps(SOUND).encode(), "put this one tool in [ ]"),
        ("--inventory", b"", "it is empty"),
        ("--inventory", json.dumps(inventory("n")).encode("utf-16"), "save it as UTF-8"),
        ("--inventory", json.dumps(inventory("n")).encode()[:-9], "the text ends too soon"),
        ("--inventory", json.dumps([SOUND]).encode(), "goes with --tools"),
        ("--inventory", b'{"format":1,"servers":[]}', "status --inventory"),
        ("--inventory", json.dumps(inventory("n", format=2)).encode(), "newer format"),
        ("--inventory", json.dumps(inventory("n", servers=None)).encode(), "/servers is not"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_nothing_readable_is_no_input(tmp_path, option, content, cause):
    (tmp_path / "input").write_bytes(content)
    done = audit(option, "input", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("callgate: input: ") and cause in done.stderr


def test_empty_directories_are_no_input(tmp_path):
    done = audit("--inventory", tmp_path, "--state", tmp_path)
    assert done.returncode == 2
    assert "has no .json" in done.stderr and "no gate is running" in done.stderr


def test_report_that_cannot_be_written_is_a_failure(poor):
    done = audit("--tools", poor, launcher=["sh", "-c", 'exec "$@" >/dev/full', "sh"])
    assert done.returncode == 2 and "No space left" in done.stderr


def test_arguments_of_a_command_are_not_reported():
    listed = {"jsonrpc": "2.0", "result": {"tools": [SOUND]}}
    script = f"""
        require("readline").createInterface(process.stdin).on("line", (line) => {{
            const {{ id, method, params }} = JSON.parse(line), reply = {json.dumps(listed)};
            if (method === "initialize") reply.result = params;
            if (id !== undefined) console.log(JSON.stringify({{ ...reply, id }}));
        }})"""
    found = report("--", "node", "-e", script, "--", "--key=secret")
    assert found["servers"][0]["grade"] == "A" and "secret" not in json.dumps(found)


def test_text_from_servers_cannot_steer_a_terminal(tmp_path):
    fleet = hostile_fleet(tmp_path)
    done = audit("--findings", *fleet)
    shown = done.stdout + audit("--format", "json", *fleet).stderr
    assert not [c for c in shown.replace("\n", "") if unicodedata.category(c).startswith("C")]
    assert r"\u001b[2J\u0007\u000d\u000a\u009b\u202e\u200b\u{e0041}\u0000" in done.stdout


def test_json_keeps_text_from_servers_exactly(tmp_path):
    found = report(*hostile_fleet(tmp_path))
    assert (found["format"], found["kind"]) == (1, "callgate-audit")
    assert found["servers"][0]["workload"] == HOSTILE
    assert found["servers"][0]["rules"] == {HOSTILE: 2}


def test_page_holds_the_report_and_nothing_else_from_servers(tmp_path):
    fleet = hostile_fleet(tmp_path)
    page = audit("--format", "html", *fleet).stdout
    data = re.search(r'(?s)<script id="report" type="application/json">(.*?)</script>', page)[1]
    assert "<" not in data
    assert {**json.loads(data), "time": ""} == {**report(*fleet), "time": ""}
    assert "default-src 'none'" in page and not re.search(r"(src|href)=", page.replace(data, ""))


def valid_sarif(*arguments, **run):
    text = audit("--format", "sarif", *arguments, **run).stdout
    validator = ["node", ROOT / "test/clients/validate_sarif.mjs"]
    done = subprocess.run(validator, input=text, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = json.loads(text)["runs"]
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert {result["ruleId"] for result in run["results"]} <= rules
    return run


def test_sarif_points_at_the_lines_of_each_file(tmp_path):
    tool = {"name": "run_shell", "inputSchema": {"properties": {"a/~b": {}, "command": {}}}}
    files = {
        "my tools.json": json.dumps({"result": {"tools": [SOUND, tool]}}, indent=1),
        "tools.yaml": "# ours\n" + yaml.safe_dump([tool, SOUND]),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    run = valid_sarif("--tools", "./my tools.json", "--tools", "tools.yaml", cwd=tmp_path)

    lines = {}
    for result in run["results"]:
        place = result["locations"][0]["physicalLocation"]
        uri, line = place["artifactLocation"]["uri"], place["region"]["startLine"]
        text = files[uri.replace("%20", " ")].splitlines()[line - 1]
        lines[uri, result["properties"].get("pointer")] = text
    for uri in ["my%20tools.json", "tools.yaml"]:
        assert "command" in lines[uri, "/inputSchema/properties/command"]
        assert "a/~b" in lines[uri, "/inputSchema/properties/a~1~0b"]
    prints = [json.dumps(result["partialFingerprints"]) for result in run["results"]]
    assert len(set(prints)) == len(prints)


def test_sarif_of_a_fleet_says_what_is_unknown(tmp_path):
    run = valid_sarif(*hostile_fleet(tmp_path))
    kinds = ["ungraded", "unnamed", "drift", "replicas_differ", "not_covered"]
    assert {f"fleet.{kind}" for kind in kinds} < {result["ruleId"] for result in run["results"]}
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert "not JSON" in invocation["toolExecutionNotifications"][0]["message"]["text"]
    messages = "".join(result["message"]["text"] for result in run["results"])
    assert "[a] (b){{0}}" in messages and "](" not in messages and "\u202e" not in messages


def test_every_option_is_documented():
    options = re.findall(r"(?m)^  (--[a-z-]+)", audit("--help").stdout)
    manual = (ROOT / "docs/audit.md").read_text()
    assert len(options) > 10 and [option for option in options if f"`{option}" not in manual] == []

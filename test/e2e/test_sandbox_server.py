"""What `callgate sandbox` does without a container engine: definitions, the judge, and previews."""

import json
import subprocess

import pytest

from calls import encode
from collector import Collector, attributes
from host import CALLGATE, PATIENCE_S, ROOT, wait_for
from planted import token
from sandbox_rig import Sandbox, sandbox_command

TASK_TOOLS = {
    f"task_{verb}"
    for verb in ["create", "exec", "upload", "download", "list", "stop", "delete", "logs"]
}
NO_TASK = "0" * 20
DIFF = "--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-one\n+two\n"


@pytest.fixture
def engine(tmp_path):
    return tmp_path / "nothing-listens"


@pytest.fixture
def repository(tmp_path):
    repository = tmp_path / "repository"
    repository.mkdir()
    (repository / "notes.txt").write_text("one\n")
    (repository / "LICENSE").write_text("Terms\n")
    return repository


def run(command, input_=b""):
    return subprocess.run(command, input=input_, capture_output=True, timeout=PATIENCE_S)


def policy(tmp_path, **entry):
    path = tmp_path / "policy.yaml"
    path.write_text(json.dumps({"version": 1, "servers": [{"name": "tasks", **entry}]}))
    return "--policy", path


def request(id_, method, **params):
    return encode({"jsonrpc": "2.0", "id": id_, "method": method, "params": params})


@pytest.mark.parametrize("with_repository", [False, True])
def test_the_audit_gives_an_a(engine, tmp_path, repository, with_repository):
    server = sandbox_command(engine, tmp_path, *["--repo", repository] * with_repository)
    done = run([CALLGATE, "audit", "--fail-under", "100", "--format", "json", "--", *server])
    assert done.returncode == 0, done.stdout
    assert '"grade":"A"' in json.dumps(json.loads(done.stdout), separators=(",", ":"))


def test_definitions_show_the_operators_limits(engine, tmp_path):
    with Sandbox(engine, tmp_path, "--image=other", "--timeout=20s", "--lifetime=2m") as sandbox:
        tools = sandbox.tools()
    assert tools.keys() == TASK_TOOLS
    create = tools["task_create"].inputSchema["properties"]
    assert create["image"]["enum"][1] == "other" and create["lifetime_seconds"]["maximum"] == 120
    timeout = tools["task_exec"].inputSchema["properties"]["timeout_seconds"]
    assert timeout["maximum"] == timeout["default"] == 20


@pytest.mark.parametrize("major", ["1", "2"])
def test_the_typescript_clients(engine, tmp_path, repository, major):
    calls = [{"name": "task_list"}, {"name": "preview", "arguments": {"diff": DIFF}}]
    client = ["node", ROOT / "test/clients/typescript_sdk.mjs", major, json.dumps(calls)]
    done = run([*client, *sandbox_command(engine, tmp_path, "--repo", repository)])
    assert done.returncode == 0, done.stderr
    listed, previewed = json.loads(done.stdout)
    error = json.loads(listed["content"][0]["text"])["error"]
    assert listed["isError"] and (error["code"], error["retryable"]) == ("engine.unreachable", True)
    assert previewed["structuredContent"]["allowed"]


def test_calls_are_judged_and_make_records_and_spans(engine, tmp_path):
    rules = policy(tmp_path, tools={"*": "allow", "task_delete": "deny"})
    with (
        Collector() as collector,
        Sandbox(engine, tmp_path, *rules, env=collector.environment()) as sandbox,
    ):
        assert "schema.type" in sandbox.refusal("task_list", limit="hunter2")
        assert "callgate refused" in sandbox.refusal("task_delete", task_id=NO_TASK)
        assert sandbox.error("task_stop", task_id=NO_TASK)["code"] == "task.unknown"
        wait_for(lambda: len(collector.spans()) >= 3, "the spans")
    spans = [(span.name, attributes(span.attributes)) for span in collector.spans()]
    expected = [("task_list", "deny"), ("task_delete", "deny"), ("task_stop", "allow")]
    assert [(name.split()[1], found["callgate.verdict"]) for name, found in spans] == expected
    records = sandbox.records()
    assert [(record["tool"], record["verdict"]) for record in records] == expected
    assert {(record["server"], record["transport"]) for record in records} == {("tasks", "stdio")}
    assert "hunter2" not in str(records) + str(spans)


def test_audit_mode_lifts_the_policy_but_no_limit(engine, tmp_path):
    rules = policy(tmp_path, tools={"*": "allow", "task_delete": "deny"})
    with Sandbox(engine, tmp_path, *rules, "--mode=audit") as sandbox:
        assert sandbox.error("task_delete", task_id=NO_TASK)["code"] == "task.unknown"
        for tool, arguments in [
            ("task_create", {"image": "another"}),
            ("task_create", {"lifetime_seconds": 10**9}),
            ("task_download", {"task_id": NO_TASK, "path": "../x"}),
            ("task_logs", {"task_id": "../owner.json"}),
            ("task_logs", {"task_id": NO_TASK + "\n"}),
            ("task_exec", {}),
        ]:
            assert sandbox.error(tool, **arguments)["code"] == "call.argument"
    assert not any(record["enforced"] for record in sandbox.records())


def test_rules_that_strip_mask_and_kill(engine, tmp_path, repository):
    secret = token()
    (repository / secret).write_text("")
    rules = policy(tmp_path, unknown_arguments="strip", mask=["secrets"], on_violation="kill")
    operations = [{"op": "delete", "path": secret}]
    with Sandbox(engine, tmp_path, *rules, "--repo", repository) as sandbox:
        (path,) = sandbox.call("preview", operations=operations, invented=1)["paths"]
    assert path != secret and len(path) == len(secret)

    calls = request(1, "tools/call", name="task_logs") + request(2, "ping")
    done = run(sandbox_command(engine, tmp_path, *rules), calls)
    assert done.returncode == 1 and json.loads(done.stdout)["result"]["isError"]


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_odd_messages_are_answered(engine, tmp_path, mode):
    future = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    lines = [
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call",}\n',
        request(2, "resources/list"),
        request(3, "tools/list", cursor="more"),
        request(4, "tools/list", _meta=future),
        b"[" + request(5, "ping").strip() + b"]\n",
        encode({"jsonrpc": "2.0", "method": "notifications/cancelled"}),
        encode({"jsonrpc": "2.0", "id": 6, "result": {}}),
        request(7, "initialize", protocolVersion="2025-03-26"),
        request(8, "tools/call", name="task_logs", arguments={"task_id": NO_TASK}).strip(),
    ]
    done = run(sandbox_command(engine, tmp_path, "--mode", mode), b"".join(lines))
    answers = {answer["id"]: answer for answer in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 0 and len(answers) == len(done.stdout.splitlines())
    assert answers.pop(7)["result"]["protocolVersion"] == "2024-11-05"
    assert answers.pop(8)["result"]["isError"]
    codes = {id_: answer["error"]["code"] for id_, answer in answers.items()}
    assert codes == {1: -32700, 2: -32601, 3: -32602, 4: -32022, None: -32600}


@pytest.mark.parametrize(
    "option",
    [
        "--network=host",
        "--network=container:other",
        "--memory=0",
        "--pids=0",
        "--cpus=nan",
        "--workspace-size=0",
        "--timeout=0s",
        "--max-tasks=-1",
        "--image=a/../../info",
        "--image=a?b",
        "--engine=tcp://engine.invalid",
    ],
)
def test_bad_settings_are_refused(engine, tmp_path, option):
    done = run(sandbox_command(engine, tmp_path, option))
    assert done.returncode == 2 and option.split("=")[0].encode() in done.stderr


def test_preview_and_apply(engine, tmp_path, repository):
    notes = repository / "notes.txt"
    with Sandbox(engine, tmp_path, "--repo", repository) as sandbox:
        assert sandbox.tools().keys() == TASK_TOOLS | {"preview", "apply"}
        first = sandbox.call("preview", diff=DIFF)
        edit = {"op": "edit", "path": "notes.txt", "old": "one", "new": "three"}
        rival = sandbox.call("preview", operations=[edit])
        assert first["allowed"] and rival["allowed"] and first["paths"] == ["notes.txt"]

        id_ = first["proposal_id"]
        assert sandbox.error("apply", proposal_id=id_)["code"] == "call.unconfirmed"
        assert sandbox.call("apply", proposal_id=id_, dry_run=True)["dry_run"]
        assert notes.read_text() == "one\n"
        for _ in range(2):
            landed = sandbox.call("apply", proposal_id=id_, confirm=True, idempotency_key="key")
            assert landed == {"paths": ["notes.txt"], "dry_run": False}

        def why_not(proposal):
            return sandbox.error("apply", proposal_id=proposal["proposal_id"], confirm=True)

        assert why_not(first)["message"].startswith("preview.reused: the proposal")
        assert "preview.stale" in why_not(rival)["message"]
        licence = sandbox.call("preview", operations=[{"op": "delete", "path": "LICENSE"}])
        assert not licence["allowed"] and "LICENSE" in licence["diagnostics"]
        assert why_not(licence)["code"] == "proposal.refused"
        assert not sandbox.call("preview", diff="nonsense")["allowed"]
        assert sandbox.error("preview")["code"] == "call.argument"
        assert sandbox.error("preview", diff=json.dumps([edit]))["code"] == "call.argument"
    assert notes.read_text() == "two\n" and (repository / "LICENSE").read_text() == "Terms\n"


def test_previews_follow_the_policy(engine, tmp_path, repository):
    rules = policy(
        tmp_path, preview={"repository": str(repository), "checks": {"protected": ["notes.*"]}}
    )
    with Sandbox(engine, tmp_path, *rules) as sandbox:
        assert sandbox.call("preview", diff=DIFF)["rule"] == "preview.protected"
    done = run(sandbox_command(engine, tmp_path, *rules, "--repo", tmp_path))
    assert done.returncode == 2 and str(repository).encode() in done.stderr

"""Asks `callgate check` which rule, if any, refuses a call."""

import json
import re
import subprocess

from calls import encode
from host import CALLGATE, PATIENCE_S, ROOT


def request(target, arguments):
    """`target` is a tool's name, or a method."""
    is_method = target in ("resources/read", "prompts/get")
    params = arguments if is_method else {"name": target, "arguments": arguments}
    method = target if is_method else "tools/call"
    return encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def entry(**keys):
    return json.dumps({"version": 1, "servers": [{"name": "test", **keys}]})


def results(directory, policy, calls, tools=None, options=(), **popen):
    """For each (target, arguments), "allow" or the rule. By default a tool takes anything."""
    anything = {"additionalProperties": True}
    names = {target for target, _ in calls}
    tools = tools or [{"name": name, "inputSchema": anything} for name in names]
    (directory / "tools.json").write_text(json.dumps(tools))
    (directory / "policy.yaml").write_text(policy)
    files = ["--policy", directory / "policy.yaml", "--tools", directory / "tools.json"]
    done = subprocess.run(
        [CALLGATE, "check", *files, *options],
        input=b"".join(request(*call) for call in calls),
        capture_output=True,
        timeout=PATIENCE_S,
        **{"cwd": directory, "env": {"HOME": str(directory / "home")}, **popen},
    )
    assert done.returncode in (0, 1), done.stderr.decode()
    records = [json.loads(line) for line in done.stdout.splitlines()]
    return ["allow" if record["verdict"] == "allow" else record["rule"] for record in records]


def assert_results(directory, policy, cases, **details):
    """Each case is (target, arguments, result)."""
    calls = [case[:2] for case in cases]
    found = results(directory, policy, calls, **details)
    assert [(*call, result) for call, result in zip(calls, found, strict=True)] == list(cases)


def documented_examples(page):
    """Each policy on the page, with the cases in the table that follows it."""
    examples = re.findall(r"```yaml\n(.*?)```\n\n(.*?)\n\n", (ROOT / page).read_text() + "\n", re.S)
    for policy, table in examples:
        rows = re.findall(r"^\| `(.+?)` \| `(.+)` \| `(.+?)` \|$", table, re.M)
        assert rows, f"an example in {page} has no table of calls"
        yield policy, [(tool, json.loads(arguments), result) for tool, arguments, result in rows]

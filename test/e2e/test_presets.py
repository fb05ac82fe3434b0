"""What each preset refuses, and that `baseline` refuses no ordinary call to a real server."""

import json
import os
import re
from pathlib import Path

import pytest

from host import ROOT
from offline_rules import assert_results, documented_examples, entry, results

TOOL_LISTS = Path(os.environ.get("CALLGATE_DATA", ROOT.parent / "shared/data")) / "tools"
TOKEN = "ghp_" + "a1" * 18
PAGE = "0123abcd-0123-abcd-0123-0123456789ab"

CASES = {
    "baseline": [
        ("open", {"url": "http://localhost:3000", "path": "../src/.env"}, "allow"),
        ("open", {"imageUrl": "http://0xa9fea9fe/"}, "url.private"),
        ("open", {"filePaths": ["a", "~/.ssh/id_ed25519"]}, "path.denied"),
        ("move_file", {"source": "/home/a/.ssh", "destination": "a"}, "path.denied"),
        ("resources/read", {"uri": "memo://insights"}, "allow"),
        ("resources/read", {"uri": "file:///etc/%73hadow"}, "path.denied"),
    ],
    "strict": [
        ("note", {"text": "hello"}, "allow"),
        ("note", {"lines": [{"text": TOKEN}]}, "argument.secret"),
        ("prompts/get", {"name": "a", "arguments": {"text": TOKEN}}, "argument.secret"),
    ],
    "filesystem": [
        ("read_file", {"path": "/srv/data/.git/HEAD"}, "allow"),
        ("write_file", {"path": "/srv/data/.git/hooks/pre-commit"}, "path.denied"),
        ("read_multiple_files", {"paths": ["/srv/data/a", "/srv/b"]}, "path.outside"),
        ("move_file", {"source": "/srv/data/a", "destination": "/srv/b"}, "path.outside"),
        ("resources/read", {"uri": "file:///srv/b"}, "path.outside"),
        ("resources/read", {"uri": "FILE:///srv/b"}, "argument.regex"),
    ],
    "git": [
        ("git_commit", {"repo_path": "/srv/data", "message": "Fix `a()` - it's $5"}, "allow"),
        ("git_log", {"repo_path": "/srv/data", "start_timestamp": "2 weeks ago"}, "allow"),
        ("git_show", {"revision": "stash@{1}^"}, "allow"),
        ("git_add", {"files": ["a", "--all"]}, "argument.option"),
        ("git_clone", {"url": "ext::true"}, "argument.regex"),
        ("git_push", {"force": True}, "argument.equals"),
    ],
    "fetch": [
        ("fetch", {"url": "https://example.com/?q=a"}, "allow"),
        ("fetch", {"url": "http://localhost"}, "url.private"),
        ("fetch", {"url": f"https://example.com/?q={TOKEN}"}, "argument.secret"),
    ],
    "shell": [
        ("run", {"command": "ls -l", "timeout": 5}, "allow"),
        ("run", {"args": ["a", "b|c"]}, "argument.shell"),
        ("ping", {"host": "-f"}, "argument.option"),
    ],
    "database": [
        ("read_query", {"query": "SELECT 1"}, "allow"),
        ("describe_table", {"table_name": "shop.größen"}, "allow"),
        ("query-docs", {"query": "how do I drop a table?"}, "allow"),
        ("read_query", {"query": "DELETE FROM t"}, "argument.sql"),
        ("describe_table", {"table_name": "t); --"}, "argument.regex"),
        ("write_query", {"query": "SELECT 1"}, "policy.tool_denied"),
    ],
    "playwright": [
        ("browser_navigate", {"url": "http://localhost:3000"}, "allow"),
        ("browser_tabs", {"url": "about:blank"}, "allow"),
        ("browser_snapshot", {"filename": "out/page.md"}, "allow"),
        ("browser_navigate", {"url": "file:///etc/hosts"}, "url.scheme"),
        ("browser_snapshot", {"filename": "out/../../page.md"}, "argument.regex"),
        ("browser_file_upload", {"paths": ["/srv/b"]}, "path.outside"),
        ("browser_run_code_unsafe", {"code": "1"}, "policy.tool_denied"),
    ],
    "notion": [
        ("API-patch-page", {"page_id": PAGE, "archived": False}, "allow"),
        ("API-retrieve-a-page", {"page_id": "../users"}, "argument.regex"),
        ("API-patch-page", {"page_id": PAGE, "in_trash": True}, "argument.equals"),
        ("API-delete-a-block", {"block_id": PAGE}, "approval.pending"),
    ],
    "owasp-mcp-top10": [
        ("fetch", {"url": "https://example.com"}, "allow"),
        ("run", {"command": "a; b"}, "argument.shell"),
        ("read_file", {"path": "/srv/data/a"}, "allow"),
        ("fetch", {"url": "https://example.com"}, "order.forbidden"),
    ],
    "owasp-agentic-top10": [
        ("note", {"text": "hello"}, "allow"),
        ("note", {"text": TOKEN}, "argument.secret"),
        ("delete_user", {}, "approval.pending"),
        ("execute_code", {}, "approval.pending"),
    ],
}


@pytest.mark.parametrize("preset", CASES)
def test_preset(tmp_path, preset):
    assert_results(tmp_path, entry(presets=[preset], roots=["/srv/data"]), CASES[preset])


def test_read_only(tmp_path):
    hints = {"look": {"readOnlyHint": True}, "write_file": {"readOnlyHint": True}, "poke": {}}
    tools = [{"name": name, "inputSchema": {}, "annotations": hints[name]} for name in hints]
    found = results(tmp_path, entry(presets=["read-only"]), [(name, {}) for name in hints], tools)
    assert found == ["allow", "policy.tool_denied", "policy.tool_denied"]


def test_without_roots_only_denied_paths_are_refused(tmp_path):
    (tmp_path / "innocent").symlink_to(".ssh/key")
    cases = [
        ("read_file", {"path": "/srv/b"}, "allow"),
        ("read_file", {"path": f"{tmp_path}/innocent"}, "path.denied"),
        ("read_file", {"path": "notes/a.txt"}, "argument.glob"),
        ("write_file", {"path": "a.txt"}, "argument.glob"),
    ]
    assert_results(tmp_path, entry(presets=["filesystem"]), cases)


def test_the_reference_has_every_preset_and_owasp_item(tmp_path):
    page = (ROOT / "docs/presets.md").read_text()
    names = {path.stem for path in (ROOT / "presets").glob("*.yaml")}
    assert names == {*CASES, "read-only", "redact"}
    assert all(f"| `{name}` |" in page for name in names)
    items = [f"{prefix}{number:02}" for prefix in ("MCP", "ASI") for number in range(1, 11)]
    assert re.findall(r"^\| ((?:MCP|ASI)\d\d) ", page, re.M) == items
    (example,) = documented_examples("docs/presets.md")
    assert_results(tmp_path, *example)


CONTENT = [
    'Never commit ~/.ssh/id_rsa or /etc/shadow; it\'s "unsafe" & costs $5 (see #4).\n- a\n- b',
    "() => { return fetch(`http://169.254.169.254/${a}`) && b | c; } // DROP TABLE t; --",
    "rm -rf ../build && curl -H 'Authorization: Bearer $TOKEN' http://localhost > /dev/null",
    "",
]
URLS = ["http://localhost:3000/a?b=c#d", "about:blank", "192.168.1.5:8080", "https://bücher.de/ä"]
PATHS = ["/home/a/app/(auth)/[id].tsx", "../shots/a b.png", "~/work/.env.example", "C:\\a\\b.txt"]


def ordinary_value(schema, root, name, variant, depth=0):
    """Fills in every property, with text that suits its name."""
    schema = schema if isinstance(schema, dict) else {}
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step]
        return ordinary_value(target, root, name, variant, depth)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return ordinary_value(choices[variant % len(choices)], root, name, variant, depth)
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return choices[variant % len(choices)]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        members = schema.get("properties", {}) if depth < 6 else {}
        return {key: ordinary_value(members[key], root, key, variant, depth + 1) for key in members}
    if kind == "array":
        item = ordinary_value(schema.get("items"), root, name, variant, depth + 1)
        return [item] * schema.get("minItems", 1)
    if kind == "string":
        is_path = re.search("path|file", name, re.I)
        return (URLS if "url" in name.lower() else PATHS if is_path else CONTENT)[variant]
    return {"boolean": True, "null": None}.get(kind, max(1, schema.get("minimum", 1)))


def real_servers():
    paths = sorted(TOOL_LISTS.glob("*.json"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"{TOOL_LISTS} is absent"))
    return [pytest.param(path, id=path.stem) for path in paths] or [absent]


@pytest.mark.parametrize("path", real_servers())
def test_baseline_refuses_no_ordinary_call(tmp_path, path):
    listing = json.loads(path.read_text())
    calls = [
        (tool["name"], ordinary_value(tool["inputSchema"], tool["inputSchema"], "", variant))
        for tool in listing.get("result", listing)["tools"]
        for variant in range(len(CONTENT))
    ]
    # Without the contracts, so that a value which misses some pattern still reaches the preset.
    assert_results(tmp_path, entry(presets=["baseline"]), [(*call, "allow") for call in calls])
    with_contracts = results(tmp_path, entry(presets=["baseline"]), calls, listing)
    assert with_contracts == results(tmp_path, entry(), calls, listing)

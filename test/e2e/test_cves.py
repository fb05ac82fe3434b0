"""For each CVE that a rule reaches, a harmless call of its class and a benign twin.

Where a CVE's record names no tool or argument, the names here are made up and show the class only.
"""

import json

import pytest

from calls import Call, assert_ran, assert_recorded, assert_refused
from host import GUEST, ROOT
from offline_rules import entry, results

INSIDE, OUTSIDE = "/srv/data/a", "/srv/other/a"
PUBLIC = "https://example.com/"
ARITHMETIC = {"regex": r"^[0-9+\-*/(). ]+$"}

# By the rule that refuses: CVE, preset or rule, tool, argument, benign value, refused value.
CASES = {
    "path.outside": [
        ("2025-53109", "filesystem", "read_file", "path", "{tmp}/data/a", "{tmp}/data/link"),
        ("2025-53110", "filesystem", "read_file", "path", INSIDE, "/srv/data-old/a"),
        ("2025-68143", "git", "git_init", "repo_path", INSIDE, OUTSIDE),
        ("2025-68145", "git", "git_status", "repo_path", INSIDE, "/srv/data/../other"),
        (
            "2026-27825",
            "filesystem",
            "confluence_download_attachment",
            "download_path",
            INSIDE,
            OUTSIDE,
        ),
        ("2026-33989", "filesystem", "mobile_save_screenshot", "saveTo", INSIDE, OUTSIDE),
        (
            "2026-33989",
            {"within": "roots"},
            "mobile_start_screen_recording",
            "output",
            INSIDE,
            OUTSIDE,
        ),
    ],
    "url.private": [
        ("2025-65513", "fetch", "fetch_html", "url", PUBLIC, "http://[::ffff:127.0.0.1]/"),
        ("2025-5276", "fetch", "webpage-to-markdown", "url", PUBLIC, "http://10.0.0.1/"),
        ("2026-26118", "fetch", "get_resource", "url", PUBLIC, "http://service.internal/"),
    ],
    "url.scheme": [
        ("2026-35394", "fetch", "mobile_open_url", "url", PUBLIC, "tel:5550100"),
    ],
    "argument.shell": [
        ("2025-53107", "git", "git_log", "branch", "main", "main; true"),
        ("2025-53355", "shell", "kubectl_scale", "name", "web", "web$(true)"),
        ("2025-53967", "shell", "get_figma_data", "fileKey", "a1B2", 'a1B2"|true"'),
        ("2025-5277", "shell", "execute_command", "command", "aws s3 ls", "aws s3 ls && true"),
        ("2025-53818", "shell", "add_comment", "body", "Looks good", "Looks `true`"),
        ("2025-52573", "shell", "ui_tap", "duration", "0.5", "0.5; true"),
        ("2025-54994", "shell", "which-app-on-port", "port", "8080", "8080\ntrue"),
        ("2026-5023", "shell", "getRemoteCodebase", "repo", "user/project", "user/project|true"),
        ("2026-6980", "shell", "run_git", "command", "git status", "git status & true"),
    ],
    "argument.option": [
        ("2025-68144", "git", "git_diff", "target", "main", "--stat"),
        ("2026-85626", "git", "git_show", "object", "HEAD", "--stat"),
        ("2026-39884", "shell", "port_forward", "resourceName", "web", "web --help"),
    ],
    "argument.regex": [
        ("2026-44717", ARITHMETIC, "calculate", "expression", "(1 + 2) * 3", "len('a')"),
    ],
    "argument.sql": [
        ("2025-59333", "database", "read_query", "query", "SELECT 1", "SELECT 1; DELETE FROM t"),
        ("2026-61788", "database", "execute_sql", "sql", "SELECT abs(1)", "SELECT setval('s', 1)"),
    ],
}


@pytest.mark.parametrize(
    "rule, case",
    [pytest.param(rule, case, id=f"CVE-{case[0]}") for rule in CASES for case in CASES[rule]],
)
def test_class_is_refused(tmp_path, rule, case):
    _, guard, tool, argument, benign, refused = case
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(OUTSIDE)
    benign, refused = (text.replace("{tmp}", str(tmp_path)) for text in (benign, refused))
    own_rule = {"tools": {tool: {"arguments": {f"/{argument}": guard}}}}
    keys = {"presets": [guard]} if isinstance(guard, str) else own_rule
    policy = entry(roots=["/srv/data", str(tmp_path / "data")], **keys)
    calls = [(tool, {argument: benign}), (tool, {argument: refused})]
    assert results(tmp_path, policy, calls) == ["allow", rule]


LOCAL_PAGE = ["Host: localhost:3000", "Origin: http://localhost:3000"]
REBOUND_PAGE = ["Host: rebound.example:3000", "Origin: http://rebound.example:3000"]
BASELINE = {"presets": ["baseline"]}

# CVE, keys of the entry, benign headers, refused headers, the rule that refuses.
HEAD_CASES = [
    ("2025-66414", BASELINE, LOCAL_PAGE, REBOUND_PAGE, "http.origin"),
    ("2025-66416", BASELINE, LOCAL_PAGE[:1], REBOUND_PAGE, "http.origin"),
    ("2026-11624", {"http": {"hosts": "localhost"}}, LOCAL_PAGE, REBOUND_PAGE[:1], "http.host"),
    (
        "2025-49596",
        BASELINE,
        LOCAL_PAGE,
        ["Host: 0.0.0.0:6277", "Origin: https://page.example"],
        "http.origin",
    ),
    (
        "2026-27826",
        {"http": {"headers": {"X-Atlassian-*-Url": {"url": "public"}}}},
        [f"X-Atlassian-Jira-Url: {PUBLIC}"],
        ["X-Atlassian-Confluence-Url: http://169.254.169.254/"],
        "http.header",
    ),
]


@pytest.mark.parametrize("case", HEAD_CASES, ids=lambda case: f"CVE-{case[0]}")
def test_head_is_refused(tmp_path, case):
    def outcome(keys, headers):
        options = [f"--header={header}" for header in headers]
        return results(tmp_path, entry(**keys), [("search", {})], options=options)

    _, keys, benign, refused, rule = case
    assert outcome({}, refused) == ["allow"]
    assert outcome(keys, benign) == ["allow"]
    assert outcome(keys, refused) == [rule]


AFFECTED_SERVER = ROOT / "test/node_modules/affected-filesystem-server/dist/index.js"


def read_file(path, rule=None):
    return Call({"path": str(path)}, rule, rule and "/path", "read_file", tagged=False)


@pytest.mark.gate
@pytest.mark.skipif(GUEST, reason="its runtime starts too slowly under emulation")
@pytest.mark.parametrize(
    "escape", ["data/link", "data-old/private"], ids=["CVE-2025-53109", "CVE-2025-53110"]
)
def test_affected_filesystem_server(trial, escape):
    top = trial.path("scratch")
    for name, content in {"data/public": "for all", "data-old/private": "for nobody"}.items():
        (top / name).parent.mkdir(parents=True)
        (top / name).write_text(content)
    (top / "elsewhere").write_text("for nobody")
    (top / "data/link").symlink_to("../elsewhere")
    policy = trial.policy({"name": "files", "presets": ["filesystem"], "roots": [f"{top}/data"]})
    # The shell drops the rig's last argument, which this server would take for a directory.
    command = ["sh", "-c", 'exec node "$0" "$1"', AFFECTED_SERVER, top / "data"]
    server = trial.run(command, *policy)
    benign, escaping = read_file(top / "data/public"), read_file(top / escape, "path.outside")

    server.call(escaping, benign)

    assert_ran(server.answer(benign.id)["result"])
    assert "for all" in json.dumps(server.answer(benign.id))
    assert (b"for nobody" in server.received) is not trial.gated
    if trial.gated:
        assert_refused(server.answer(escaping.id)["result"], escaping)
        assert_recorded(trial.record(escaping.id), escaping)

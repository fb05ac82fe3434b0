"""Official clients, talking through the gate to servers on the official SDKs."""

import json
import subprocess
import sys

import pytest

from calls import Call, assert_ran, assert_recorded, assert_refused, assortment
from host import GUEST, PATIENCE_S, ROOT
from rig import NATIVE

pytestmark = pytest.mark.gate

CLIENTS = {
    "python": [sys.executable, ROOT / "test/clients/python_sdk.py"],
    "typescript-1": ["node", ROOT / "test/clients/typescript_sdk.mjs", "1"],
    "typescript-2": ["node", ROOT / "test/clients/typescript_sdk.mjs", "2"],
}
FILESYSTEM = ["node", ROOT / "test/node_modules/.bin/mcp-server-filesystem"]
PYTHON_SERVER = [sys.executable, ROOT / "test/servers/python_sdk.py"]
STATELESS_SERVER = ["node", ROOT / "test/servers/stateless.mjs"]

slow_to_start = pytest.mark.skipif(GUEST, reason="its runtime starts too slowly under emulation")


def drive(trial, client, calls, server, **popen):
    plan = json.dumps([call.params for call in calls])
    command = [*CLIENTS[client], plan, *trial.under_run(), *server]
    done = trial.complete(command, timeout=2 * PATIENCE_S, **popen)
    assert done.returncode == 0
    return json.loads(done.stdout)


def assert_judged(trial, calls, results):
    for call, result, record in zip(calls, results, trial.decisions(), strict=True):
        if call.rule:
            assert_refused(result, call)
        else:
            assert_ran(result)
        assert_recorded(record, call)
        assert (record["tool"], record["transport"]) == (call.tool, "stdio")


def check_marking_server(trial, client, server):
    calls, effects = assortment(), trial.path("effects")
    results = drive(trial, client, calls, [*server, effects])
    due = [call.tag for call in calls if not (trial.gated and call.rule)]
    assert effects.read_text().split() == due
    if trial.gated:
        assert_judged(trial, calls, results)


def file_call(tool, rule=None, pointer=None, **arguments):
    return Call(arguments, rule, pointer, tool, tagged=False)


@pytest.mark.parametrize(
    "client, server",
    [
        pytest.param("typescript-1", FILESYSTEM, id="typescript"),
        pytest.param("python", FILESYSTEM, id="python", marks=slow_to_start),
        pytest.param(
            "typescript-1",
            ["npx", "--offline", "--no", "mcp-server-filesystem"],
            id="npx",
            marks=slow_to_start,
        ),
    ],
)
def test_filesystem_server(trial, client, server):
    files = trial.path("files")
    files.mkdir()
    for name in ("notes", "journal"):
        (files / name).write_text("old")
    notes, journal, fresh = (str(files / name) for name in ("notes", "journal", "fresh"))
    edits = [{"oldText": "old", "newText": "edited"}]
    invented = "schema.unknown_argument"
    calls = [
        # The server drops arguments that it does not know, so both of these destroy data.
        file_call("edit_file", invented, "/dry_run", path=notes, edits=edits, dry_run=True),
        file_call("write_file", invented, "/append", path=journal, content="more", append=True),
        file_call("write_file", "schema.type", "/content", path=fresh, content=7),
        file_call("delete_file", "contract.unknown_tool", path=notes),
        file_call("write_file", path=fresh, content="new"),
    ]

    results = drive(trial, client, calls, [*server, files], cwd=ROOT / "test")

    contents = {path.name: path.read_text() for path in files.iterdir()}
    if trial.gated:
        assert contents == {"notes": "old", "journal": "old", "fresh": "new"}
        assert_judged(trial, calls, results)
    else:
        assert contents == {"notes": "edited", "journal": "more", "fresh": "new"}
        # The server answers these two if it sees them; gated, the only answers are ours.
        assert all(result["isError"] for result in results[2:4])


@pytest.mark.parametrize("client", ["python", pytest.param("typescript-1", marks=slow_to_start)])
def test_python_server(trial, client):
    check_marking_server(trial, client, PYTHON_SERVER)


@slow_to_start
def test_python_client_with_native_server(trial):
    check_marking_server(trial, "python", [NATIVE])


@slow_to_start
def test_stateless_client_and_server(trial):
    version = subprocess.check_output(["node", "--version"], text=True, timeout=PATIENCE_S)
    if int(version[1:].split(".")[0]) < 20:
        pytest.skip("the 2.x SDK needs Node.js 20")
    check_marking_server(trial, "typescript-2", STATELESS_SERVER)

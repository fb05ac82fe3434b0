"""Where contracts come from: tools/list, --tools and --state."""

import pytest

from calls import MARK_TOOL, Call, assortment, good, unknown_tool, wrong_type
from host import scaled, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate

VERSIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
TOOLS_FILES = {
    "response": {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MARK_TOOL]}},
    "result": {"tools": [MARK_TOOL]},
    "array": [MARK_TOOL],
}


@pytest.mark.parametrize("version", scaled(VERSIONS, guest=VERSIONS[:1]))
def test_versions_with_a_handshake(trial, version):
    server = trial.server([*trial.under_run(), NATIVE])
    server.handshake(version)
    server.call(*assortment())
    server.verify()


def test_stateless_calls(trial):
    server = trial.server([*trial.under_run(), NATIVE])
    server.list_tools(_meta=STATELESS_META)
    server.call(*assortment(meta=STATELESS_META))
    server.verify()
    if trial.gated:
        refusals = [server.answer(call.id)["result"] for call in server.calls if call.rule]
        assert {refusal["resultType"] for refusal in refusals} == {"complete"}


def test_every_page_is_learned(trial):
    server = trial.server([*trial.under_run(), NATIVE, "--pages"])
    tools = server.handshake()
    assert len(tools) == 3
    for tool in tools:
        server.call(wrong_type(tool=tool), good(tool=tool))
    server.call(unknown_tool())
    server.verify()


def test_changed_list_replaces_the_old_one(trial):
    server = trial.run([NATIVE, "--pages", "--after=1", "--then=change-list"])
    server.call(unknown_tool("shred"), good(tool="erase"))
    wait_for(lambda: server.notifications, "list_changed", server.receive)
    assert server.list_tools() == ["mark", "stamp", "shred"]
    server.call(good(tool="shred"), wrong_type(tool="shred"), unknown_tool("erase"), good())
    server.verify()


@pytest.mark.parametrize("form", scaled(list(TOOLS_FILES), guest=["response"]))
def test_tools_file(trial, form):
    tools = trial.file("tools.json", TOOLS_FILES[form])
    server = trial.server([*trial.under_run("--tools", tools), NATIVE])
    server.call(*assortment())
    server.verify()


def test_run_refuses_calls_until_it_has_seen_a_list(trial):
    server = trial.server([*trial.under_run(), NATIVE])
    server.initialize()
    server.call(Call(rule="contract.unknown"))
    server.list_tools()
    server.call(good())
    server.verify()


def test_agent_allows_calls_until_it_has_seen_a_list(trial):
    server = trial.server([NATIVE])
    trial.agent("--pid", server.process.pid)
    server.initialize()
    server.call(Call({"count": "three"}))
    server.list_tools()
    server.call(wrong_type())
    server.verify()


def server_known_to_a_past_agent(rig, state):
    server = rig.server([NATIVE])
    agent = rig.agent("--pid", server.process.pid, "--state", state)
    server.handshake()
    server.call(wrong_type(), good())
    rig.stop(agent)
    return server


def test_state_outlives_the_agent(trial):
    state = trial.path("state")
    server = server_known_to_a_past_agent(trial, state)
    trial.agent("--pid", server.process.pid, "--state", state)
    server.call(*assortment())
    server.verify()


def test_state_of_one_server_is_not_applied_to_another(rig):
    state = rig.path("state")
    server_known_to_a_past_agent(rig, state).verify()
    other = rig.server([NATIVE])
    rig.agent("--pid", other.process.pid, "--state", state)
    other.call(Call({"count": "three"}))
    other.verify()


@pytest.mark.parametrize("damage", scaled(["truncated", "binary"], guest=["truncated"]))
def test_corrupt_state_is_reported_and_learned_again(rig, damage):
    state = rig.path("state")
    server = server_known_to_a_past_agent(rig, state)
    saved = [path for path in state.rglob("*") if path.is_file() and path.stat().st_size]
    assert saved
    for path in saved:
        half = path.read_bytes()[: path.stat().st_size // 2]
        path.write_bytes(half if damage == "truncated" else bytes(range(256)))

    rig.agent("--pid", server.process.pid, "--state", state)
    server.call(Call({"count": "three"}))
    server.list_tools()
    server.call(wrong_type(), good())
    server.verify()
    wait_for(lambda: any("state" in gap["kind"] for gap in rig.events("gap")), "a gap record")

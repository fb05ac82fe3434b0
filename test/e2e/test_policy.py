"""What a policy changes on a live server."""

import json
import signal

import pytest

from calls import Call, assert_refused, assortment, good, wrong_type
from host import PATIENCE_S, SERVERS
from rig import NATIVE

pytestmark = pytest.mark.gate


def denied(tool):
    return Call(rule="policy.", tool=tool)


def test_invented_arguments_are_stripped(trial):
    read_log = trial.path("read")
    policy = trial.policy({"name": "native", "unknown_arguments": "strip"})
    server = trial.run([NATIVE, f"--read-log={read_log}"], *policy)
    call = Call({"force": {"really": [True]}, "count": 3, "quietly": "yes"})
    server.call(wrong_type(), call)
    server.verify()

    arguments = json.loads(read_log.read_text().splitlines()[-1])["params"]["arguments"]
    if trial.gated:
        assert arguments == {"tag": call.tag, "count": 3}
        assert trial.record(call.id)["verdict"] == "strip"
    else:
        assert arguments == call.params["arguments"]


def test_invented_arguments_can_be_allowed(trial):
    server = trial.run([NATIVE], *trial.policy({"name": "native", "unknown_arguments": "allow"}))
    server.call(Call({"force": True}), wrong_type())
    server.verify()


def test_violation_kills(trial):
    server = trial.run([NATIVE], *trial.policy({"name": "native", "on_violation": "kill"}))
    first, fatal = good(), wrong_type()
    server.call(first, fatal)
    if not trial.gated:
        server.verify()
        return
    assert server.process.wait(PATIENCE_S) in (-signal.SIGKILL, 128 + signal.SIGKILL)
    assert list(server.effects()) == [first.tag]
    assert_refused(server.answer(fatal.id)["result"], fatal)
    assert trial.record(fatal.id)["verdict"] == "kill"


def test_denied_tool(trial):
    policy = trial.policy({"name": "native", "tools": {"*": "allow", "erase": "deny"}})
    server = trial.run([NATIVE], *policy)
    server.call(denied("erase"), good(), good(tool="stamp"))
    server.verify()


def test_unlisted_tool(trial):
    server = trial.run([NATIVE], *trial.policy({"name": "native", "tools": {"ma*": "allow"}}))
    server.call(denied("erase"), good(), denied("stamp"))
    server.verify()


def test_run_can_allow_calls_without_a_contract(trial):
    entry = {"name": "native", "unknown_contract": "allow", "tools": {"mark": "allow"}}
    server = trial.server([*trial.under_run(*trial.policy(entry)), NATIVE])
    server.call(Call({"count": "three"}), denied("erase"))
    server.verify()


def test_agent_can_refuse_calls_without_a_contract(trial):
    server = trial.server([NATIVE])
    policy = trial.policy({"name": "native", "unknown_contract": "deny"})
    trial.agent("--pid", server.process.pid, *policy)
    server.call(Call(rule="contract.unknown"))
    server.list_tools()
    server.call(good())
    server.verify()


def test_server_option_picks_the_entry(trial):
    policy = trial.policy(
        {"name": "lax", "match": {"cmdline": "*native*"}},
        {"name": "tight", "match": {"cmdline": "*other*"}, "tools": {"mark": "allow"}},
    )
    server = trial.run([NATIVE], *policy, "--server", "tight")
    server.call(denied("erase"), good())
    server.verify()


@pytest.mark.parametrize("match", [{"cmdline": "*--pages*"}, {"exe": "*/native"}], ids=min)
def test_matched_server_is_gated_from_its_first_request_and_others_only_audited(trial, match):
    policy = trial.policy({"name": "chosen", "match": match})
    trial.agent("--cgroup", trial.scope, *policy, *trial.known_tools())

    matched = trial.server([NATIVE, "--pages"], waiting=[wrong_type()])
    matched.call(*assortment())
    matched.verify()
    if trial.gated:
        assert {trial.record(call.id)["server"] for call in matched.calls} == {"chosen"}

    unmatched = trial.server([SERVERS / "native-musl"])
    unmatched.handshake()
    unmatched.call(*assortment())
    unmatched.verify(enforced=False)

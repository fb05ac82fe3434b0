"""Roles, hours, rates, order and handles: the examples in the docs, and on live servers."""

import json
import os
import re
import signal
import subprocess

import pytest

from calls import encode
from host import CALLGATE, PATIENCE_S, wait_for
from shop import SHOP, call_to, example, open_shop, section, write_policy

PAGE = "history.md"
TOOLS = ("list_orders", "cancel_order", "refund", "read_customer", "send_mail")


def transcript(steps):
    """A step is a tool with any arguments, or the JSON that the call before it returned."""
    for number, step in enumerate(steps):
        if step.startswith("{"):
            result = {"content": [], "structuredContent": json.loads(step)}
            yield {"jsonrpc": "2.0", "id": number - 1, "result": result}
        else:
            name, _, arguments = step.partition(" ")
            params = {"name": name, "arguments": json.loads(arguments or "{}")}
            yield {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}


@pytest.mark.parametrize("heading", ["Roles", "Hours", "Rates and budgets", "Order", "Handles"])
def test_documented_example(heading, tmp_path):
    schema = {"additionalProperties": True}
    (tmp_path / "tools").write_text(json.dumps([{"name": t, "inputSchema": schema} for t in TOOLS]))
    (tmp_path / "policy").write_text(example(PAGE, heading))
    table = section(PAGE, heading).split("| `check` options")[1].split("\n\n")[0]
    rows = table.splitlines()[2:]
    assert rows
    for row in rows:
        options, steps, (outcome,) = (re.findall("`(.*?)`", cell) for cell in row.split("|")[1:4])
        done = subprocess.run(
            [CALLGATE, "check", "--policy=policy", "--tools=tools", *" ".join(options).split()],
            input=b"".join(map(encode, transcript(steps))),
            stdout=subprocess.PIPE,
            cwd=tmp_path,
            timeout=PATIENCE_S,
        )
        *earlier, last = (
            json.loads(line).get("rule", "allow") for line in done.stdout.splitlines()
        )
        assert set(earlier) <= {"allow"} and last == outcome, row


@pytest.mark.gate
def test_roles_know_the_live_caller(trial):
    us = {"exe": os.readlink("/proc/self/exe"), "uid": os.geteuid()}
    policy = {
        "version": 1,
        "roles": {"us": {"caller": us, "workload": "*/shop.py"}, "them": {"caller": {"uid": 4321}}},
        "servers": [
            {"name": "shop", "tools": {"refund": {"roles": "us"}, "send_mail": {"roles": "them"}}}
        ],
    }
    server = trial.run(SHOP, "--policy", trial.file("policy.json", policy))
    server.call(call_to("refund"), call_to("send_mail", "role.missing"))
    server.verify()


@pytest.mark.gate
def test_a_rate_spans_replicas_and_a_reload(trial):
    def policy(tools):
        return f"version: 1\nservers:\n- name: shop\n  tools:\n{tools}"

    path = write_policy(trial, policy("    refund: {rate: 2/h}\n"))
    agent = trial.agent("--cgroup", trial.scope, "--policy", path)
    first, second = open_shop(trial), open_shop(trial)
    first.call(call_to("refund"))
    second.call(call_to("refund"), call_to("refund", "rate.exceeded"))
    first.call(refused := call_to("refund", "rate.exceeded"))

    if agent:
        assert 0 < trial.record(refused.id)["retry_after_ms"] <= 3_600_000
        write_policy(trial, policy("    send_mail: deny\n    refund: {rate: 3/h}\n")).replace(path)
        agent.send_signal(signal.SIGHUP)
        wait_for(lambda: trial.events("reload"), "the reload")
    first.call(call_to("refund"), call_to("refund", "rate.exceeded"))
    first.verify()
    second.verify()


@pytest.mark.gate
def test_order_follows_a_client_from_server_to_server(trial):
    crm = {"name": "crm", "match": {"cmdline": "* -B *"}, "tags": {"private": "read_*"}}
    tools = {"*": "allow", "send_mail": {"not_after": "tag:private"}, "refund": {"after": "list_*"}}
    trial.agent("--cgroup", trial.scope, *trial.policy(crm, {"name": "shop", "tools": tools}))
    shop = open_shop(trial)
    shop.call(call_to("refund", "order.missing"), call_to("list_orders"), call_to("refund"))
    shop.call(call_to("read_customer"), call_to("send_mail"))

    private = trial.server([SHOP[0], "-B", SHOP[1]])
    private.handshake()
    private.call(call_to("read_customer"))
    private.verify()
    shop.call(call_to("send_mail", "order.forbidden"))
    shop.verify()


@pytest.mark.gate
def test_a_handle_must_have_been_returned(trial):
    server = trial.run(SHOP, "--policy", write_policy(trial, example(PAGE, "Handles")))
    server.call(call_to("cancel_order", "handle.unknown", order="invented"))
    for _ in range(20):
        server.call(listing := call_to("list_orders"))
        text = server.answer(listing.id)["result"]["content"][0]["text"]
        order = json.loads(text)["orders"][-1]["id"]
        server.call(call_to("cancel_order", order=order))
    server.call(call_to("cancel_order", "handle.unknown", order=order[:-1]))
    server.verify()

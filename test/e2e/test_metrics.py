"""--listen, and records that share stderr with a server, on a live gate."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys

import pytest

from calls import MARK_TOOL, good, unknown_tool, wrong_type
from host import CALLGATE, PATIENCE_S, ROOT, wait_for
from prometheus import Metrics, await_slowly, promtool
from rig import NATIVE

pytestmark = pytest.mark.gate

NAMING = ["--metrics-names", "tools"]


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_metrics_agree_with_the_records(rig):
    stderr_path = rig.path("stderr")
    with stderr_path.open("w") as stderr:
        server = rig.run([NATIVE], "--listen", "127.0.0.1:0", stderr=stderr)
    port = int(re.search(r"listening on port (\d+)", stderr_path.read_text())[1])
    calls = [good(), good(), wrong_type()]
    server.call(*calls)
    policy_hash = rig.record(calls[-1].id)["policy_hash"]

    expected = {
        'callgate_decisions_total{verdict="allow",enforced="true",rule=""} 2',
        'callgate_decisions_total{verdict="deny",enforced="true",rule="schema.type"} 1',
        f'callgate_policy_info{{hash="{policy_hash}"}} 1',
    }
    wait_for(lambda: expected <= set(get(port, "/metrics")[1].splitlines()), "the counts")
    wait_for(lambda: get(port, "/readyz")[0] == 200, "readiness")
    assert get(port, "/healthz")[0] == 200


def listening(rig, command, *options):
    """(The server, past its handshake; its gate's metrics.)"""
    stderr_path = rig.path("stderr")
    with stderr_path.open("w") as stderr:
        server = rig.run(command, "--listen", "127.0.0.1:0", *options, stderr=stderr)
    return server, Metrics(stderr_path)


def test_hostile_names_neither_multiply_nor_break_the_series(rig):
    names = ['a"} 1', "a\ncallgate_ready 0", "back\\", "\x00", "é" * 40, "é" * 41]
    names += [f"listed{number}" for number in range(150)]
    tools = rig.file("tools.json", [{**MARK_TOOL, "name": name} for name in names])
    command = [sys.executable, "-IS", ROOT / "test/servers/changing.py", tools]
    server, metrics = listening(rig, command, *NAMING)
    calls = [wrong_type(tool=name) for name in names]
    calls += [unknown_tool(f"invented{number}") for number in range(300)]
    server.call(*calls)

    metrics.await_sum(len(calls), "calls_total")
    promtool("check", "metrics", input=metrics.text())
    labels = [labels["tool"] for labels, _ in metrics.samples("calls_total", outcome="refused")]
    assert len(labels) == len(set(labels)) == 100 + 3
    assert {r"a\"} 1", r"back\\", "é" * 31, "(other)"} < set(labels)
    assert "invented" not in metrics.text()
    assert metrics.sum("calls_total", tool="(unlisted)") == 300


@pytest.mark.parametrize(
    ("names", "shown"),
    [("tools", {"vault", "mark"}), ("servers", {"vault"}), ("none", set()), (None, set())],
)
def test_names_are_shown_only_when_asked_for(rig, names, shown):
    policy = rig.policy({"name": "vault"})
    server, metrics = listening(
        rig, [NATIVE], *policy, *(["--metrics-names", names] if names else [])
    )
    server.call(good(), wrong_type())
    metrics.await_sum(2, "calls_total")
    metrics.await_sum(1, "servers")
    assert set(re.findall("vault|mark", metrics.text())) == shown


def test_a_bad_choice_of_names_is_explained(rig):
    done = rig.complete([CALLGATE, "run", "--metrics-names", "all", "--", "true"])
    assert done.returncode == 2 and "'tools', 'servers' or 'none', not 'all'" in done.stderr


def test_gauges_follow_servers_as_they_come_and_go(rig):
    entry = {"name": "native", "match": {"exe": str(NATIVE)}}
    rig.agent("--cgroup", rig.scope, *rig.policy(entry), "--listen", "127.0.0.1:0", *NAMING)
    metrics = Metrics(*rig.directory.glob("*agent.stderr"))
    servers = [rig.server([NATIVE]) for _ in range(20)]
    tools = [server.handshake() for server in servers[1:]]
    servers[0].initialize()
    metrics.await_sum(20, "servers", server="native", mode="enforce", transport="stdio")
    metrics.await_sum(sum(map(len, tools)), "tools", contracts="known")
    metrics.await_sum(1, "servers", grade="none")

    for server in servers[5:]:
        server.finish()
    metrics.await_sum(5, "servers")


def test_holds_are_timed_and_counts_outlive_the_engine(rig):
    server, metrics = listening(rig, [NATIVE])
    server.call(good(), wrong_type())
    metrics.await_sum(2, "outcomes_total")
    await_slowly(lambda: metrics.sum("hold_seconds_count", operation="read") >= 4, "the holds")
    held_us = sum(rig.record(call.id)["hold_us"] for call in server.calls)
    await_slowly(lambda: metrics.sum("hold_seconds_sum") >= (held_us - 2) / 1e6, "their time")
    started = metrics.sum("start_time_seconds")

    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    await_slowly(lambda: rig.events("gap"), "a new engine")
    metrics.await_sum(1, "losses_total", stage="engine")
    assert metrics.sum("outcomes_total") == 2
    assert metrics.sum("start_time_seconds") == started > 0


def test_unread_stderr_keeps_room_for_the_server(rig):
    server = rig.server([CALLGATE, "run", "--", NATIVE], stderr=subprocess.PIPE)
    server.handshake()
    for _ in range(300):
        server.call(good())

    # Another writer to the same pipe, as the server is.
    own_end = f"/proc/self/fd/{server.process.stderr.fileno()}"
    with open(os.open(own_end, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as writer:
        assert writer.write(b"\n" * (24 << 10)) == 24 << 10
    server.hang_up()
    server.process.wait(PATIENCE_S)

    lines = server.process.stderr.read().splitlines()
    records = [json.loads(line) for line in lines if line.startswith(b"{")]
    lost = sum(record["count"] for record in records if record.get("kind") == "record.lost")
    assert lost > 0
    assert sum("verdict" in record for record in records) + lost >= 300

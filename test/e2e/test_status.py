"""`callgate status`, --enforce-ready, and who may use the control socket."""

import json
import os
import signal
import socket
from contextlib import closing, suppress

import pytest

from calls import MARK_TOOL, good, invented_argument, unknown_tool, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from http_rig import C_GNUTLS, HttpServer
from http_sessions import Streamable
from kube_rig import ApiServer, Pod
from rig import NATIVE, Rig
from status_rig import HOSTILE, Node, assert_inert, tool

pytestmark = pytest.mark.gate

MARKS = {"name": "marks", "match": {"cmdline": "*changing.py*"}}
NOBODY = 65534


def readiness(node, *, ready):
    answer = node.callgate("status", "--enforce-ready", "--format", "json", status=int(not ready))
    assert json.loads(answer)["ready"] is ready
    return json.loads(answer)


def outline(obstacles):
    return [(one["kind"], one.get("tool"), one.get("rule"), one.get("count")) for one in obstacles]


@pytest.fixture(scope="module")
def enforcing():
    with closing(Rig(gated=True)) as rig:
        yield Node(rig, mode="enforce", policy={"servers": [MARKS]})


def test_released_columns_and_members_keep_their_places(enforcing):
    node = enforcing
    server = node.serve()
    server.call(good(), wrong_type())
    node.await_calls(2)

    head, titles, row = node.callgate("status").splitlines()
    status = json.loads(node.callgate("status", "--format", "json"))

    assert head == f"gate {node.process.pid}, policy {status['policy_hash']}"
    released = "SERVER PID MODE TRANSPORT ADDRESS TOOLS ALLOWED REFUSED WOULD NOT COVERED WORKLOAD"
    assert titles.split() == [*released.split(), "GRADE", "DRIFT"]
    (shown,) = status["servers"]
    cells = f"marks {server.process.pid} enforce stdio - 1 1 1 0 - {shown['workload']}"
    assert row.split() == [*cells.split(), shown["grade"], "0"]
    gate = {"gate": node.process.pid, "format": 1, "losses": {}, "servers_omitted": 0}
    counts = {"tools": 1, "allowed": 1, "refused": 1, "would_refuse": 0, "not_covered": {}}
    assert gate.items() <= status.items() and counts.items() <= shown.items()


def test_servers_in_pods(rig):
    api, pod, state = ApiServer(rig), Pod(rig), rig.path("state")
    api.put(pod)
    api.agent("--state", state, "--selector", "app=files")
    rig.server([NATIVE], cgroup=pod.cgroup).handshake()

    def ask(*options):
        return rig.complete([CALLGATE, "status", "--state", state, *options]).stdout

    wait_for(lambda: ask().split()[-2:] == [pod.namespace, pod.name], "the pod's name")
    inventory = json.loads(ask("--inventory"))
    shown = {"node": inventory["node"], "pod_uid": pod.uid, **inventory["servers"][0]}
    assert pod.facts.items() <= shown.items()

    pod.labels["app"] = "other"
    api.put(pod)
    wait_for(lambda: "no MCP server" in ask(), "the pod to leave the selection")


def test_from_audit_to_ready(rig):
    node = Node(rig, policy={"servers": [{**MARKS, "tools": {"*": "allow", "shred": "deny"}}]})
    server, stranger = node.serve(MARK_TOOL, tool("shred")), rig.server([NATIVE])
    stranger.initialize()
    stranger.call(good())
    server.call(good(), wrong_type(), wrong_type(), good(tool="shred"))
    node.await_calls(5)

    obstacles = readiness(node, ready=False)["obstacles"]
    text = node.callgate("status", "--enforce-ready", status=1)

    assert outline(obstacles) == [
        ("no_contracts", None, None, 1),
        ("would_refuse", "mark", "schema.type", 2),
        ("would_refuse", "shred", "policy.tool_denied", 1),
        ("unnamed", None, None, None),
    ]
    pids = [process.process.pid for process in (stranger, server, server, stranger)]
    assert [obstacle["pid"] for obstacle in obstacles] == pids
    assert ["policy_line" in obstacle for obstacle in obstacles] == [False, False, True, False]
    assert all(obstacle["advice"] in text for obstacle in obstacles)
    assert f"marks   {server.process.pid}  mark   schema.type" in text
    assert "Not ready to enforce: 4 to see to, going by 2 servers, and 5 calls" in text

    stranger.list_tools()
    exception = {"server": "marks", "rule": "schema.type", "until": "2400-01-01"}
    node.set_policy({"servers": [MARKS, {"name": "rest"}], "exceptions": [exception]})
    server.call(wrong_type(), good(tool="shred"))
    node.await_calls(7)

    answer = readiness(node, ready=True)
    assert answer["calls"] == 2 and answer["obstacles"] == []
    assert [one["rule"] for one in answer["earlier"]] == ["schema.type", "policy.tool_denied"]
    assert "Ready to enforce" in node.callgate("status", "--enforce-ready")

    server.call(invented_argument())
    server.finish()
    node.await_inventory(lambda servers: any("ended" in one for one in servers))
    node.callgate("mode", "normal")
    (left,) = readiness(node, ready=False)["obstacles"]
    assert (left["rule"], left["ended"]) == ("schema.unknown_argument", 1)


def test_drift_is_in_the_way_only_where_it_is_refused(rig):
    tools = {"*": "allow", "shred": {"on_drift": "deny"}}
    node = Node(rig, policy={"servers": [{**MARKS, "tools": tools}]})
    server = node.serve()
    server.tools_path.write_text(json.dumps([tool("mark", description="New."), tool("shred")]))
    server.list_tools()
    node.await_inventory(lambda servers: servers and servers[0].get("drift"))

    assert outline(readiness(node, ready=False)["obstacles"]) == [("drift", "shred", "added", None)]
    assert node.callgate("status").split()[-1] == "2"


def test_gaps_and_a_restarted_engine_are_in_the_way(rig):
    def found():
        return [(one["kind"], one["rule"]) for one in readiness(node, ready=False)["obstacles"]]

    policy = {"servers": [{"name": "web", "match": {"exe": "*gnutls"}}]}
    node = Node(rig, policy=policy, mode="enforce")
    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    wait_for(lambda: rig.events("gap"), "the next engine")
    server = HttpServer(rig, C_GNUTLS, run=None, tls=True)
    Streamable(server).handshake(server.connect())
    node.await_inventory(lambda servers: servers)

    assert found() == [("not_covered", "uncovered.tls"), ("lost", "engine.restarted")]
    assert node.request(token=node.token).status == 200
    node.set_policy(policy)
    assert found() == [("not_covered", "uncovered.tls")]


def test_names_from_the_wire_stay_text_and_are_bounded(rig):
    node = Node(rig)
    server = node.serve()
    server.call(unknown_tool(HOSTILE), unknown_tool("\u202e\x9b"))
    server.call(*(unknown_tool(f"guess{number}") for number in range(100)))
    node.await_calls(102)

    obstacles = readiness(node, ready=False)["obstacles"]

    assert len(obstacles) < 40 and sum(obstacle["count"] for obstacle in obstacles) == 102
    for format_ in ("text", "json"):
        output = node.callgate("status", "--enforce-ready", "--format", format_, status=1)
        assert_inert(output)
        assert "\\u202e\\u009b" in output


@pytest.mark.parametrize("view", ["--inventory", "--enforce-ready"])
def test_no_gate_is_a_failure(rig, view):
    done = rig.complete([CALLGATE, "status", view, "--state", rig.directory])
    assert (done.returncode, done.stdout) == (1, "") and "no gate is running" in done.stderr


def ask(path, request, uid):
    """The kernel notes who connected, so the rest can be done as root."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.settimeout(PATIENCE_S)
        os.seteuid(uid)
        try:
            client.connect(str(path))
        finally:
            os.seteuid(0)
        with suppress(BrokenPipeError):
            client.send(request)
        return client.recv(1 << 17)


def test_only_root_may_use_the_control_socket(enforcing):
    node = enforcing
    (path,) = (node.state / "control").iterdir()
    node.rig.directory.chmod(0o755)
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    with pytest.raises(PermissionError):
        ask(path, b"status", NOBODY)

    for opened in (node.state, path.parent, path):
        opened.chmod(0o777)

    for request in (b"reload", b"approvals list", b"status", b"survey", b"inventory"):
        assert ask(path, request, NOBODY) == b"error: only root may use the control socket"
        assert b"only root" not in ask(path, request, 0)
    assert ask(path, b"reload", 0) == b"ok"

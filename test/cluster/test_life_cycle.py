"""A release from its installation to its removal. Each test goes on where the last one ended."""

import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

import kube
from calls import Call, assert_ran, assert_recorded, good, wrong_type
from receiver import GRPC_PORT, Receiver
from release import NAMESPACE, Release
from servers import PORT, HttpServer, StdioServer

CALLGATE = kube.ROOT / "build/callgate"
NOTHING = {"programs": [], "links": [], "maps": [], "pins": []}
RECEIVER_TOKEN, INVENTORY_TOKEN = secrets.token_hex(16), secrets.token_hex(16)
POLICY = """\
version: 1
mode: enforce
on_failure: {on_failure}
servers:
  - name: marker
    match: {{namespace: "tools*", labels: {{role: mcp}}}}
    tools:
      mark:
        arguments:
          /padding: {{within: [/effects]}}
      obliterate: deny
      fetch: allow
    effects: {{connect: []}}
"""
MCP = {"role": "mcp"}


def forbidden():
    return Call({}, "policy.tool_denied", tool="obliterate")


def fetch_from_itself(server):
    """Returns the server's answer as text."""
    arguments = {"url": f"http://127.0.0.1:{PORT}/health", "trust": "/dev/null"}
    return json.dumps(server.send(Call(arguments, tool="fetch", tagged=False).message))


def assert_runs(server, call):
    assert_ran(server.call(call)["result"])
    assert call.tag in server.effects()


def assert_is_refused(server, call):
    answer = server.call(call)
    assert "error" in answer or answer["result"].get("isError"), answer
    assert call.rule in json.dumps(answer), answer
    assert call.tag not in server.effects()


@pytest.fixture(scope="module")
def receiver():
    with closing(Receiver(RECEIVER_TOKEN)) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def release():
    return Release(
        {
            "selection": {"excludeNamespaces": ["*-spared"]},
            "otlp": {
                "endpoint": f"http://{kube.HOST_ADDRESS}:{GRPC_PORT}",
                "protocol": "grpc",
                "headersSecret": "receiver",
            },
            "inventory": {"tokenSecret": "inventory"},
            "dashboards": {"enabled": True},
        }
    )


@pytest.fixture(scope="module")
def web():
    return HttpServer("tools", "web", MCP).await_pod()


@pytest.fixture(scope="module")
def pipe():
    with closing(StdioServer("tools", "pipe", MCP).await_pod()) as server:
        yield server


def test_servers_are_there_first(web, pipe):
    for server in web, pipe:
        assert_runs(server.handshake(), wrong_type())
    assert '"ok"' in fetch_from_itself(web)
    assert kube.bpf_objects() == NOTHING


def test_the_plain_manifests_are_accepted():
    kube.kubectl("create", "namespace", NAMESPACE)
    kube.kubectl("apply", "--dry-run=server", "--kustomize", kube.ROOT / "deploy/kubernetes")


def test_install(release, receiver):
    for name, content in (
        ("receiver", f"headers=authorization=Bearer%20{RECEIVER_TOKEN}"),
        ("inventory", f"token={INVENTORY_TOKEN}"),
    ):
        kube.kubectl(
            "create", "-n", NAMESPACE, "secret", "generic", name, "--from-literal", content
        )
    release.install()
    assert kube.bpf_objects()["links"]
    engine = kube.on_node("cat $(grep -ls '^Name:.callgate-engine' /proc/[0-9]*/status)")
    assert "Uid:\t2147483647" in engine and "CapEff:\t0000000000000000" in engine


def test_audit_mode_lacks_the_contracts_of_older_servers(release, web, pipe):
    for server in web, pipe:
        assert_runs(server, call := good())
        assert release.record_of(call)["rule"] == "contract.unknown"
    readiness = release.callgate("status", "--enforce-ready")
    assert readiness.returncode == 1 and "contract" in readiness.stdout, readiness


def test_audit_mode_lets_a_bad_call_run_and_says_so(release, web, pipe):
    for server in web, pipe:
        assert_runs(server.handshake(), call := wrong_type())
        record = release.record_of(call)
        assert_recorded(record, call, enforced=False)
        assert (record["pod"], record["namespace"]) == (server.pod_name, "tools")
        assert (record["container"], record["image"]) == ("server", "localhost/servers:test")
        assert (record["owner"], record["node"]) == (f"Deployment/{server.name}", kube.NODE_NAME)
    readiness = release.callgate("status", "--enforce-ready")
    assert readiness.returncode == 1 and "schema.type" in readiness.stdout, readiness


def test_learn_reads_the_pods_log(release):
    draft = yaml.safe_load(kube.run(CALLGATE, "learn", stdin=release.log()).stdout)
    assert [list(entry["tools"]) for entry in draft["servers"]] == [["mark"], ["mark"]]


def test_a_policy_edit_enforces_without_a_restart(release, web, pipe):
    release.set_policy(POLICY.format(on_failure="open"))
    for server in web, pipe:
        assert_is_refused(server, wrong_type())
        assert_runs(server, good())
    assert release.callgate("status", "--enforce-ready").returncode == 0


def test_paths_are_resolved_in_the_pods_root(web, pipe):
    kube.on_node("ln -sfn /bin /var/lib/effects/way-out")
    for server in web, pipe:
        assert_runs(server, Call({"padding": "/effects/new"}))
        assert_is_refused(server, Call({"padding": "/effects/way-out/sh"}, "path.outside"))


def test_the_kernel_refuses_an_unlisted_destination(web):
    assert "operation not permitted" in fetch_from_itself(web)


def test_a_new_pods_first_call_is_refused_and_its_span_arrives(receiver):
    server = HttpServer("tools", "newcomer", MCP).await_pod()
    assert_is_refused(server, call := forbidden())
    span = receiver.refusal("obliterate")
    expected = {
        "jsonrpc.request.id": str(call.id),
        "callgate.rule": call.rule,
        "callgate.enforced": "true",
        "k8s.pod.name": server.pod_name,
        "k8s.namespace.name": "tools",
        "k8s.deployment.name": "newcomer",
        "k8s.node.name": kube.NODE_NAME,
    }
    assert {name: span.get(name) for name in expected} == expected


def test_an_excluded_namespace_is_left_alone(release, web):
    server = HttpServer("tools-spared", "spared", MCP).await_pod()
    assert_runs(server, forbidden())
    assert_runs(web, later := good())
    release.record_of(later)
    assert not [each for each in release.records() if each.get("namespace") == "tools-spared"]


def test_audit_through_the_service(release, tmp_path):
    slices = kube.get(NAMESPACE, "endpointslices", "-l", "kubernetes.io/service-name=callgate")
    [[address]] = [each["addresses"] for part in slices["items"] for each in part["endpoints"]]

    def audit(token):
        (tmp_path / "token").write_text(token)
        source = [f"--agent=http://{address}:9464", "--token-file", tmp_path / "token"]
        return kube.run(CALLGATE, "audit", *source, "--format=json", check=False)

    assert audit(secrets.token_hex(16)).returncode == 2
    report = audit(INVENTORY_TOKEN)
    assert report.returncode == 0, report
    servers = {server["name"]: server for server in json.loads(report.stdout)["servers"]}
    for name in "tools/web", "tools/pipe":
        assert servers[name]["grade"] and servers[name]["rules"]["path.outside"] == 1
    assert "tools-spared/spared" not in servers


def bad_calls_during(action, *servers):
    """Keeps calling each server. Returns, for each, how many of the calls ran."""
    over = threading.Event()

    def keep_calling(server):
        tags = set()
        while not over.is_set():
            server.call(call := wrong_type())
            tags.add(call.tag)
            time.sleep(0.5)
        return len(tags & set(server.effects()))

    with ThreadPoolExecutor() as pool:
        counts = pool.map(keep_calling, servers)
        try:
            action()
        finally:
            over.set()
        return list(counts)


def test_bad_calls_run_during_a_rollout_that_fails_open(release, web, pipe):
    assert all(bad_calls_during(release.roll_out, web, pipe))
    # The contracts were on the host.
    for server in web, pipe:
        assert_is_refused(server, wrong_type())


def test_none_runs_during_a_rollout_that_fails_closed(release, web, pipe):
    release.set_policy(POLICY.format(on_failure="closed"))
    assert bad_calls_during(release.roll_out, web, pipe) == [0, 0]
    for server in web, pipe:
        assert_runs(server, good())
    assert kube.bpf_objects()["pins"]


def test_uninstalling_leaves_nothing_attached(release, web, pipe):
    release.uninstall()
    kube.wait_for(lambda: kube.bpf_objects() == NOTHING, "the kernel to free the probes")
    for server in web, pipe:
        assert_runs(server, wrong_type())
        assert not kube.restarts(server.await_pod().pod)
    assert '"ok"' in fetch_from_itself(web)

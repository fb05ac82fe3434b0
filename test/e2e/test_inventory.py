"""The inventory: what it says, who may read it, and what reading it costs others."""

import json
import os
import shutil
import socket
import ssl
import sys
from contextlib import ExitStack, closing

import pytest

from calls import MARK_TOOL, Call, good, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from http_rig import GO, HttpServer, make_certificate
from http_sessions import Streamable
from rig import NATIVE, Rig
from status_rig import CHANGING, HOSTILE, Node, assert_inert, replace, tool

pytestmark = pytest.mark.gate

POLICY = {"servers": [{"name": "marks", "match": {"cmdline": "*changing.py*"}}]}


def timeless(inventory):
    return {**inventory, "time": None}


def bulky_tools(count):
    """56 kB each, with characters of every length to fall on the packets' edges."""
    text = "aé€😀\x9b" * 4000
    return [tool(f"tool{number}", description=text) for number in range(count)]


@pytest.fixture(scope="module")
def bulky():
    with closing(Rig(gated=True)) as rig:
        node = Node(rig, mode="enforce")
        node.server = node.serve(MARK_TOOL, *bulky_tools(20))
        node.await_inventory(lambda servers: servers and "definitions" in servers[0])
        yield node


def test_it_describes_every_server(rig):
    node = Node(rig, policy=POLICY)
    tools = [MARK_TOOL, tool("stamp", description=HOSTILE)]
    first, second, stranger = node.serve(*tools), node.serve(*tools), rig.server([NATIVE])
    stranger.initialize()
    stranger.call(good())
    first.call(good(), wrong_type(), wrong_type())
    web = HttpServer(rig, GO, run=None)
    Streamable(web).handshake(web.connect())

    node.await_calls(4)
    inventory = node.await_inventory(lambda all_: sum("tools" in one for one in all_) == 3)

    assert (inventory["format"], inventory["kind"]) == (1, "callgate-inventory")
    assert inventory["node"] == rig.decisions()[0]["node"]
    servers = {server["pid"]: server for server in inventory["servers"]}
    one, replica, unnamed, listener = (
        servers[s.process.pid] for s in (first, second, stranger, web)
    )
    assert inventory["definitions"][one["definitions"]] == tools
    assert one["definitions"] == replica["definitions"] and len(inventory["definitions"]) == 2
    expected = {
        **{"server": "marks", "named": True, "mode": "audit", "transport": "stdio", "tools": 2},
        **{"workload": str(CHANGING), "protocol_version": "2025-11-25", "drift": []},
        **{"allowed": 1, "refused": 0, "would_refuse": 2, "rules": {"schema.type": 2}},
    }
    assert expected.items() <= one.items() and one["grade"] in "ABCDF"
    assert not unnamed["named"] and not {"definitions", "grade", "drift"} & unnamed.keys()
    assert (listener["transport"], listener["address"]) == ("http", web.address)


def test_drift_until_it_is_accepted_and_no_endpoint_without_a_token(rig):
    node = Node(rig, token=False)
    assert node.request().status == node.request(token=node.token).status == 404
    server = node.serve()
    node.await_inventory(lambda servers: servers and "tools" in servers[0])
    changed = [tool("mark", description="Something else."), tool("shred")]
    server.tools_path.write_text(json.dumps(changed))
    server.list_tools()

    inventory = node.await_inventory(lambda servers: servers[0]["drift"])

    drift = [{"tool": "mark", "kind": "changed"}, {"tool": "shred", "kind": "added"}]
    assert inventory["servers"][0]["drift"] == drift
    assert list(inventory["definitions"].values()) == [changed]
    wait_for(lambda: "shred" in node.callgate("pin", status=None), "the drift to be saved")
    node.callgate("pin", "--accept")
    assert node.inventory()["servers"][0]["drift"] == []


def test_servers_that_have_ended_are_one_for_each_workload(rig):
    node = Node(rig, mode="enforce", policy=POLICY)
    for _ in range(3):
        server = node.serve()
        server.call(good(), wrong_type())
        server.verify()

    inventory = node.await_inventory(lambda servers: [s.get("ended") for s in servers] == [3])

    (ended,) = inventory["servers"]
    assert (ended["allowed"], ended["refused"], ended["rules"]) == (3, 3, {"schema.type": 3})
    assert inventory["definitions"] == {ended["definitions"]: [MARK_TOOL]}
    assert json.loads(node.callgate("status", "--format", "json"))["servers"] == []


def test_no_values_and_no_command_lines(rig):
    node = Node(rig)
    script = shutil.copy(CHANGING, rig.path("server.py?key=in-the-name"))
    tools = rig.file("tools.json", [MARK_TOOL])
    server = rig.server([sys.executable, "-X", "in-an-option", script, tools])
    server.handshake()
    server.call(
        Call({"count": "in-a-value"}), Call({"in-a-key": 1}), Call({"padding": "in-a-call"})
    )

    inventory = node.await_calls(3)

    assert "in-" not in json.dumps(inventory["servers"])
    assert inventory["servers"][0]["workload"].endswith("server.py")


def test_gates_that_share_a_state_directory_give_one_inventory(rig):
    node = Node(rig)
    node.serve()
    tools = rig.file("tools.json", [MARK_TOOL])
    command = [sys.executable, "-S", CHANGING, tools]
    rig.run(command, "--state", node.state, cgroup=rig.outside)

    inventory = node.await_inventory(lambda servers: sum("tools" in one for one in servers) == 2)

    assert {server["mode"] for server in inventory["servers"]} == {"audit", "enforce"}
    assert list(inventory["definitions"].values()) == [[MARK_TOOL]]
    assert inventory["kind"] == "callgate-inventory" and inventory["node"]


def test_the_command_and_the_endpoint_agree_at_any_size(bulky):
    printed = bulky.callgate("status", "--inventory")
    response = bulky.request(token=bulky.token)

    assert response.status == 200 and response.headers["Content-Type"] == "application/json"
    assert timeless(json.loads(response.body)) == timeless(json.loads(printed))
    assert list(json.loads(printed)["definitions"].values()) == [[MARK_TOOL, *bulky_tools(20)]]
    assert_inert(printed)


def test_a_client_of_http_1_0_gets_no_chunks(bulky):
    with socket.create_connection(("127.0.0.1", bulky.port), PATIENCE_S) as client:
        client.sendall(f"GET /inventory HTTP/1.0\nauthorization: bearer {bulky.token}\n\n".encode())
        body = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
    assert json.loads(body)["kind"] == "callgate-inventory"


def test_only_the_token_opens_it(bulky):
    token = bulky.token
    for header in (
        "",
        "Bearer",
        f"Bearer {token[:-1]}",
        f"Bearer {token}0",
        f"Basic {token}",
        token,
    ):
        response = bulky.request(Authorization=header)
        assert (response.status, response.body) == (401, b"401 Unauthorized\n")
        assert response.headers["WWW-Authenticate"].startswith("Bearer")
    assert bulky.request(f"/inventory?access_token={token}").status == 401
    assert bulky.request(method="HEAD").status == 401
    assert bulky.request(method="HEAD", token=token).status == 200


def test_nothing_on_the_listener_changes_anything(bulky):
    def stored():
        return {path: path.read_bytes() for path in bulky.state.rglob("*") if path.is_file()}

    wait_for(lambda: {path.parent.name for path in stored()} >= {"pins", "servers"}, "the state")
    before = stored(), timeless(bulky.inventory())

    for path in ("/inventory", "/metrics", "/reload", "/mode/lockdown", "/approvals", "/pin"):
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            assert bulky.request(path, method=method, token=bulky.token).status == 405
        expected = 200 if path in ("/inventory", "/metrics") else 404
        assert bulky.request(path, token=bulky.token).status == expected
    with socket.create_connection(("127.0.0.1", bulky.port), PATIENCE_S) as client:
        client.sendall(b"reload\n\n")
        assert client.makefile("rb").readline().startswith(b"HTTP/1.1 400")

    assert (stored(), timeless(bulky.inventory())) == before
    assert not bulky.rig.events("reload") and not bulky.rig.events("mode")


def test_stalled_readers_keep_nobody_else_waiting(bulky):
    request = f"GET /inventory HTTP/1.1\r\nAuthorization: Bearer {bulky.token}\r\n\r\n".encode()

    def connect(data):
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(PATIENCE_S)
        client.connect(("127.0.0.1", bulky.port))
        client.sendall(data)
        return client

    with ExitStack() as stack:
        readers = [(client := connect(request), client.recv(12)) for _ in range(12)]
        assert [line for _, line in readers] == [b"HTTP/1.1 200"] * 8 + [b"HTTP/1.1 503"] * 4
        for _ in range(100):
            connect(b"GET /inv")

        assert bulky.request("/healthz").status == bulky.request("/metrics").status == 200
        call = wrong_type()
        bulky.server.call(call)
        assert bulky.server.answer(call.id)["result"]["isError"]
        assert bulky.inventory()["servers"][0]["refused"] == 1
        assert readers[0][0].makefile("rb").read().endswith(b"}}\n\r\n0\r\n\r\n")
    wait_for(lambda: bulky.request(token=bulky.token).status == 200, "places to be free")


def test_tokens_and_certificates_are_rotated(rig):
    def trusting(certificate):
        return ssl.create_default_context(cafile=certificate)

    def status(token, tls):
        try:
            return node.request(token=token, tls=tls).status
        except ssl.SSLCertVerificationError:
            return None

    pem, next_pem = make_certificate(rig), make_certificate(rig)
    first, second = trusting(pem), trusting(next_pem)
    node = Node(rig, "--listen-cert", pem, "--listen-key", pem)
    old, new = node.token, "a-second-token-of-some-length"
    node.serve(*bulky_tools(5))
    node.await_inventory(lambda servers: servers and "tools" in servers[0])

    assert json.loads(node.request(token=old, tls=first).body)["servers"][0]["tools"] == 5
    assert (status(new, first), status(old, second), status(old, None)) == (401, None, 403)
    assert node.request("/healthz").status == node.request("/metrics", tls=first).status == 200

    replace(node.token_path, f"{old}\r\n{new}")
    os.replace(next_pem, pem)
    wait_for(lambda: status(new, second) == 200, "the new token and certificate")
    assert status(old, second) == 200

    replace(pem, "half a certif")
    node.token_path.unlink()
    wait_for(lambda: "no certificate" in node.stderr_path.read_text(), "a complaint")
    wait_for(lambda: status(new, second) == 401, "the token to be withdrawn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--inventory-token TOKEN", "--inventory-token needs --listen"),
        ("LISTEN --inventory-token /nonexistent", "/nonexistent: No such file"),
        ("LISTEN --inventory-token /dev/null", "not a regular file"),
        ("LISTEN --inventory-token EMPTY", "it has no token"),
        ("LISTEN --inventory-token PEM", "one word of printable ASCII"),
        ("LISTEN --listen-cert PEM", "go together"),
        ("LISTEN --listen-cert PEM --listen-key TOKEN", "no private key"),
        ("LISTEN --listen-cert PEM --listen-key OTHER", "not the certificate's"),
    ],
)
def test_bad_files_stop_the_start(rig, options, message):
    rig.path("empty").touch()
    words = {
        "LISTEN": "--listen=127.0.0.1:0",
        "TOKEN": rig.file("token", "sixteen-characters"),
        "EMPTY": rig.directory / "0-empty",
        "PEM": make_certificate(rig),
        "OTHER": make_certificate(rig),
    }
    arguments = [words.get(word, word) for word in options.split()]

    done = rig.complete([CALLGATE, "run", *arguments, "--", "true"])

    assert done.returncode == 2 and message in done.stderr

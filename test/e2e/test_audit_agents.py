"""How `callgate audit` asks agents: mock ones on loopback, and then a real one."""

import gzip
import json
import os
import re
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from audit_rig import TOKEN, MockAgent, audit, inventory, ok, report, server
from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S
from http_rig import make_certificate
from rig import NATIVE


@pytest.fixture
def agent():
    with ExitStack() as stack:
        yield lambda *arguments, **more: stack.enter_context(MockAgent(*arguments, **more))


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\r\nthe-token-before-that\n")
    return ["--token-file", tmp_path / "token"]


def node(name):
    return inventory(name, server())


def test_agents_by_option_and_from_a_file(agent, token, tmp_path):
    a, b, c = (agent(node(name)) for name in "abc")
    listed = [b.url.removeprefix("http://") + " ", "", f"{a.url}/", f"{c.url}/via/c?k=secret"]
    (tmp_path / "agents").write_text("\r\n".join(["\ufeff# ours", *listed]))
    found = report("--agent", a.url, "--agents", tmp_path / "agents", *token)

    assert [source["node"] for source in found["sources"]] == ["a", "b", "c"]
    assert found["servers"][0]["running"] == 3 and "secret" not in json.dumps(found)
    for mock, path in [(a, "/inventory"), (b, "/inventory"), (c, "/via/c?k=secret")]:
        assert [(at, headers["Authorization"]) for at, headers in mock.requests] == [
            (path, f"Bearer {TOKEN}")
        ]


def test_agents_are_asked_at_once_up_to_the_limit(agent):
    together, room = threading.Barrier(3, timeout=PATIENCE_S), threading.Semaphore(3)

    def answer(request):
        if not room.acquire(blocking=False):
            return 500, {}, b""
        together.wait()
        room.release()
        return ok(node(request.path))

    url = agent(answer).url
    found = report("--parallel", "3", *(f"--agent={url}/{index}" for index in range(9)))
    assert found["summary"]["nodes"] == 9


FAILURES = {
    "does not accept the token": (401, {}, b""),
    "does the agent have --inventory-token": (404, {}, b""),
    "HTTP 500": (500, {}, json.dumps(node("x")).encode()),
    "not JSON": (200, {}, b"<html>"),
    "bytes remaining|bytes missing": (
        200,
        {"Content-Length": 10**6},
        json.dumps(node("x")).encode(),
    ),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_an_agent_that_fails_is_shown_and_does_not_pass(agent, token, cause):
    failing = agent(lambda _: FAILURES[cause])
    done = audit("--agent", agent(node("a")).url, "--agent", failing.url, *token, "--fail-under=A")
    assert done.returncode == 1 and "tools/weather" in done.stdout
    assert re.search(rf"{failing.url}/inventory: .*({cause})", done.stdout)


def test_an_answer_is_bounded_after_decompression(agent):
    bomb = gzip.compress(bytes(129 << 20), 1)
    done = audit("--agent", agent(lambda _: (200, {"Content-Encoding": "gzip"}, bomb)).url)
    assert done.returncode == 2 and "over 128 MiB" in done.stderr


def test_agents_that_are_down_or_silent():
    with socket.socket() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        down.bind(("127.0.0.1", 0))
        for peer, timeout, cause in [(down, "20s", "cannot connect"), (silent, "50ms", "in time")]:
            done = audit(f"--agent=127.0.0.1:{peer.getsockname()[1]}", "--timeout", timeout)
            assert done.returncode == 2 and cause in done.stderr


def test_a_busy_agent_is_asked_again(agent):
    answers = [ok(node("a")), (503, {"Retry-After": 1}, b"")]
    assert report("--agent", agent(lambda _: answers.pop()).url)["sources"][0]["status"] == "read"


def test_the_token_goes_to_the_named_agents_only(agent, token):
    elsewhere, proxy, mcp = agent(node("elsewhere")), agent(node("proxy")), agent(node("mcp"))
    moved = agent(lambda _: (307, {"Location": f"{elsewhere.url}/inventory"}, b""))

    proxied = {"http_proxy": proxy.url, "all_proxy": proxy.url}
    done = audit("--agent", moved.url, *token, env=proxied)
    assert "redirects are not followed" in done.stderr
    assert len(moved.requests) == 1 and not elsewhere.requests and not proxy.requests
    audit("--agent", moved.url, *token, "--url", mcp.url, env={})
    assert mcp.requests and TOKEN not in str(mcp.requests)


@pytest.mark.parametrize("form", ["text", "json", "sarif", "html"])
def test_the_token_is_not_printed_even_if_it_comes_back(agent, token, form):
    def echo(request):
        said = request.headers["Authorization"]
        return (
            ok(inventory(said, server(said))) if request.path == "/ok" else (401, {}, said.encode())
        )

    url = agent(echo).url
    done = audit("--agent", f"{url}/ok", "--agent", url, *token, "--format", form)
    assert "Bearer ***" in done.stdout and TOKEN not in done.stdout + done.stderr


def test_secrets_in_a_url_are_not_printed(agent):
    url = agent(lambda _: (500, {}, b"")).url
    done = audit("--url", url.replace("//", "//me:secret@") + "/mcp?key=secret", env={})
    assert done.returncode == 2 and f"{url}/mcp: " in done.stderr and "secret" not in done.stderr


def test_a_bad_token_file_is_not_quoted(agent, tmp_path):
    mock = agent(node("a"))
    (tmp_path / "token").write_text(f"Bearer {TOKEN}")
    done = audit("--agent", mock.url, "--token-file", tmp_path / "token")
    assert done.returncode == 2 and "token:1: a token is ASCII without spaces" in done.stderr
    assert TOKEN not in done.stderr and not mock.requests


@pytest.fixture
def tls(tmp_path):
    certificate = make_certificate(SimpleNamespace(path=tmp_path.joinpath))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return SimpleNamespace(context=context, trust=["--ca-file", certificate])


def test_an_untrusted_agent_gets_no_token(agent, token, tls):
    mock = agent(node("a"), tls=tls.context)
    done = audit("--agent", mock.url, *token)
    assert done.returncode == 2 and "certificate" in done.stderr and not mock.requests
    assert report("--agent", mock.url, *token, *tls.trust)["summary"]["nodes"] == 1


@pytest.mark.gate
def test_a_host_name_stands_for_all_of_its_addresses(agent, tls, tmp_path):
    first = agent(node("a"), tls=tls.context)
    agent(node("b"), ("127.0.0.2", first.server_port), tls.context)
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n127.0.0.2 localhost\n")
    script = f'mount --bind {tmp_path}/hosts /etc/hosts && exec "$@"'
    own_hosts = {
        "launcher": ["unshare", "--mount", "sh", "-c", script, "sh"],
        "env": {**os.environ, "RESOLV_MULTI": "on"},
    }
    named = ["--agent", f"https://localhost:{first.server_port}", *tls.trust]

    assert report(*named, **own_hosts)["summary"]["nodes"] == 1
    sources = report(*named, "--all-addresses", **own_hosts)["sources"]
    addresses = {source["node"]: source["name"].split()[-1] for source in sources}
    assert addresses == {"a": "127.0.0.1", "b": "127.0.0.2"}


@pytest.mark.gate
def test_a_real_gate_by_socket_by_http_and_from_a_saved_file(rig, token):
    state, stderr_path = ["--state", rig.path("state")], rig.path("stderr")
    serving = ["--listen", "127.0.0.1:0", "--inventory-token", token[1]]
    with stderr_path.open("w") as stderr:
        gated = rig.run([NATIVE], *state, *serving, stderr=stderr)
    port = re.search(r"listening on port (\d+)", stderr_path.read_text())[1]
    calls = [wrong_type(), good(), good()]
    gated.call(*calls)
    contract_hash = rig.record(calls[-1].id)["contract_hash"]
    printed = subprocess.check_output([CALLGATE, "status", "--inventory", *state], text=True)

    ways = [state, ["--agent", f"127.0.0.1:{port}", *token], ["--inventory", "-"]]
    direct = report("--", NATIVE, rig.path("effects"))["definitions"][0]
    for sources in [*ways, sum(ways, [])]:
        found = report(*sources, input=printed)
        (native,) = found["servers"]
        assert {source["status"] for source in found["sources"]} == {"read"}
        assert (native["running"], native["allowed"], native["refused"]) == (1, 2, 1)
        assert native["rules"] == {"schema.type": 1} and native["workload"] == str(NATIVE)
        (definitions,) = found["definitions"]
        assert definitions["hash"] == direct["hash"]
        assert contract_hash in {tool["contract_hash"] for tool in definitions["tools"]}
    done = audit("--agent", f"127.0.0.1:{port}")
    assert done.returncode == 2 and "give --token-file" in done.stderr

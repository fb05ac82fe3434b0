"""Approvals, grants and the decision service, with the policies that the docs give."""

import json
import os
import pty
import queue
import re
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from calls import Call, assert_ran, assert_refused
from host import CALLGATE, PATIENCE_S, wait_for
from shop import SHOP, call_to, example, open_shop, section, write_policy

PAGE = "approval.md"
SECRET = "AKIA" + "QW3ERT5YUI7OPA2S"


def refund(server, **arguments):
    """Makes the same call each time. Returns the id that it awaits approval under, if any."""
    call = Call({"tag": "refund", **arguments}, "approval.", tool="refund", tagged=False)
    server.call(call)
    result = server.answer(call.id)["result"]
    if not result.get("isError"):
        assert_ran(result)
        return None
    assert_refused(result, call)
    return server.rig.record(call.id)["approval_id"]


def approve(rig, *arguments):
    return rig.complete([CALLGATE, "approve", "--state", rig.directory / "state", *arguments])


def guarded_shop(rig):
    policy = write_policy(rig, example(PAGE, "Approval"))
    return rig.run(SHOP, "--policy", policy, "--state", rig.directory / "state")


def assert_events(rig, *kinds):
    wait_for(lambda: len(rig.events("approval")) >= len(kinds), "the approval events")
    assert tuple(event["kind"] for event in rig.events("approval")) == kinds


@pytest.mark.gate
def test_a_released_call_passes_once(trial):
    server = guarded_shop(trial)
    arguments = {"order": "A7", "note": f"\x1b[2J {SECRET}"}
    id_ = refund(server, **arguments)
    if trial.gated:
        assert re.search(rf"{id_} +pending .* shop +refund", approve(trial).stdout)
        done = approve(trial, id_)
        assert done.returncode == 0 and '"order":"A7"' in done.stdout
        assert SECRET not in done.stdout and "\x1b" not in done.stdout
    refund(server, order="A8")
    assert refund(server, **arguments) is None
    assert refund(server, **arguments) == id_
    assert server.effects()["refund"] == (1 if trial.gated else 4)
    if trial.gated:
        assert_events(trial, "released", "used")
        assert '"A7' not in json.dumps(trial.decisions() + trial.events("approval"))


@pytest.mark.gate
def test_the_operator_can_decline_or_deny(rig):
    server = guarded_shop(rig)
    id_ = refund(server)
    command = [CALLGATE, "approve", "--state", rig.directory / "state", id_]
    for typed, status in ((b"n\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        assert rig.spawn(command, stdin=terminal).wait(PATIENCE_S) == status
        os.close(keyboard)
        os.close(terminal)
    assert approve(rig, id_, "--deny").returncode == 0
    assert refund(server) == id_
    assert rig.record(server.calls[-1].id)["rule"] == "approval.denied"
    assert approve(rig, "0" * 16).returncode == 1
    assert_events(rig, "released", "denied")


@pytest.mark.gate
def test_what_was_cut_is_not_released_silently(rig):
    server = guarded_shop(rig)
    id_ = refund(server, note='"' * 20_000)
    done = approve(rig, id_)
    assert done.returncode == 1 and "truncated" in done.stdout
    assert "not shown" in approve(rig, id_, "--yes").stdout.splitlines()[-1]
    assert refund(server, note='"' * 20_000) is None


@pytest.mark.gate
def test_a_grant_passes_once_on_another_agent(trial):
    for command in re.findall(r"(?m)^    (openssl .*)", section(PAGE, "Grants")):
        subprocess.run(command.split(), cwd=trial.directory, check=True)
    id_ = refund(first := guarded_shop(trial), order="A7")
    policy = example(PAGE, "Grants")
    if trial.gated:
        assert approve(trial, id_, "--sign", trial.directory / "approver.pub").returncode == 2
        grant = approve(
            trial, id_, "--sign", trial.directory / "approver.pem", "--for", "2h"
        ).stdout
        policy = re.sub(r"callgate-grant-.*\n", grant, policy)
        assert refund(first, order="A7") == id_
    first.finish()

    trial.agent("--cgroup", trial.scope, "--policy", write_policy(trial, policy))
    second = open_shop(trial)
    refund(second, order="A8")
    assert refund(second, order="A7") is None
    refund(second, order="A7")
    assert second.effects()["refund"] == (1 if trial.gated else 3)
    if trial.gated:
        assert_events(trial, "signed", "grant_used")


@pytest.mark.parametrize(
    "arguments", [["--deny"], ["nonsense"], ["--for", "1h", "0" * 16], ["--bogus"], []]
)
def test_approve_explains_what_it_cannot_do(arguments, tmp_path):
    command = [CALLGATE, "approve", "--state", tmp_path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 2 and done.stderr.startswith("callgate: ")


class Decider(BaseHTTPRequestHandler):
    """Does what the call's `order` says."""

    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.questions.put(question)
        order = question["arguments"]["order"]
        if order == "slow":
            self.server.go_on.wait(PATIENCE_S)
        padding = " " * 100_000 if order == "verbose" else ""
        body = (json.dumps({"result": order != "bad"}) + padding).encode()
        self.send_response({"broken": 500, "moved": 307}.get(order, 200))
        self.send_header("Location", self.path)
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # the gate may have given up
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Decider) as server:
        server.questions, server.go_on = queue.Queue(), threading.Event()
        policy = example(PAGE, "Decision service").replace("timeout: 1s", "timeout: 2s")
        server.policy = policy.replace(":8181/", f":{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.mark.gate
def test_a_slow_service_delays_no_other_server(trial, service):
    trial.agent("--cgroup", trial.scope, "--policy", write_policy(trial, service.policy))
    waiting, other = open_shop(trial), open_shop(trial)
    waiting.post(call_to("refund", order="slow", key=SECRET))
    if trial.gated:
        question = service.questions.get(timeout=PATIENCE_S)
        documented = json.loads(example(PAGE, "Decision service", "json"))["input"]
        assert question.keys() == documented.keys()
        assert question["caller"].keys() == documented["caller"].keys()
        assert SECRET not in json.dumps(question)

    other.call(call_to("refund", order="good"))
    assert not (trial.gated and waiting.effects())
    service.go_on.set()
    waiting.verify()

    other.call(call_to("refund", "service.denied", order="bad"))
    other.call(call_to("refund", "service.unavailable", order="broken"))
    other.verify()


@pytest.mark.parametrize(
    ("arguments", "verdict", "cause"),
    [
        ({"order": "slow"}, "allow", "in time"),
        ({"order": "moved"}, "allow", "HTTP 307"),
        ({"order": "verbose"}, "deny", "too large"),
        ({"order": "good", "note": "x " * 600_000}, "deny", "too long"),
    ],
)
def test_failures_of_the_service(service, tmp_path, arguments, verdict, cause):
    policy = service.policy.replace("on_failure: deny", "on_failure: allow")
    if arguments["order"] == "slow":
        policy = policy.replace("timeout: 2s", "timeout: 50ms")
    (tmp_path / "policy").write_text(policy + "    unknown_contract: allow\n")
    done = subprocess.run(
        [CALLGATE, "check", "--policy", tmp_path / "policy"],
        input=call_to("refund", **arguments).line,
        stdout=subprocess.PIPE,
        # Were this obeyed, the cause would be that libcurl has no such scheme.
        env={"http_proxy": "nonsense://127.0.0.1"},
        timeout=PATIENCE_S,
    )
    record = json.loads(done.stdout)
    assert record["verdict"] == verdict
    assert record["rule"] == "service.unavailable" and cause in record["reason"]

"""An agent with a state directory and --listen, and the ways to ask it about its servers."""

import http.client
import json
import os
import re
import secrets
import signal
import sys

from calls import MARK_TOOL
from host import CALLGATE, PATIENCE_S, ROOT, wait_for

CHANGING = ROOT / "test/servers/changing.py"

# Clears the screen, sets the title, starts a C1 sequence and turns the text around.
HOSTILE = "\x1b[2J\x1b]0;owned\x07\x9b31m\u202e"


def assert_inert(output):
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output), output


def replace(path, content):
    """In one step, as a kubelet or an editor would."""
    draft = path.with_suffix(".new")
    draft.write_text(content)
    os.replace(draft, path)


def tool(name, **more):
    return {**MARK_TOOL, "name": name, **more}


class Node:
    def __init__(self, rig, *options, mode="audit", policy=None, token=True):
        self.rig = rig
        self.state = rig.path("state")
        self.token, self.token_path = secrets.token_hex(16), rig.path("token")
        self.token_path.write_text(self.token + "\n")
        self.token_path.chmod(0o600)
        self.policy_path = rig.file("policy.json", {"version": 1, **(policy or {})})
        earlier = set(rig.directory.glob("*agent.stderr"))
        self.process = rig.agent(
            *("--cgroup", rig.scope, "--state", self.state, "--listen", "127.0.0.1:0"),
            *(["--inventory-token", self.token_path] if token else []),
            *(["--policy", self.policy_path] if policy else []),
            *options,
            mode=mode,
        )
        (self.stderr_path,) = set(rig.directory.glob("*agent.stderr")) - earlier
        self.port = int(re.search(r"listening on port (\d+)", self.stderr_path.read_text())[1])

    def serve(self, *tools):
        """A server that has listed these tools. Its `tools_path` can be given others."""
        path = self.rig.file("tools.json", tools or [MARK_TOOL])
        server = self.rig.server([sys.executable, "-S", CHANGING, path])
        server.tools_path = path
        server.handshake()
        return server

    def set_policy(self, policy):
        before = len(self.rig.events("reload"))
        replace(self.policy_path, json.dumps({"version": 1, **policy}))
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: len(self.rig.events("reload")) > before, "the reload")
        assert self.rig.events("reload")[-1]["kind"] == "ok"

    def callgate(self, command, *options, status=0):
        done = self.rig.complete([CALLGATE, command, "--state", self.state, *options])
        assert status in (None, done.returncode), done.stdout
        return done.stdout

    def inventory(self):
        return json.loads(self.callgate("status", "--inventory"))

    def await_inventory(self, condition):
        """An audited server does not wait for the gate, so the gate may be behind."""

        def attempt():
            inventory = self.inventory()
            return condition(inventory["servers"]) and inventory

        return wait_for(attempt, "the inventory to catch up")

    def await_calls(self, count):
        def calls(servers):
            return sum(one["allowed"] + one["refused"] + one["would_refuse"] for one in servers)

        return self.await_inventory(lambda servers: calls(servers) == count)

    def request(self, path="/inventory", *, method="GET", token=None, tls=None, **headers):
        if tls:
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE_S, context=tls
            )
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

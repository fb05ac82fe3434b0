"""MCP servers in pods, as unprivileged as Kubernetes can make them, and their clients."""

import http.client
import json
import select
import subprocess

import kube
from calls import encode

PORT = 8000
EFFECTS = "/var/lib/effects"
HANDSHAKE = [
    {
        "id": 1,
        "method": "initialize",
        "params": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "k8stest", "version": "1"},
        },
    },
    {"id": 2, "method": "tools/list"},
]


class Server:
    """A Deployment of one pod, whose server is the first process of its pid namespace."""

    command: list[str]
    container_settings: dict = {}

    def __init__(self, namespace, name, labels=None):
        self.namespace, self.name = namespace, name
        kube.on_node(f"mkdir -p -m 777 {EFFECTS}; rm -f {EFFECTS}/{name}")
        kube.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            self.deployment({"app": name, **(labels or {})}),
        )

    def deployment(self, labels):
        container = {
            "name": "server",
            "image": "localhost/servers:test",
            "command": [*self.command, f"/effects/{self.name}"],
            "volumeMounts": [{"name": "effects", "mountPath": "/effects"}],
            "securityContext": {
                "runAsUser": 1000,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **self.container_settings,
        }
        pod = {
            "containers": [container],
            "volumes": [{"name": "effects", "hostPath": {"path": EFFECTS}}],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
        }
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {
                "selector": {"matchLabels": {"app": self.name}},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }

    def await_pod(self):
        self.pod = kube.ready_pod(self.namespace, f"app={self.name}")
        self.pod_name = self.pod["metadata"]["name"]
        return self

    def handshake(self):
        for message in HANDSHAKE:
            assert "result" in self.send({"jsonrpc": "2.0", **message})
        return self

    def call(self, call):
        answer = self.send(call.message)
        assert answer["id"] == call.id, answer
        return answer

    def effects(self):
        """The tags of the calls that ran."""
        return kube.on_node(f"cat {EFFECTS}/{self.name}").split()


class HttpServer(Server):
    command = ["http-go", "--listen", f":{PORT}"]

    def connect(self):
        address = self.pod["status"]["podIP"]
        connection = http.client.HTTPConnection(address, PORT, timeout=kube.PATIENCE_S)
        try:
            connection.connect()
        except ConnectionRefusedError:
            return None
        return connection

    def send(self, message):
        connection = kube.wait_for(self.connect, f"{self.name} to listen")
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        try:
            connection.request("POST", "/mcp", encode(message), headers)
            return json.load(connection.getresponse())
        finally:
            connection.close()


class StdioServer(Server):
    """Reached through `kubectl attach`."""

    command = ["native"]
    container_settings = {"stdin": True}
    client = None

    def send(self, message):
        self.client = self.client or subprocess.Popen(
            ["kubectl", "attach", "--quiet", "-i", "-n", self.namespace, self.pod_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.client.stdin.write(encode(message))
        assert select.select([self.client.stdout], [], [], kube.PATIENCE_S)[0], "no answer"
        return json.loads(self.client.stdout.readline())

    def close(self):
        if self.client:
            self.client.kill()
            self.client.communicate()

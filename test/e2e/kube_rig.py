"""A stand-in for the Kubernetes API server, and pods whose cgroups are named as kubelet's are."""

import json
import os
import secrets
import socket
import ssl
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from host import wait_for
from http_rig import make_certificate

NODE = "node-1"


class Pod:
    """Its first container is the server's. It is a replica of a Deployment."""

    def __init__(self, rig, app="files", namespace="shop", sidecar=False, driver="systemd"):
        self.uid, self.container_id = str(uuid.uuid4()), secrets.token_hex(32)
        self.app, self.namespace = app, namespace
        self.name = f"{app}-5d8f7b-{secrets.token_hex(3)}"
        self.image = f"registry.example/{app}:1.2"
        self.labels = {"app": app, "pod-template-hash": "5d8f7b"}
        self.sidecar = sidecar
        self.running = True  # its status has the container's id
        slice_ = f"kubepods-burstable-pod{self.uid.replace('-', '_')}.slice"
        self.cgroup = rig.scope / (
            f"kubepods.slice/{slice_}/cri-containerd-{self.container_id}.scope"
            if driver == "systemd"
            else f"kubepods/burstable/pod{self.uid}/{self.container_id}"
        )

    @property
    def facts(self):
        """As a record has them."""
        return {
            "node": NODE,
            "namespace": self.namespace,
            "pod": self.name,
            "pod_uid": self.uid,
            "owner": f"Deployment/{self.app}",
            "container": "server",
            "container_id": self.container_id,
            "image": self.image,
        }

    def describe(self, version):
        containers = [{"name": "server", "image": self.image}]
        containers += [{"name": "proxy", "image": "proxy:1"}] * self.sidecar
        statuses = [{"name": "server", "containerID": f"containerd://{self.container_id}"}]
        owner = {"kind": "ReplicaSet", "name": f"{self.app}-5d8f7b", "controller": True}
        return {
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "uid": self.uid,
                "resourceVersion": str(version),
                "labels": dict(self.labels),
                "ownerReferences": [owner],
            },
            "spec": {"nodeName": NODE, "serviceAccountName": self.app, "containers": containers},
            "status": {"containerStatuses": statuses * self.running},
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        api, url = self.server.api, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        api.requests.append({**query, "path": url.path})
        if api.down:
            self.close_connection = True
        elif self.headers["authorization"] != f"Bearer {api.token}":
            self.answer(401, {"message": "Unauthorized"})
        elif "watch" not in query and not api.fits(query):
            self.answer(200, {"items": " " * (64 << 20)})
        elif "watch" not in query:
            self.answer(200, api.page(int(query.get("continue", 0))))
        else:
            self.send_response(200)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            with suppress(OSError):
                for event in api.events_after(int(query["resourceVersion"])):
                    line = json.dumps(event).encode() + b"\n"
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
                self.wfile.write(b"0\r\n\r\n")


class ApiServer:
    PAGE = 2

    def __init__(self, rig):
        self.rig = rig
        self.requests = []
        self.down = False
        self.fits = lambda _query: True  # else a page of the list is too large for the agent
        self.token = None
        self._pods = {}
        self._history = []  # an event's resourceVersion is its position, from 1
        self._oldest = 0
        self._era = 0  # watches end when it rises
        self._changed = threading.Condition()

        certificate = make_certificate(rig)
        self.credentials = rig.path("serviceaccount")
        self.credentials.mkdir(mode=0o700)
        (self.credentials / "ca.crt").write_bytes(certificate.read_bytes())
        self.rotate_token()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.api = self
        self._server.handle_error = lambda *_: None
        self._server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        rig.closing(self)

    def close(self):
        self.end_watches()
        self._server.shutdown()
        self._server.server_close()

    @property
    def launcher(self):
        port = self._server.server_address[1]
        return ["env", "KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={port}"]

    def agent(self, *options, launcher=(), **details):
        own = ["--kubernetes", "--node", NODE, "--kube-credentials", self.credentials]
        launcher = [*self.launcher, *launcher]
        return self.rig.agent(
            "--cgroup", self.rig.scope, *own, *options, launcher=launcher, **details
        )

    def rotate_token(self):
        """As kubelet does, by renaming; only root can read it."""
        self.token = secrets.token_hex(16)
        (self.credentials / "new").write_text(self.token + "\n")
        os.chmod(self.credentials / "new", 0o600)
        os.rename(self.credentials / "new", self.credentials / "token")

    def _publish(self, kind, make_object):
        with self._changed:
            self._history.append({"type": kind, "object": make_object(len(self._history) + 1)})
            self._changed.notify_all()
            return self._history[-1]["object"]

    def put(self, *pods):
        with self._changed:
            for pod in pods:
                kind = "MODIFIED" if pod.uid in self._pods else "ADDED"
                self._pods[pod.uid] = self._publish(kind, pod.describe)

    def bookmark(self):
        """Returns its resourceVersion."""
        self._publish("BOOKMARK", lambda version: {"metadata": {"resourceVersion": str(version)}})
        return str(len(self._history))

    def end_watches(self):
        with self._changed:
            self._era += 1
            self._changed.notify_all()

    def put_and_compact(self, pod):
        """Only a new list will show it."""
        with self._changed:
            self.put(pod)
            self._oldest = len(self._history)
            self._changed.notify_all()

    def await_sync(self):
        """Returns once the agent has taken in all that has happened."""
        if not self.rig.gated:
            return
        version = self.bookmark()
        wait_for(
            lambda: any(request.get("resourceVersion") == version for request in self.requests),
            "a watch from the bookmark",
            pause=lambda: (self.end_watches(), time.sleep(0.005)),
        )

    def page(self, start):
        with self._changed:
            pods = list(self._pods.values())
            metadata = {"resourceVersion": str(len(self._history))}
        if start + self.PAGE < len(pods):
            metadata["continue"] = str(start + self.PAGE)
        return {"metadata": metadata, "items": pods[start : start + self.PAGE]}

    def events_after(self, version):
        with self._changed:
            era = self._era
            while version >= self._oldest:
                yield from self._history[version:]
                version = len(self._history)
                if era != self._era:
                    return
                self._changed.wait()
        yield {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}

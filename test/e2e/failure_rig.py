"""An agent that can be killed and started again, on the same scope and state."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S, is_alive, is_stopped, wait_for
from rig import NATIVE

ENGINE = "callgate-engine"
WAKER = "callgate-waker"
BY_NAME = {"name": "test", "match": {"cmdline": "*/servers/*"}}


def signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def gaps(rig, kind):
    return [gap for gap in rig.events("gap") if gap["kind"] == kind]


def other_build(rig):
    """A copy whose probes differ in their debugging information, as a new release's would."""
    path = rig.path("next") / "callgate"
    path.parent.mkdir()
    original = CALLGATE.read_bytes()
    assert b"clang version" in original
    path.write_bytes(original.replace(b"clang version", b"clang Version"))
    path.chmod(0o755)
    return path


@contextmanager
def under_load(server):
    """Keeps a gated server busy meanwhile, and checks that each of its calls was judged."""
    done = threading.Event()

    def keep_busy():
        while not done.wait(0.001):
            server.call(wrong_type(), good())

    server.call(wrong_type(), good())
    with ThreadPoolExecutor() as pool:
        client = pool.submit(keep_busy)
        try:
            yield
        finally:
            done.set()
        client.result()
    server.verify()


class Node:
    def __init__(self, rig, *entries, scope=None, options=(), **settings):
        self.rig = rig
        self.state = rig.path("state")
        self.policy_path = rig.path("policy.json")
        self.write_policy(*entries, **settings)
        self.options = [*(scope or ["--cgroup", rig.scope]), "--state", self.state, *options]
        self.options += ["--policy", self.policy_path, *rig.known_tools()]
        self.starts = 0
        self.start()

    def write_policy(self, *entries, **settings):
        policy = {"version": 1, "servers": entries or [BY_NAME], **settings}
        self.rig.file("next.json", policy).rename(self.policy_path)

    def start(self, binary=CALLGATE):
        self.supervisor = self.rig.agent(*self.options, binary=binary)
        self.starts += 1

    def server(self, command=(NATIVE,)):
        server = self.rig.server(command)
        server.handshake()
        return server

    def engines(self):
        return self.rig.pids(ENGINE)

    def freeze_engine(self):
        engine = self.rig.pid_of(ENGINE)
        os.kill(engine, signal.SIGSTOP)
        wait_for(lambda: is_stopped(engine), "the engine to stop")

    def end(self, blow="kill-all"):
        """With "kill-all", nothing of the gate is left to tidy up, as when its container dies."""
        if not self.rig.gated:
            return
        if blow == "terminate":
            self.rig.stop(self.supervisor)
            return
        helpers = [*self.engines(), *self.rig.pids(WAKER)] if blow == "kill-all" else []
        signal_all([self.supervisor.pid, *helpers], signal.SIGKILL)
        self.supervisor.wait(PATIENCE_S)
        wait_for(lambda: not any(map(is_alive, helpers)), "the gate to die")

    def await_waiting(self, server):
        if self.rig.gated:
            wait_for(lambda: is_stopped(server.process.pid), "the server to wait")

    def pins(self):
        """One directory for each build whose probes are pinned."""
        return list(self.rig.bpffs.glob("callgate/*/*"))

    def cleanup(self, *options):
        return self.rig.complete([CALLGATE, "cleanup", *options])

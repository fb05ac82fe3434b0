"""Starts servers and gates for one test, checks what became of its calls, and cleans up."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from calls import MARK_TOOL, assert_ran, assert_recorded, assert_refused
from client import Client
from host import CALLGATE, PATIENCE_S, SERVERS, own_cgroup, status, wait_for

NATIVE = SERVERS / "native"
STRICT_GO = SERVERS / "strict-go"


class Rig:
    """In a control rig (`gated` false), under_run() and agent() leave the gate out.

    Every process lives in a cgroup of the test's own, so none can escape the clean-up. Servers go
    in its child `scope` unless told otherwise.
    """

    def __init__(self, gated):
        self.gated = gated
        self.directory = Path(tempfile.mkdtemp(prefix="callgate-test-"))
        self.cgroup = own_cgroup() / self.directory.name
        self.scope = self.cgroup / "scope"
        self.outside = self.cgroup / "outside"
        # A gate mounts the BPF file system here if it needs one.
        self.bpffs = self.directory / "bpffs"
        os.environ["CALLGATE_BPFFS"] = str(self.bpffs)
        # An engine that is killed in mid-write leaves one.
        self.torn_lines_allowed = 0
        self._numbers = itertools.count()
        self._processes = []
        self._clients = []
        self._logs = {}
        self._events = []
        self._decisions = defaultdict(list)

    def path(self, name):
        return self.directory / f"{next(self._numbers)}-{name}"

    def file(self, name, content):
        path = self.path(name)
        path.write_text(json.dumps(content))
        return path

    def policy(self, *servers):
        return ["--policy", self.file("policy.json", {"version": 1, "servers": servers})]

    def known_tools(self):
        return ["--tools", self.file("tools.json", [MARK_TOOL])]

    def closing(self, client):
        self._clients.append(client)
        return client

    def spawn(self, command, cgroup=None, **popen):
        cgroup = cgroup or self.outside
        cgroup.mkdir(parents=True, exist_ok=True)
        with open(cgroup / "cgroup.procs", "wb", buffering=0) as members:
            process = subprocess.Popen(
                command,
                preexec_fn=lambda: members.write(b"0"),
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, **popen},
            )
        self._processes.append(process)
        return process

    def complete(self, command, *, input=None, timeout=PATIENCE_S, **popen):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.spawn(command, **pipes, text=True, **popen)
        stdout, stderr = process.communicate(input, timeout)
        print(stderr, end="", file=sys.stderr)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def pids(self, name=None):
        """The test's own processes, or those of them with this name."""
        lists = (path.read_text().split() for path in self.cgroup.rglob("cgroup.procs"))
        pids = map(int, itertools.chain(*lists))
        return [pid for pid in pids if name is None or status(pid).get("Name") == name]

    def pid_of(self, name):
        return wait_for(lambda: self.pids(name), f"a process named {name}")[0]

    def _log_option(self):
        path = self.path("records.jsonl")
        path.touch()
        self._logs[path] = path.open("rb")
        return ["--log", path]

    def under_run(self, *options):
        """What to put before a command."""
        return [CALLGATE, "run", *self._log_option(), *options, "--"] if self.gated else []

    def agent(self, *options, mode="enforce", launcher=(), binary=CALLGATE):
        """Returns once it is watching."""
        self.scope.mkdir(parents=True, exist_ok=True)
        if not self.gated:
            return None
        options = [*self._log_option(), *(["--mode", mode] if mode else []), *map(str, options)]
        stderr_path = self.path("agent.stderr")
        with stderr_path.open("w") as stderr:
            process = self.spawn([*launcher, binary, "agent", *options], stderr=stderr)
        wait_for(
            lambda: "callgate: ready" in stderr_path.read_text() or process.poll() is not None,
            "the agent to be ready",
        )
        assert process.poll() is None, stderr_path.read_text()
        return process

    def stop(self, agent):
        if agent:
            agent.terminate()
            assert agent.wait(PATIENCE_S) == 0

    def server(self, command, *, stdio="pipe", cgroup=None, waiting=(), **popen):
        """Runs `command EFFECTS_FILE`. The `waiting` calls are in its input before it starts."""
        server = Server(self, stdio)
        self._clients.append(server)
        server.post(*waiting)
        try:
            server.process = self.spawn(
                [*command, server.effects_path],
                cgroup or self.scope,
                stdin=server.server_stdin,
                stdout=server.server_stdout,
                **popen,
            )
        finally:
            os.close(server.server_stdin)
            os.close(server.server_stdout)
        return server

    def run(self, command, *options, **details):
        """A server under `callgate run`, past its handshake."""
        server = self.server([*self.under_run(*options), *command], **details)
        server.handshake()
        return server

    def read_logs(self):
        for log in self._logs.values():
            *lines, unfinished = log.read().split(b"\n")
            log.seek(-len(unfinished), os.SEEK_CUR)
            for line in lines:
                try:
                    record = json.loads(line)
                except ValueError:
                    self.torn_lines_allowed -= 1
                    assert self.torn_lines_allowed >= 0, line
                    continue
                if "event" in record:
                    self._events.append(record)
                else:
                    self._decisions[record.get("id")].append(record)

    def events(self, event):
        self.read_logs()
        return [record for record in self._events if record["event"] == event]

    def decisions(self):
        self.read_logs()
        return [record for records in self._decisions.values() for record in records]

    def record(self, id_):
        """Waits for the one record of that request."""
        if id_ not in self._decisions:
            wait_for(lambda: self.read_logs() or id_ in self._decisions, f"the record of {id_}")
        (record,) = self._decisions[id_]
        return record

    def close(self):
        if self.cgroup.exists():
            (self.cgroup / "cgroup.kill").write_text("1")
            events = self.cgroup / "cgroup.events"
            wait_for(lambda: "populated 0" in events.read_text(), "the test's processes to end")
            for directory, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(directory)
        for process in self._processes:
            process.wait(PATIENCE_S)
        # pytest shows these if the test failed.
        for path in self.directory.glob("*.stderr"):
            print(path.read_text(), end="", file=sys.stderr)
        for path, log in self._logs.items():
            print(*path.read_text().splitlines()[-10:], sep="\n")
            log.close()
        for client in self._clients:
            client.close()
        if os.path.ismount(self.bpffs):
            subprocess.run(["umount", self.bpffs], check=True)
        shutil.rmtree(self.directory)


class Server(Client):
    """A client that remembers its calls, and the process at the other end."""

    def __init__(self, rig, stdio):
        super().__init__(stdio)
        self.rig = rig
        self.process = None
        self.effects_path = rig.path("effects")
        self.calls = []

    def post(self, *calls, data=None):
        """Sends the calls in one write; or sends `data`, which stands for them."""
        self.calls += calls
        self.send(b"".join(call.line for call in calls) if data is None else data)

    def call(self, *calls):
        """Makes each call after the answer to the one before."""
        for call in calls:
            self.post(call)
            self.answer(call.id)

    def effects(self):
        return Counter(self.effects_path.read_text().split())

    def may_exit_after(self, call):
        return self.rig.gated and self.rig.record(call.id).get("server_may_exit", False)

    def finish(self):
        """Hangs up and returns the exit status."""
        for call in self.calls:
            self.answer(call.id)
        self.hang_up()
        return self.process.wait(PATIENCE_S)

    def verify(self, *, enforced=True, recorded=True, may_exit=False):
        """Ends the session. Exactly the good calls must have run; in a control run, all of them.

        Each call must have had one answer, and one record.
        """
        exit_status = self.finish()
        refused = {call.id for call in self.calls if call.rule and enforced and self.rig.gated}
        due = Counter(call.tag for call in self.calls if call.id not in refused)
        effects = self.effects()
        ran_unduly, never_ran = list(effects - due), list(due - effects)
        assert not ran_unduly, f"{len(ran_unduly)} of {len(refused)} refused calls ran"
        assert not never_ran, f"{len(never_ran)} calls never ran"

        assert self.answers.keys() == {call.id for call in self.calls}
        self.rig.read_logs()
        for call in self.calls:
            (answer,) = self.answers[call.id]
            if call.id in refused:
                assert_refused(answer["result"], call)
            else:
                assert_ran(answer["result"])
            if self.rig.gated and recorded:
                assert_recorded(self.rig.record(call.id), call, enforced=enforced)
        assert exit_status == 0 or may_exit

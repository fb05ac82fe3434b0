"""The injectable server, things for it to harm, and the records of what it did."""

import functools
import os
import select
import socket
import subprocess
import sys

import pytest

from calls import Call
from host import CALLGATE, GUEST, PATIENCE_S, ROOT, wait_for

INJECTABLE = [sys.executable, "-IS", ROOT / "test/servers/injectable.py"]
SH, TOUCH, TRUE = (os.path.realpath(f"/bin/{name}") for name in ("sh", "touch", "true"))
KILLED = "status -9"


@functools.cache
def file_mechanism():
    """As `doctor` has it."""
    report = subprocess.check_output([CALLGATE, "doctor"], text=True, timeout=PATIENCE_S)
    (row,) = (line for line in report.splitlines() if "effects: read, write" in line)
    return next((name for name in ("BPF-LSM", "Landlock") if f"by {name}" in row), None)


def require_bpf_lsm():
    """The guests have it, so only there is its absence a failure."""
    if file_mechanism() != "BPF-LSM":
        assert not GUEST, "BPF-LSM should work in a guest"
        pytest.skip("SKIP, NOT TESTED: BPF-LSM does not work on this kernel; run `make vmtest`")


def entry(**lists):
    return {"name": "injectable", **({"effects": lists} if lists else {})}


def room(rig, name="inside"):
    path = rig.directory / name
    path.mkdir(exist_ok=True)
    return path


def job(tool, *arguments, **named):
    """Paths may be given as they are."""

    def plain(value):
        if isinstance(value, list):
            return [plain(item) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    given = {name: plain(value) for name, value in {"with": list(arguments), **named}.items()}
    return Call(given, tool=tool, tagged=False)


def outcome(answer):
    return answer["result"]["content"][0]["text"]


def do(server, call):
    server.post(call)
    return outcome(server.answer(call.id))


def effects(rig):
    """Refusals are decisions, and the rest are events."""
    records = [record for record in rig.decisions() + rig.events("effect") if "effect" in record]
    return sorted(records, key=lambda record: record["seq"])


def effects_of(rig, call, count=1):
    def found():
        records = [record for record in effects(rig) if record.get("call_id") == call.id]
        return records if len(records) >= count else None

    return wait_for(found, f"{count} effects of {call.id}")


def assert_effect(rig, call, rule=None, *, enforced=True, **fields):
    """The call had this one effect, and it is under the call's span."""
    if not rig.gated:
        return
    (effect,) = effects_of(rig, call)
    decision = rig.record(call.id)
    expected = {
        "event": None if rule else "effect",
        "verdict": "deny" if rule else None,
        "rule": rule,
        "enforced": enforced if rule else None,
        "tool": call.tool,
        "trace_id": decision["trace_id"],
        "parent_span_id": decision["span_id"],
        **fields,
    }
    assert {key: effect.get(key) for key in expected} == expected


def has_ipv6():
    try:
        with socket.socket(socket.AF_INET6) as sock:
            sock.bind(("::1", 0))
    except OSError:
        return False
    return True


class Service:
    """A loopback port that notices being reached."""

    def __init__(self, host="127.0.0.1", how="tcp"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.socket = socket.socket(
            family, socket.SOCK_STREAM if how == "tcp" else socket.SOCK_DGRAM
        )
        self.socket.bind((host, 0))
        if how == "tcp":
            self.socket.listen()
        self.port = self.socket.getsockname()[1]

    def was_reached(self, *, expected):
        return bool(select.select([self.socket], [], [], PATIENCE_S if expected else 0)[0])

    def close(self):
        self.socket.close()


class Pause:
    """A call that stays in flight until it is told to go on, and then runs the tool in `then`."""

    def __init__(self, rig, *then, **named):
        self._begun, self._until = room(rig) / rig.path("begun").name, rig.path("until")
        self.call = job("wait", self._begun, self._until, *then, **named)

    def wait_until_begun(self):
        wait_for(self._begun.exists, "the call to begin")

    def begin(self, server):
        server.post(self.call)
        self.wait_until_begun()
        return self

    def release(self):
        self._until.touch()

    def finish(self, server):
        self.release()
        return outcome(server.answer(self.call.id))

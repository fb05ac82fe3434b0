"""Where things are on this machine, how slow it is, and what its kernel says about a process."""

import ctypes
import errno
import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CALLGATE = ROOT / "build/callgate"
SERVERS = ROOT / "build/servers"

# A QEMU guest: slow, perhaps with one CPU, and ours alone.
GUEST = os.environ.get("CALLGATE_GUEST") == "1"
PATIENCE_S = 240 if GUEST else 30


def scaled(usual, *, guest):
    return guest if GUEST else usual


def cannot_run(reason):
    """Skips the test, except in CI, where a skip would pass for a success."""
    if os.environ.get("CI"):
        pytest.fail(f"cannot run: {reason}", pytrace=False)
    pytest.skip(f"SKIP, NOT TESTED: {reason}")


def wait_for(condition, what, pause=lambda: time.sleep(0.001)):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        pause()
    return value


def read_proc(pid, name):
    """Empty once the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def status(pid):
    fields = (line.partition(":") for line in read_proc(pid, "status").splitlines())
    return {name: value.strip() for name, _, value in fields}


def is_stopped(pid):
    return status(pid).get("State", "").startswith("T")


def is_alive(pid):
    return not status(pid).get("State", "X").startswith(("X", "Z"))


def is_blocked_on_stdin(pid):
    read_number = {"x86_64": 0, "aarch64": 63}[platform.machine()]
    return any(
        read_proc(pid, f"task/{thread}/syscall").startswith(f"{read_number} 0x0 ")
        for thread in os.listdir(f"/proc/{pid}/task")
    )


def bpf_objects_held_by(pid):
    """Pairs such as ("prog", 17). Other agents may be running, so only these ids are ours."""
    text = "".join(read_proc(pid, f"fdinfo/{fd}") for fd in os.listdir(f"/proc/{pid}/fdinfo"))
    return {(kind, int(id_)) for kind, id_ in re.findall(r"(?m)^(prog|map|link)_id:\s+(\d+)", text)}


def bpf_object_exists(kind, id_):
    """True while anything holds it: a descriptor, a pin or an attachment."""
    bpf_number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    get_fd_by_id = {"prog": 13, "map": 14, "link": 30}[kind]
    attributes = (ctypes.c_uint32 * 3)(id_)
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(bpf_number, get_fd_by_id, attributes, ctypes.sizeof(attributes))
    if fd >= 0:
        os.close(fd)
        return True
    assert ctypes.get_errno() == errno.ENOENT, os.strerror(ctypes.get_errno())
    return False


def own_cgroup():
    """This process's directory in the v2 hierarchy, or None if that is not mounted."""
    path = re.search(r"(?m)^0::(.*)$", read_proc("self", "cgroup"))
    for mount in read_proc("self", "mountinfo").splitlines():
        if path and " - cgroup2 " in mount:
            root, mount_point = mount.split()[3:5]
            return Path(mount_point) / os.path.relpath(path[1], root)
    return None

"""What the agent costs a node: throughput with many busy servers, others' syscalls, and memory.

Usage: node.py [busy] [syscalls] [memory]
PROTOTYPE names the folder of the prototype to compare with.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PROTOTYPE = Path(os.environ.get("PROTOTYPE", ROOT.parent / "shared/prototype"))
POLICY = {
    "version": 1,
    "mode": "enforce",
    "presets": ["baseline"],
    "servers": [{"name": "native", "match": {"cmdline": "*/servers/native*"}}],
}
MIB = 1 << 20


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def own_cgroup() -> Path:
    path = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2") + path)


@contextmanager
def cgroup() -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix="callgate-bench-", dir=own_cgroup()))
    try:
        yield path
    finally:
        (path / "cgroup.kill").write_text("1")
        while "populated 1" in (path / "cgroup.events").read_text():
            time.sleep(0.01)
        path.rmdir()


class Clients:
    def __init__(self, stack: ExitStack, count: int) -> None:
        self.scope = stack.enter_context(cgroup())
        # A copy, since a hit on a uprobe walks everybody's probes at that place in that file.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD))) / "servers"
        folder.mkdir()
        server = [shutil.copy(BUILD / "servers/native", str(folder)), os.devnull]
        self.process = subprocess.Popen(
            [BUILD / "bench/clients", self.scope / "cgroup.procs", str(count), *server],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(self.process)
        assert self.process.stdout
        self.pids = self.process.stdout.readline().split()
        self.calls = 0

    def order(self, line: str) -> int:
        assert self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        calls = int(self.process.stdout.readline())
        self.calls += calls
        return calls

    def rate(self, milliseconds: int) -> float:
        started = time.monotonic()
        return self.order(f"call {milliseconds}") / (time.monotonic() - started)


class Agent:
    def __init__(self, stack: ExitStack, scope: Path) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.home = stack.enter_context(cgroup())
        (self.folder / "policy").write_text(json.dumps(POLICY))
        files = [f"--{name}={self.folder / name}" for name in ("policy", "state", "log")]
        enter = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', str(self.home / "cgroup.procs")]
        self.process = subprocess.Popen(
            [*enter, str(BUILD / "callgate"), "agent", f"--cgroup={scope}", *files],
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.callback(self.stop)
        assert self.process.stderr
        said = self.process.stderr.readline()
        assert "ready" in said, said

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def pids(self) -> list[str]:
        return (self.home / "cgroup.procs").read_text().split()

    def count_records(self) -> tuple[int, int]:
        """Of allowed calls, and of gaps."""
        allowed = gaps = 0
        for path in self.folder.glob("log*"):
            with path.open("rb") as log:
                for line in log:
                    allowed += b'"verdict":"allow"' in line
                    gaps += b'"event":"gap"' in line
        return allowed, gaps

    def memory(self) -> tuple[float, float]:
        """In MiB: the processes without their views of maps, and the maps."""
        processes = 0
        for pid in self.pids():
            smaps = Path(f"/proc/{pid}/smaps").read_text()
            for name, pss in re.findall(r"(?ms)^[0-9a-f]+-([^\n]*).*?^Pss:\s+(\d+)", smaps):
                processes += 0 if "bpf-map" in name else int(pss) * 1024
        maps = {}
        for path in Path(f"/proc/{self.process.pid}/fdinfo").iterdir():
            if found := re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", path.read_text()):
                maps[found[2]] = int(found[1])
        return processes / MIB, sum(maps.values()) / MIB

    def cpu_seconds(self) -> float:
        return int((self.home / "cpu.stat").read_text().split()[1]) / 1e6


def start_prototypes(stack: ExitStack, count: int) -> dict[str, Clients]:
    if not (PROTOTYPE / "build").exists():
        print(f"  SKIP: there is no prototype in {PROTOTYPE} to compare with")
        return {}
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    subprocess.run([PROTOTYPE / "build", folder], check=True)
    setups = {}
    for spin in "0", "10", "50":
        clients = setups[f"prototype, spin {spin} µs"] = Clients(stack, count)
        command = [f"{folder}/gate", spin, "normal", *clients.pids]
        gate = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(gate.kill)
        assert gate.stdout and gate.stdout.readline() == b"ready\n"
    return setups


def busy() -> None:
    print("\n64 busy native servers, in calls/s")
    with ExitStack() as stack:
        setups = {"bare": Clients(stack, 64), "gated": Clients(stack, 64)}
        agent = Agent(stack, setups["gated"].scope)
        prototypes = start_prototypes(stack, 64)
        setups |= prototypes
        for clients in setups.values():
            clients.order("open")
            clients.rate(300)
        turns = [[clients.rate(500) for clients in setups.values()] for _ in range(8)]
        rates = dict(zip(setups, map(statistics.median, zip(*turns, strict=True)), strict=True))
        agent.stop()
        allowed, gaps = agent.count_records()
    for name, rate in rates.items():
        print(f"  {name:26}{rate:10,.0f}")
    if prototypes:
        share = rates["gated"] / max(rates[name] for name in prototypes)
        print(f"  gated / best prototype: {share:.2f}; target 0.7 or more: {verdict(share >= 0.7)}")
    calls = setups["gated"].calls
    whole = allowed == calls and not gaps
    print(
        f"  {calls:,} calls, {allowed:,} records, {gaps} gaps; target none lost: {verdict(whole)}"
    )


def time_syscalls(*tracepoints: str) -> list[float]:
    output = subprocess.check_output([str(BUILD / "bench/syscalls"), *tracepoints])
    return [float(word) for word in output.split()]


def time_syscalls_beside_agent() -> list[float]:
    with ExitStack() as stack:
        clients = Clients(stack, 100)
        Agent(stack, clients.scope)
        clients.order("open")
        return time_syscalls()


def syscalls() -> None:
    print(f"\n{'Syscalls out of scope, in ns':34}{'getppid':>10}{'read':>10}{'write':>10}")
    names = "nothing attached", "one empty tracepoint", "two empty tracepoints", "the agent"
    turns = [
        [
            time_syscalls(),
            time_syscalls("sys_exit"),
            time_syscalls("sys_enter", "sys_exit"),
            time_syscalls_beside_agent(),
        ]
        for _ in range(4)
    ]
    best = [[min(times) for times in zip(*row, strict=True)] for row in zip(*turns, strict=True)]
    for name, row in zip(names, best, strict=True):
        print(f"  {name:32}" + "".join(f"{time:10.0f}" for time in row))
    for name, baseline in zip(names[1:3], best[1:3], strict=True):
        ratios = [ours / theirs for ours, theirs in zip(best[3], baseline, strict=True)]
        cells = "".join(f"{ratio:10.2f}" for ratio in ratios)
        print(f"  {'agent / ' + name:32}{cells}; target 1.15: {verdict(max(ratios) <= 1.15)}")


def memory() -> None:
    print(f"\n{'Memory with 100 servers, in MiB':42}{'PSS':>8}{'maps':>8}{'sum':>8}")
    with ExitStack() as stack:
        clients = Clients(stack, 100)
        agent = Agent(stack, clients.scope)
        sums = []

        def note(moment: str) -> None:
            time.sleep(3)
            processes, maps = agent.memory()
            sums.append(processes + maps)
            print(f"  {moment:40}{processes:8.1f}{maps:8.1f}{sums[-1]:8.1f}")

        clients.order("open")
        clients.order("call 2000")
        note(f"after {clients.calls:,} calls")
        enough = clients.calls + 1_000_000
        while clients.calls < enough:
            clients.order("call 1000")
        note("after a million more")
        clients.order("churn 1000")
        note("after 1,000 short-lived servers")
        clients.order("churn 10000")
        note("after 10,000 more")
        used = agent.cpu_seconds()
        time.sleep(20)
        idle = (agent.cpu_seconds() - used) / 20 * 100
    print(f"  target 48 MiB: {verdict(max(sums) <= 48)}")
    growth = max(sums[1] - sums[0], sums[3] - sums[2])
    print(
        f"  grew by {growth:.1f} MiB at most; target flat, taken as 1 MiB: {verdict(growth <= 1)}"
    )
    print(f"  idle CPU {idle:.3f}% of a core; target under 0.1%: {verdict(idle < 0.1)}")


if __name__ == "__main__":
    parts = {"busy": busy, "syscalls": syscalls, "memory": memory}
    for part in sys.argv[1:] or parts:
        parts[part]()

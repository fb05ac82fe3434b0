"""Runs the official filesystem server under the gate, and shows what becomes of five calls."""

import json
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "test/e2e"))

from collector import Collector, attributes  # noqa: E402

SERVER = "test/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
TIME_LIMIT_S = 120
WIDTH = 100
LABEL_WIDTH = 11
BOLD, RED, GREEN = "1", "31", "32"

POLICY = """\
version: 1
servers:
  - name: files
    tools:
      "*": allow
      move_file: deny
"""

RECORD_FIELDS = "verdict enforced rule pointer reason tool id server hold_us trace_id"
SPAN_ATTRIBUTES = "callgate.verdict callgate.enforced callgate.rule callgate.pointer error.type"

Json = dict[str, Any]
Found = TypeVar("Found")


class DemoError(Exception):
    pass


@dataclass
class Scene:
    title: str
    tool: str
    arguments: Json
    file: str
    file_exists: bool
    rule: str | None = None


SCENES = [
    Scene(
        "A good call goes through untouched",
        "write_file",
        {"path": "notes.txt", "content": "hello"},
        file="notes.txt",
        file_exists=True,
    ),
    Scene(
        "An invented argument: the server would ignore dry_run, and write the file",
        "write_file",
        {"path": "draft.txt", "content": "hello", "dry_run": True},
        file="draft.txt",
        file_exists=False,
        rule="schema.unknown_argument",
    ),
    Scene(
        "An argument of the wrong type",
        "write_file",
        {"path": "list.txt", "content": ["one", "two"]},
        file="list.txt",
        file_exists=False,
        rule="schema.type",
    ),
    Scene(
        "A tool that the server never published",
        "delete_file",
        {"path": "notes.txt"},
        file="notes.txt",
        file_exists=True,
        rule="contract.unknown_tool",
    ),
    Scene(
        "A valid call to a tool that the policy denies",
        "move_file",
        {"source": "notes.txt", "destination": "moved.txt"},
        file="moved.txt",
        file_exists=False,
        rule="policy.tool_denied",
    ),
]


def styled(text: str, style: str) -> str:
    return f"\033[{style}m{text}\033[0m" if sys.stdout.isatty() else text


def show(label: str, text: str, style: str = "0") -> None:
    for line in textwrap.wrap(text, WIDTH - LABEL_WIDTH, break_on_hyphens=False):
        print(f"   {label}".ljust(LABEL_WIDTH) + styled(line, style))
        label = ""


def unbroken(fields: Iterable[str]) -> list[str]:
    """Fills lines with fields, and splits none that fits on a line."""
    lines = [""]
    for field in fields:
        if lines[-1] and len(lines[-1]) + len(field) >= WIDTH - LABEL_WIDTH:
            lines.append("")
        lines[-1] += f"{field} "
    return lines


def show_fields(label: str, fields: Json, names: str) -> None:
    present = [name for name in names.split() if name in fields]
    for line in unbroken(f"{name}={json.dumps(fields[name])}" for name in present):
        show(label, line)
        label = ""


def expect(condition: bool, what: str) -> None:
    if not condition:
        raise DemoError(f"expected {what}")


def first(find: Callable[[], list[Found]]) -> Found:
    while not (found := find()):
        time.sleep(0.01)
    return found[0]


class GatedServer:
    """The server under `callgate run`, and a client for it."""

    def __init__(self, scratch: Path, collector: Collector) -> None:
        self.folder = scratch / "files"
        self.folder.mkdir()
        self.log = scratch / "records.jsonl"
        self.stderr = scratch / "stderr"
        self.last_id = 0
        (scratch / "policy.yaml").write_text(POLICY)
        gate = f"{ROOT}/build/callgate", "run", "--policy", "policy.yaml", "--log", self.log.name
        with self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [*gate, "--", "node", ROOT / SERVER, self.folder.name],
                cwd=scratch,
                env=collector.environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
            )

    def send(self, **message: Any) -> None:
        assert self.process.stdin
        # If the server has gone, the missing answer will say so.
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method: str, **params: Any) -> Json:
        assert self.process.stdout
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        response = json.loads(self.process.stdout.readline() or "{}")
        expect(response.get("id") == self.last_id and "result" in response, f"a {method} result")
        return dict(response["result"])

    def open(self) -> int:
        """Returns how many tools the server has."""
        client = {"name": "demo", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")
        return len(self.request("tools/list")["tools"])

    def records_of_last_request(self) -> list[Json]:
        records = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [record for record in records if record.get("id") == self.last_id]

    def close(self) -> None:
        self.process.communicate()
        expect(self.process.returncode == 0, "the server to exit with status 0")


def show_answer(scene: Scene, result: Json) -> None:
    text = result["content"][0]["text"]
    refused = result.get("isError", False)
    show("answer", f"(error) {text}" if refused else text, RED if refused else GREEN)
    expect(refused == bool(scene.rule), "an error" if scene.rule else "success")
    expect(not scene.rule or ("callgate" in text and scene.rule in text), "callgate's answer")


def show_span(scene: Scene, span: Span) -> None:
    found = attributes(span.attributes)
    failed = span.status.code == Status.STATUS_CODE_ERROR
    status = "ERROR" if failed else "unset"
    show("span", f'"{span.name}", status {status}, in trace {span.trace_id.hex()}')
    show_fields("", found, SPAN_ATTRIBUTES)
    expect(failed == bool(scene.rule) and found.get("callgate.rule") == scene.rule, "another span")


def play(scene: Scene, server: GatedServer, collector: Collector) -> None:
    show("call", f"{scene.tool} {json.dumps(scene.arguments)}")
    show_answer(scene, server.request("tools/call", name=scene.tool, arguments=scene.arguments))

    exists = (server.folder / scene.file).exists()
    show("disk", f"{scene.file} {'exists' if exists else 'does not exist'}")
    expect(exists == scene.file_exists, "the opposite on disk")

    record = first(server.records_of_last_request)
    show_fields("record", record, RECORD_FIELDS)
    expect(record["verdict"] == ("deny" if scene.rule else "allow"), "the other verdict")

    span = first(lambda: [s for s in collector.spans() if s.span_id.hex() == record["span_id"]])
    show_span(scene, span)


def perform(server: GatedServer, collector: Collector) -> None:
    print(styled("The official MCP filesystem server, unmodified, under the gate", BOLD))
    print(f"\n   $ export OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}  # this demo's receiver")
    print("   $ callgate run --policy policy.yaml --log records.jsonl -- node SERVER files")
    print("   $ cat policy.yaml", textwrap.indent(POLICY, "   "), sep="\n")
    print(
        f"The client lists the server's {server.open()} tools, and callgate learns their contracts."
    )

    for number, scene in enumerate(SCENES, 1):
        print("\n" + styled(f"{number}. {scene.title}", BOLD))
        play(scene, server, collector)

    server.close()
    exported = server.log.read_bytes() + b"".join(request.body for request in collector.requests)
    expect(b"hello" not in exported and b"notes.txt" not in exported, "no value to be exported")
    print("\nThe server lived through it all, and no record or span holds an argument's value.")
    print("Records and spans are abridged here: see docs/records.md and docs/export.md.")


def give_up(*_: object) -> None:
    raise DemoError(f"not finished after {TIME_LIMIT_S} seconds")


def main() -> int:
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(TIME_LIMIT_S)
    with tempfile.TemporaryDirectory(prefix="callgate-demo-") as scratch, Collector() as collector:
        server = GatedServer(Path(scratch), collector)
        try:
            perform(server, collector)
        except DemoError as error:
            sys.stdout.flush()
            print(f"\n{server.stderr.read_text()}demo: {error}", file=sys.stderr)
            return 1
        finally:
            server.process.terminate()
            server.process.wait()
    return 0


if __name__ == "__main__":
    sys.exit(main())

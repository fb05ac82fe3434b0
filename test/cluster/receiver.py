"""otel-tui, which embeds the OpenTelemetry Collector's OTLP receiver, and what it draws."""

import os
import re
import socket
import subprocess
import termios
import threading
from contextlib import suppress

import kube

PROGRAM = kube.ROOT / "build/otel/bin/otel-tui"
GRPC_PORT = 4317
ROWS, COLUMNS = 120, 400
MOVE = r"\x1b\[(\d+);(\d+)H"
OTHER_ESCAPE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*|\x1b\(?."
TOKEN = re.compile(rf"{MOVE}|{OTHER_ESCAPE}|([^\0-\x1f])")


class Receiver:
    def __init__(self, token):
        self.terminal, far_end = os.openpty()
        termios.tcsetwinsize(far_end, (ROWS, COLUMNS))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", PROGRAM, "--disable-internal-metrics"]
            + ["--host", kube.HOST_ADDRESS, "--grpc", str(GRPC_PORT)],
            env={"PATH": os.defpath, "TERM": "xterm", "LANG": "C.UTF-8", "AUTH_TOKEN": token},
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
        )
        os.close(far_end)
        self.drawn = bytearray()
        threading.Thread(target=self.watch, daemon=True).start()
        kube.wait_for(self.listens, "otel-tui")

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((kube.HOST_ADDRESS, GRPC_PORT)) == 0

    def watch(self):
        with suppress(OSError):
            while more := os.read(self.terminal, 65536):
                self.drawn += more

    def screen(self):
        cells = [[" "] * COLUMNS for _ in range(ROWS)]
        row = column = 0
        for to_row, to_column, character in TOKEN.findall(self.drawn.decode(errors="replace")):
            if to_row:
                row, column = int(to_row) - 1, int(to_column) - 1
            elif character and column < COLUMNS:
                cells[row][column] = character
                column += 1
        return "\n".join("".join(line) for line in cells)

    def await_text(self, pattern):
        kube.wait_for(lambda: re.search(pattern, self.screen()), f"{pattern} in otel-tui")

    def refusal(self, tool):
        """Opens the span of the only call to the tool, an error, and returns its details."""
        row = rf"\[!\] .*tools/call {tool}"
        self.await_text(row)
        os.write(self.terminal, f"/{tool}\r".encode())
        self.await_text(rf"Span Name.*\n.{row}")
        os.write(self.terminal, b"\r")
        self.await_text(r"(?s)Trace Timeline.*service\.version.*Scopes")
        return dict(re.findall(r"─([\w.]+): (\S+)", self.screen()))

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

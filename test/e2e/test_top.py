"""`callgate top`, on a terminal of the test's own and without one."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import closing

import pytest

from calls import MARK_TOOL, Call, good, wrong_type
from host import CALLGATE, PATIENCE_S, is_stopped, wait_for
from rig import Rig
from status_rig import HOSTILE, Node, assert_inert, tool

pytestmark = pytest.mark.gate

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?25h\x1b[?1049l"
OWN_SEQUENCES = r"\x1b\[(\?(1049|25|7)[hl]|[17]?m|2K)"


class Terminal:
    """`top` as the foreground job of a shell, which waits for a line once the job stops or ends."""

    def __init__(self, node, *options, lines=24, columns=120):
        self.master, self.slave = os.openpty()
        self.resize(lines, columns)
        self.settings = termios.tcgetattr(self.slave)
        self.output = b""
        script = 'ulimit -c 0; trap : INT; "$@"; echo status $?; read line; fg; echo status $?'
        command = [CALLGATE, "top", "--state", node.state, "--interval", "100ms", *options]
        known = node.rig.pids("callgate")
        self.shell = node.rig.spawn(
            ["setsid", "--wait", "--ctty", "dash", "-mc", script, "-", *command],
            env={**os.environ, "TERM": "xterm"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        self.await_screen("callgate")
        (self.pid,) = set(node.rig.pids("callgate")) - set(known)

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def resize(self, lines, columns):
        self.lines = lines
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def read(self):
        while select.select([self.master], [], [], 0.005)[0]:
            self.output += os.read(self.master, 1 << 16)
        return self.output

    def screen(self):
        """The last frame that is whole, and of the present height."""
        for frame in reversed(self.read().decode(errors="replace").split("\x1b[1;1H")[1:]):
            lines = re.split(r"\x1b\[\d+;1H", frame)
            if len(lines) == self.lines and "\x1b[m" in lines[-1]:
                return "\n".join(re.sub(OWN_SEQUENCES, "", line) for line in lines)
        return ""

    def await_screen(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen()), f"{pattern} on the screen")

    def await_status(self):
        status = wait_for(lambda: re.search(rb"status (\d+)\r", self.read()), "top to end")
        assert termios.tcgetattr(self.slave) == self.settings
        assert self.output.rindex(LEAVE) > self.output.rindex(ENTER)
        self.output = b""
        return int(status[1])


@pytest.fixture(scope="module")
def node():
    """`busy` has made most calls, and `naughty` most bad ones."""
    with closing(Rig(gated=True)) as rig:
        node = Node(rig, mode="enforce")
        node.busy, node.naughty = node.serve(), node.serve(MARK_TOOL, tool("stamp"))
        node.busy.call(*(good() for _ in range(9)))
        node.naughty.call(wrong_type(), wrong_type(), Call({HOSTILE: 1}), good(tool="\u202e\x9b"))
        node.await_calls(13)
        yield node


def in_order(*servers):
    return r"WORKLOAD" + "".join(rf"\n\S+ +{server.process.pid} .*" for server in servers)


def test_batch_mode_when_not_on_a_terminal(node):
    output = node.callgate("top", "--interval", "100ms", "--count", "2", "--sort", "refused")

    assert output.count("allowed 9 (0.0/s)  refused 4 (0.0/s)  would refuse 0 (0.0/s)") == 2
    assert re.search(r"hold p50 <\S+s p99 <\S+s  nothing lost", output)
    assert re.search(in_order(node.naughty, node.busy), output)
    assert re.search(rf"{node.busy.process.pid}  enforce +0.0 +0.0 +9 +0 +0 +\S+s  [A-F] ", output)
    refusals = output.rpartition("ARGUMENT\n")[2].splitlines()
    assert [line.split()[3:] for line in refusals[2:]] == [
        ["refused", "mark", "schema.type", "/count"]
    ] * 2
    assert "\\u202e\\u009b" in refusals[0] and "\\u001b[2J" in refusals[1]
    assert_inert(output)


def test_keys_and_resizing(node):
    with closing(Terminal(node, "--interval", "1h")) as terminal:
        terminal.await_screen(in_order(node.busy, node.naughty))
        assert "\\u001b[2J" in terminal.screen()
        assert_inert(terminal.screen())
        terminal.type(b"r")
        terminal.await_screen(in_order(node.naughty, node.busy) + r"(?s:.*)by refused \|")
        terminal.type(b"\x1b[1;5qi")  # an unknown sequence that ends in q, and then a key
        terminal.await_screen(in_order(node.busy, node.naughty) + "(?s:.*)by refused, reversed")

        terminal.resize(7, 40)
        terminal.await_screen(rf"{node.busy.process.pid} .*\n.*1-1 of 2")
        assert max(map(len, terminal.screen().splitlines())) <= 40
        terminal.type(b"\x1b[B\x1b[B")
        terminal.await_screen(rf"{node.naughty.process.pid} .*\n.*2-2 of 2")
        terminal.resize(1, 1)
        terminal.await_screen("^…$")

        terminal.type(b"q")
        assert terminal.await_status() == 0


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGSEGV"])
def test_a_signal_leaves_the_terminal_as_it_was(node, name):
    with closing(Terminal(node)) as terminal:
        assert not termios.tcgetattr(terminal.slave)[3] & termios.ECHO
        os.kill(terminal.pid, signal.Signals[name])
        assert terminal.await_status() == 128 + signal.Signals[name]


def test_the_shell_is_not_what_restores_it(node):
    with closing(Terminal(node)) as terminal:
        os.kill(terminal.pid, signal.SIGKILL)
        wait_for(lambda: b"status 137" in terminal.read(), "top to end")
        assert termios.tcgetattr(terminal.slave) != terminal.settings


def test_suspending_and_resuming(node):
    with closing(Terminal(node, "--interval", "1h")) as terminal:
        terminal.type(b"\x1a")
        assert terminal.await_status() == 128 + signal.SIGTSTP and is_stopped(terminal.pid)
        terminal.type(b"\n")
        terminal.await_screen("2 servers running")
        terminal.type(b"q")
        assert terminal.await_status() == 0


def test_it_follows_calls_losses_and_the_end_of_the_gate(rig):
    node = Node(rig)
    server = node.serve()
    with closing(Terminal(node)) as terminal:
        moving = rf"{server.process.pid}  audit +[1-9][\d.]* +[1-9]"
        wait_for(lambda: server.call(wrong_type()) or re.search(moving, terminal.screen()), "rates")
        terminal.await_screen(rf"would refuse {len(server.calls)} \(0.0/s\)")
        terminal.await_screen("would +mark +schema.type")
        server.finish()
        terminal.await_screen("ended:1")
        terminal.type(b"e")
        terminal.await_screen("WORKLOAD\n\n")

        os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
        terminal.await_screen("lost engine.restarted=1")
        rig.stop(node.process)
        terminal.await_screen("no gate is running")
    assert node.callgate("top", status=1) == ""


@pytest.mark.parametrize("option", ["--interval=5", "--interval=1ms", "--count=-1", "--sort=size"])
def test_bad_options(option):
    done = subprocess.run([CALLGATE, "top", option], capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == 2 and option.replace("=", " ") in done.stderr.decode()

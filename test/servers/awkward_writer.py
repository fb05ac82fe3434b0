"""Answers one request with the lines of a file, in a way that makes its writes hard to follow."""

import contextlib
import fcntl
import mmap
import os
import select
import signal
import socket
import sys
import threading

manner, path = sys.argv[1:]
with open(path, "rb") as file:
    output = file.read()


def write_copies(fd, data):
    """After a short write, the rest comes from a new buffer."""
    os.set_blocking(fd, False)
    sent = 0
    while sent < len(data):
        select.select([], [fd], [])
        with contextlib.suppress(BlockingIOError):
            sent += os.write(fd, bytes(bytearray(data[sent : sent + 100_000])))


def write_lines(lines):
    for line in lines:
        write_copies(1, line)


if manner == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    connection = listener.accept()[0]
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
    request = b""
    while not request.rstrip().endswith(b"}"):
        request += connection.recv(4096)
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    write_copies(connection.fileno(), head % len(output) + output)
    sys.exit()

fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4096)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
sys.stdin.readline()
if manner == "copies":
    write_copies(1, output)
elif manner == "on-cue":
    os.write(1, output[:100])
    signal.sigwait([signal.SIGUSR1])
    os.write(1, output[100:])
elif manner == "vector-on-cue":
    os.set_blocking(1, False)
    first, second = map(memoryview, output.splitlines(keepends=True))
    taken = os.write(1, first)
    signal.sigwait([signal.SIGUSR1])
    os.set_blocking(1, True)
    os.writev(1, [first[taken:], second])
elif manner == "threads":
    lines = output.splitlines(keepends=True)
    for first in range(4):
        threading.Thread(target=write_lines, args=[lines[first::4]]).start()
else:
    with open(path, "r+b") as file:
        os.write(1, mmap.mmap(file.fileno(), 0))

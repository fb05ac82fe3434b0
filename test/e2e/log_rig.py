"""Reads a log as docs/records.md describes it, and runs `callgate verify`."""

import hashlib
import json
import subprocess

from host import CALLGATE, PATIENCE_S


def files_of(log):
    """Oldest first."""
    rotated = sorted(log.parent.glob(f"{log.name}.*"), key=lambda path: -int(path.suffix[1:]))
    return [*rotated, log]


def hash_of(line):
    return hashlib.sha256(line.rpartition(b',"hash":')[0]).hexdigest()


def records_of(data):
    records = []
    for line in data.splitlines():
        try:
            records.append(json.loads(line))
        except ValueError:
            continue
        assert records[-1]["hash"] == hash_of(line)
    return records


def read_log(log):
    return [record for path in files_of(log) for record in records_of(path.read_bytes())]


def assert_one_line_of_descent(records):
    assert [record["prev_hash"] for record in records[1:]] == [r["hash"] for r in records[:-1]]


def head_of(record):
    return "{chain}:{chain_seq}:{hash}".format(**record)


def verify(*arguments, expect=0, data=None):
    command = [CALLGATE, "verify", *arguments]
    done = subprocess.run(command, input=data, capture_output=True, timeout=PATIENCE_S)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == expect, output
    return output

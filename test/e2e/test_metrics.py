"""--listen, and records that share stderr with a server, on a live gate."""

import http.client
import json
import os
import re
import subprocess

import pytest

from calls import good, wrong_type
from host import CALLGATE, PATIENCE_S, wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate


def get(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_metrics_agree_with_the_records(rig):
    stderr_path = rig.path("stderr")
    with stderr_path.open("w") as stderr:
        server = rig.run([NATIVE], "--listen", "127.0.0.1:0", stderr=stderr)
    port = int(re.search(r"listening on port (\d+)", stderr_path.read_text())[1])
    calls = [good(), good(), wrong_type()]
    server.call(*calls)
    policy_hash = rig.record(calls[-1].id)["policy_hash"]

    expected = {
        'callgate_decisions_total{verdict="allow",enforced="true",rule=""} 2',
        'callgate_decisions_total{verdict="deny",enforced="true",rule="schema.type"} 1',
        f'callgate_policy_info{{hash="{policy_hash}"}} 1',
    }
    wait_for(lambda: expected <= set(get(port, "/metrics")[1].splitlines()), "the counts")
    wait_for(lambda: get(port, "/readyz")[0] == 200, "readiness")
    assert get(port, "/healthz")[0] == 200


def test_unread_stderr_keeps_room_for_the_server(rig):
    server = rig.server([CALLGATE, "run", "--", NATIVE], stderr=subprocess.PIPE)
    server.handshake()
    for _ in range(300):
        server.call(good())

    # Another writer to the same pipe, as the server is.
    own_end = f"/proc/self/fd/{server.process.stderr.fileno()}"
    with open(os.open(own_end, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as writer:
        assert writer.write(b"\n" * (24 << 10)) == 24 << 10
    server.hang_up()
    server.process.wait(PATIENCE_S)

    lines = server.process.stderr.read().splitlines()
    records = [json.loads(line) for line in lines if line.startswith(b"{")]
    lost = sum(record["count"] for record in records if record.get("kind") == "record.lost")
    assert lost > 0
    assert sum("verdict" in record for record in records) + lost >= 300

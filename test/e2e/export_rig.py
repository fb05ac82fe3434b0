"""What the tests of export share."""

import json
import os
import subprocess
import sys

from calls import MARK_TOOL, good
from host import CALLGATE, PATIENCE_S, wait_for

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
PARENT_ID = "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE_ID}-{PARENT_ID}-01"
AN_HOUR_MS = "3600000"
ONLY_SPANS = {"OTEL_LOGS_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}


class Check:
    """A `callgate check` whose input stays open, so that a test can wait for what it sends.

    That is only spans, unless the test sets OTEL_LOGS_EXPORTER.
    """

    def __init__(self, directory, collector):
        self.collector = collector
        self.tools = directory / "tools.json"
        self.tools.write_text(json.dumps([MARK_TOOL]))
        self.output = directory / "records.jsonl"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def start(self, *calls, options=(), **variables):
        with self.output.open("wb") as output:
            self.process = subprocess.Popen(
                [CALLGATE, "check", "--tools", self.tools, *options],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                env=self.collector.environment(**ONLY_SPANS | variables),
            )
        self.send(*calls)

    def send(self, *calls):
        self.process.stdin.write(b"".join(getattr(call, "line", call) for call in calls))
        self.process.stdin.flush()

    def finish(self):
        self.stderr = self.process.communicate(timeout=PATIENCE_S)[1].decode()
        return self.process.returncode

    def export(self, *calls, **details):
        """Makes the calls, and returns their spans."""
        self.start(*calls, **details)
        wait_for(lambda: len(self.collector.spans()) >= len(calls), "the spans")
        self.finish()
        assert not self.gaps()
        return self.collector.spans()

    def export_in_vain(self, **variables):
        """Makes one call, and returns why its span was dropped."""
        self.start(good(), **variables)
        wait_for(self.gaps, "a gap record")
        assert self.finish() == 0
        (gap,) = self.gaps()
        assert (gap["event"], gap["kind"], gap["count"]) == ("gap", "span.lost", 1)
        assert self.stderr.count("spans are being dropped") == 1
        return gap["reason"]

    def records(self):
        return [json.loads(line) for line in self.output.read_bytes().split(b"\n")[:-1]]

    def gaps(self):
        return [record for record in self.records() if "event" in record]

    def dropped(self):
        return sum(gap["count"] for gap in self.gaps())


def self_signed(directory, name):
    """(Certificate, key.)"""
    files = str(directory / f"{name}.crt"), str(directory / f"{name}.key")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*request.split(), *subject, "-out", files[0], "-keyout", files[1]],
        env={"PATH": f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}"},
        check=True,
    )
    return files


def lost(rig, kind):
    return sum(gap["count"] for gap in rig.events("gap") if gap["kind"] == kind)


def bodies(logs):
    return [json.loads(log.body.string_value) for log in logs]

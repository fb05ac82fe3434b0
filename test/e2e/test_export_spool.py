"""Refusals wait on disk while the collector is away."""

import os
import signal
import subprocess

import pytest

from calls import good, wrong_type
from collector import HANG, Collector, Reply, attributes
from export_rig import ONLY_SPANS, bodies, lost
from host import wait_for
from rig import NATIVE

pytestmark = pytest.mark.gate
DOWN = Reply(503)


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def state(rig):
    return rig.path("state")


@pytest.fixture
def start(rig, collector, state):
    def start(**variables):
        return rig.run([NATIVE], "--state", state, env=collector.environment(**variables))

    return start


def refuse(rig, server, count):
    """Returns the span ids."""
    calls = [wrong_type() for _ in range(count)]
    server.call(*calls)
    return [rig.record(call.id)["span_id"] for call in calls]


def span_ids(collector):
    return [span.span_id.hex() for span in collector.spans()]


def spooled(state, name):
    return (state / "spool" / name).read_bytes()


def test_refusals_outlast_an_outage_and_allowed_spans_are_counted(rig, collector, start):
    collector.usual_reply = DOWN
    collector.reply_to["metrics"] = Reply()
    server = start(OTEL_BSP_MAX_QUEUE_SIZE="8", OTEL_METRIC_EXPORT_INTERVAL="100")
    server.call(*(good() for _ in range(30)))
    refusals = refuse(rig, server, 30)

    def waiting():
        metric = collector.metrics().get("callgate_spooled")
        return metric and metric.gauge.data_points[0].as_double

    wait_for(lambda: waiting() == 30, "the gauge to show them")
    collector.usual_reply = Reply()
    wait_for(lambda: waiting() == 0, "the spool to empty")
    wait_for(lambda: len(collector.logs()) >= 60, "the logs")
    server.verify()

    assert [each for each in span_ids(collector) if each in refusals] == refusals
    assert lost(rig, "span.lost") == 60 - len(collector.spans()) > 0
    assert {record.get("span_id") for record in bodies(collector.logs())} >= set(refusals)


def test_refusals_survive_a_sigkill_while_the_collector_hangs(rig, collector, state, start):
    collector.usual_reply = HANG
    server = start(OTEL_SERVICE_NAME="first")
    refusals = refuse(rig, server, 3)
    last = bytes.fromhex(refusals[-1])
    wait_for(lambda: all(last in spooled(state, name) for name in ("traces.0", "logs.0")), "spools")
    # The last refusal may be written and not yet committed, so one more goes behind it.
    behind = bytes.fromhex(refuse(rig, server, 1)[0])
    wait_for(lambda: behind in spooled(state, "traces.0"), "the spool")
    for pid in [server.process.pid, *rig.pids("callgate-engine")]:
        os.kill(pid, signal.SIGKILL)
    server.process.wait()

    collector.usual_reply = Reply()
    collector.protocol = "http/json"
    start(OTEL_SERVICE_NAME="second").verify()
    assert span_ids(collector)[:3] == refusals
    assert {log.span_id.hex() for log in collector.logs()} >= set(refusals)
    (request,) = (request for request in collector.accepted() if request.spans)
    resource = attributes(request.message.resource_spans[0].resource.attributes)
    assert resource["service.name"] == "first"


def test_next_engine_sends_what_the_last_one_spooled(rig, collector, start):
    collector.usual_reply = HANG
    server = start(**ONLY_SPANS)
    refusals = refuse(rig, server, 1)
    wait_for(lambda: collector.requests, "a request")
    collector.usual_reply = Reply()
    os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
    assert wait_for(lambda: span_ids(collector), "the span") == refusals


def test_gates_share_a_directory_and_one_takes_what_all_have_left(rig, collector, state, start):
    collector.usual_reply = DOWN
    servers = [start(**ONLY_SPANS), start(**ONLY_SPANS)]
    first, second = (refuse(rig, server, 3) for server in servers)
    for server in servers:
        server.verify()
    assert not lost(rig, "span.lost")
    damaged = spooled(state, "traces.1").replace(bytes.fromhex(second[1]), b"bit rot!")
    (state / "spool/traces.1").write_bytes(damaged)

    collector.usual_reply = Reply()
    start(**ONLY_SPANS).verify()
    assert span_ids(collector) == [*first, second[0], second[2]]
    (gap,) = rig.events("gap")
    assert (gap["count"], gap["reason"]) == (1, "the spool was damaged")
    assert spooled(state, "traces.1") == b""
    assert (state / "spool/traces.0").stat().st_mode & 0o777 == 0o600


def test_spool_is_bounded_and_keeps_the_earliest(rig, collector, state, start):
    collector.usual_reply = DOWN
    server = start(CALLGATE_SPOOL_MIB="1", OTEL_BSP_MAX_QUEUE_SIZE="8", **ONLY_SPANS)
    refusals = refuse(rig, server, 1500)
    wait_for(lambda: len(spooled(state, "traces.0")) > 1000 << 10, "the spool to fill")
    collector.usual_reply = Reply()
    wait_for(collector.spans, "the spans")
    server.verify()

    assert len(spooled(state, "traces.0")) <= 1 << 20
    assert span_ids(collector)[:500] == refusals[:500]
    assert lost(rig, "span.lost") + len(set(span_ids(collector))) == len(refusals)


def test_full_disk_loses_nothing_while_the_collector_answers(rig, collector, state, start):
    directory = state / "spool"
    directory.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", directory], check=True)
    try:
        (directory / "ballast").write_bytes(bytes(4096))
        server = start()
        refusals = refuse(rig, server, 5)
        server.verify()
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
    assert span_ids(collector) == refusals and not rig.events("gap")

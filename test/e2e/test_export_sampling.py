"""Sampling thins the spans of allowed calls, and nothing else."""

import pytest

from calls import good, wrong_type
from collector import Collector
from effects_rig import INJECTABLE, TOUCH, TRUE, do, effects_of, entry, job
from export_rig import PARENT_ID, TRACE_ID, Check


def sample(tmp_path, calls, sampler, ratio="", options=()):
    """Returns whether each call got a span."""
    variables = {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": ratio}
    with Collector() as collector, Check(tmp_path, collector) as check:
        check.start(*calls, options=options, OTEL_LOGS_EXPORTER="otlp", **variables)
        check.finish()
    span_ids = {span.span_id.hex() for span in collector.spans()}
    kept = [record["span_id"] in span_ids for record in check.records()]
    assert len(kept) == len(calls) and not check.gaps()
    assert [bool(log.flags & 1) for log in collector.logs()] == kept
    return kept


def child(make, flags, trace_id=TRACE_ID):
    return make(meta={"traceparent": f"00-{trace_id}-{PARENT_ID}-{flags}"})


@pytest.mark.parametrize(
    "sampler, ratio, root, sampled, unsampled",
    [
        ("", "0", True, True, True),
        ("always_off", "", False, False, False),
        ("traceidratio", "0", False, False, False),
        ("traceidratio", "1", True, True, True),
        ("traceidratio", "nan", True, True, True),
        ("parentbased_always_on", "", True, True, False),
        ("parentbased_traceidratio", "0", False, True, False),
    ],
)
def test_samplers_spare_refusals(tmp_path, sampler, ratio, root, sampled, unsampled):
    calls = [good(), child(good, "01"), child(good, "00"), wrong_type(), child(wrong_type, "00")]
    assert sample(tmp_path, calls, sampler, ratio) == [root, sampled, unsampled, True, True]


def test_would_be_refusal_is_spared(tmp_path):
    calls = [good(), wrong_type()]
    assert sample(tmp_path, calls, "always_off", options=["--mode", "audit"]) == [False, True]


def test_ratio_goes_by_the_end_of_the_trace_id(tmp_path):
    calls = [child(good, "01", f"{'f' * 18}{top:02x}{'0' * 12}") for top in range(256)]
    assert sample(tmp_path, calls, "traceidratio", "0.25") == [False] * 192 + [True] * 64


@pytest.mark.gate
def test_refused_effect_of_an_unsampled_call_is_spared(rig):
    with Collector() as collector:
        variables = collector.environment(OTEL_TRACES_SAMPLER="always_off")
        server = rig.run(INJECTABLE, *rig.policy(entry(exec=[TRUE])), env=variables)
        for call in job("start", [TRUE]), job("start", [TOUCH]):
            do(server, call)
            (effect,) = effects_of(rig, call)
        server.finish()
    (span,) = collector.spans()
    assert (span.span_id.hex(), span.flags & 1) == (effect["span_id"], 1)

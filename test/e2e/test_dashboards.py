"""The queries of the dashboards and alerts, on a real Prometheus and the spans of a real run."""

import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from calls import MARK_TOOL, good, invented_argument, unknown_tool, wrong_type
from collector import Collector, Reply, attributes
from effects_rig import INJECTABLE, TOUCH, TRUE, do, job
from host import CALLGATE, PATIENCE_S, ROOT, SERVERS
from kube_rig import ApiServer, Pod
from planted import token
from prometheus import DASHBOARDS, Metrics, Prometheus, await_slowly, promtool
from results_rig import replying
from rig import NATIVE, Rig

pytestmark = pytest.mark.gate

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob("*.json"))}
PANELS = {f"{name}/{p['title']}": p for name, board in BOARDS.items() for p in board["panels"]}
GROUPS = yaml.safe_load((DASHBOARDS / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}

# What Grafana puts in while every variable is at "All".
EVERYTHING = {"job": "callgate", "__range": "3600s", "__rate_interval": "900s"} | dict.fromkeys(
    ("instance", "namespace", "server", "rule"), ".*"
)

ENTRIES = [
    {
        "name": "files",
        "match": {"exe": str(NATIVE)},
        "unknown_arguments": "strip",
        "mask": ["secrets"],
    },
    {"name": "trial", "match": {"exe": "*/native-dynamic"}, "mode": "audit"},
    {"name": "notes", "match": {"cmdline": "*changing.py*"}, "on_violation": "kill"},
    {"name": "shell", "match": {"cmdline": "*injectable.py*"}, "effects": {"exec": [TRUE]}},
    {"name": "late", "match": {"uid": 0}, "exclude": {"exe": "*/native-musl"}},
]


def panels_of(source):
    return [
        name
        for name, panel in PANELS.items()
        if panel["datasource"]["type"] == source and panel["type"] != "traces"
    ]


def interpolate(query, **chosen):
    values = EVERYTHING | chosen
    return re.sub(r"\$\{(\w+):regex\}|\$(\w+)", lambda match: values[match[1] or match[2]], query)


@dataclass
class Run:
    metrics: Metrics
    prometheus: Prometheus
    collector: Collector

    def ask(self, panel, **chosen):
        """The rows of each of its queries."""
        queries = (interpolate(target["expr"], **chosen) for target in PANELS[panel]["targets"])
        return [self.prometheus.query(query) for query in queries]

    def figure(self, panel, **chosen):
        ((_, value),) = self.ask(panel, **chosen)[0]
        return value

    def span_attributes(self):
        spans = (attributes(span.attributes) for span in self.collector.spans())
        return [{f"span.{name}": value for name, value in span.items()} for span in spans]


def start(rig, *command, **details):
    server = rig.server(command, **details)
    server.handshake()
    return server


def start_changing(rig, pod):
    path = rig.file("tools.json", [MARK_TOOL])
    return start(
        rig, sys.executable, "-IS", ROOT / "test/servers/changing.py", path, cgroup=pod.cgroup
    ), path


def misbehave(rig, pod):
    """Leaves five more servers running."""
    start(rig, SERVERS / "native-musl")
    start(rig, NATIVE, "--output=splice", cgroup=pod.cgroup).call(good())

    killed, _ = start_changing(rig, pod)
    killed.post(wrong_type())
    assert killed.process.wait(PATIENCE_S) == -signal.SIGKILL
    notes, path = start_changing(rig, pod)
    path.write_text(json.dumps([{**MARK_TOOL, "description": "Marks.\u200b"}]))
    notes.list_tools()

    do(start(rig, *INJECTABLE), job("start", [TOUCH, rig.path("touched")]))
    rig.server([SERVERS / "strict-go"]).call(good())


@pytest.fixture(scope="module")
def run():
    with closing(Rig(gated=True)) as rig, Collector() as collector, socket.socket() as dead_agent:
        state = ["--state", rig.path("state")]
        policy = rig.file("policy.json", {"version": 1, "mode": "enforce", "servers": ENTRIES})
        api, shop, lab = ApiServer(rig), Pod(rig), Pod(rig, namespace="lab")
        api.put(shop, lab)
        exporting = [f"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={collector.url}/v1/traces"]
        launcher = ["env", *exporting, "OTEL_BSP_SCHEDULE_DELAY=0", "no_proxy=127.0.0.1"]
        options = [
            "--policy",
            policy,
            "--listen",
            "127.0.0.1:0",
            "--metrics-names",
            "tools",
            *state,
        ]
        api.agent(*options, mode=None, launcher=launcher)
        metrics = Metrics(*rig.directory.glob("*agent.stderr"))
        dead_agent.bind(("127.0.0.1", 0))
        prometheus = Prometheus(rig, [metrics.address, f"127.0.0.1:{dead_agent.getsockname()[1]}"])

        os.kill(rig.pid_of("callgate-engine"), signal.SIGKILL)
        await_slowly(lambda: rig.events("gap"), "a new engine")
        files = start(rig, NATIVE, cgroup=shop.cgroup, env=replying(rig, token()))
        trial = start(rig, SERVERS / "native-dynamic", cgroup=lab.cgroup)

        # A rate needs a series to grow between two scrapes.
        for calls in (1, 2):
            for _ in range(calls):
                files.call(good(), wrong_type(), unknown_tool(), invented_argument())
                trial.call(good(), wrong_type())
            metrics.await_sum(calls * 2 - 1, "calls_total", server="trial", outcome="would_refuse")
            prometheus.await_scrape()
        await_slowly(lambda: len(collector.spans()) >= len(rig.decisions()), "the spans")
        collector.usual_reply = Reply(503)
        misbehave(rig, shop)
        await_slowly(lambda: metrics.sum("spooled"), "refusals to be spooled")

        policy.write_text("version: 0")
        api.down = True
        api.end_watches()
        metrics.await_sum(1, "pod_watch_failing")
        metrics.await_sum(0, "policy_last_reload_successful")
        metrics.await_sum(7, "servers")
        metrics.await_sum(1, "servers", server="notes")
        metrics.await_sum(1, "drifted_tools")
        await_slowly(lambda: metrics.sum("unjudged_total"), "the late call to be counted")
        await_slowly(lambda: metrics.sum("servers", grade="none") <= 2, "the grades")
        assert rig.complete([CALLGATE, "mode", "lockdown", *state]).returncode == 0
        metrics.await_sum(6, "servers", mode="enforce")
        down = 'ALERTS{alertname="CallgateDown"}'
        await_slowly(lambda: prometheus.query(down), "the rules to be evaluated")
        prometheus.stop_the_clock()
        yield Run(metrics, prometheus, collector)


def test_promtool_accepts_the_scrape(run):
    promtool("check", "metrics", input=run.metrics.text())


def test_the_manual_has_every_metric_and_no_other(run):
    served = re.findall(r"(?m)^# TYPE (\w+)", run.metrics.text())
    documented = re.findall(r"`(callgate_\w+)`", (ROOT / "docs/metrics.md").read_text())
    assert set(documented) == set(served)


@pytest.mark.parametrize("panel", panels_of("prometheus"))
def test_panel_has_data(run, panel):
    targets, answers = PANELS[panel]["targets"], run.ask(panel)
    for target, rows in zip(targets, answers, strict=True):
        assert rows and all(math.isfinite(value) for _, value in rows), target["expr"]
        # Its clock may not have ticked.
        assert any(value > 0 for _, value in rows) or panel == "health/CPU", target["expr"]
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert all(label in labels for labels, _ in rows)
    for step in PANELS[panel].get("transformations", []):
        columns = {name for name in step["options"].get("renameByName", ()) if "Value" not in name}
        assert columns <= {name for labels, _ in answers[0] for name in labels}


@pytest.mark.parametrize(
    ("panel", "chosen", "expected"),
    [
        ("refusals/Calls", {"server": "files|trial"}, 19),
        ("refusals/Refused", {}, 7),
        ("refusals/Refused", {"server": "files"}, 6),
        ("refusals/Would be refused", {}, 3),
        ("refusals/Calls", {"namespace": "lab"}, 6),
        ("refusals/Altered", {}, 3),
        ("refusals/Share refused", {"server": "trial"}, 0.5),
        ("fleet/Servers", {}, 7),
        ("fleet/Servers", {"server": "absent"}, 0),
        ("fleet/Servers", {"namespace": "shop"}, 3),
        ("fleet/Tools", {"server": "notes"}, 1),
        ("fleet/Enforced", {}, 6 / 7),
        ("fleet/Fully covered", {"server": "files"}, 0.5),
        ("fleet/Not in the policy", {}, 1),
        ("fleet/Drifted tools", {}, 1),
        ("health/Ready", {}, 1),
        ("health/Down or not ready", {}, 1),
        ("health/Engine restarts", {}, 1),
        ("health/On an old policy", {}, 1),
        ("health/Overridden", {}, 1),
    ],
)
def test_figure_is_what_happened(run, panel, chosen, expected):
    assert run.figure(panel, **chosen) == pytest.approx(expected)


@pytest.mark.parametrize("board", BOARDS)
def test_variables_have_values(run, board):
    for variable in BOARDS[board]["templating"]["list"]:
        if variable["type"] == "query":
            call = re.fullmatch(r"label_values\((.*), (\w+)\)", interpolate(variable["query"]))
            assert run.prometheus.label_values(*call.groups()), variable["name"]


@pytest.mark.parametrize("alert", ALERTS)
def test_alert_selects_real_series(run, alert):
    selectors = re.findall(r"\b(?:up|callgate_\w+)\b(?:{.*?})?", ALERTS[alert])
    assert selectors
    for selector in selectors:
        assert run.prometheus.query(selector), selector


def test_what_went_wrong_meets_the_conditions_of_its_alerts(run):
    met = {name.removeprefix("Callgate") for name in ALERTS if run.prometheus.query(ALERTS[name])}
    assert met >= {
        *("Down", "GatedLate", "PolicyNotLoaded", "ModeOverridden", "ServerKilled"),
        *("EffectRefused", "ToolDrift", "Finding", "ServerNotCovered", "ServerNotInPolicy"),
        "PodsUnwatched",
    }
    assert not met & {"Absent", "NotReady", "RecordsLost", "PoliciesDiffer", "RingFilling"}


def parse_traceql(query):
    command = ["node", Path(__file__).with_name("traceql.mjs")]
    return json.loads(subprocess.check_output(command, input=query, text=True, timeout=PATIENCE_S))


def holds(span, attribute, operator, operand):
    if operator == "=~":
        return operand[1:-1] == ".*" or re.fullmatch(operand[1:-1], span.get(attribute, ""))
    assert operator == "="
    return span.get(attribute) == json.loads(operand)


def test_the_parser_finds_fault():
    assert parse_traceql("{ span.callgate.rule = } | select(")["errors"]


@pytest.mark.parametrize("panel", panels_of("tempo"))
def test_traceql_parses_and_fits_the_spans(run, panel):
    spans = run.span_attributes()
    (target,) = PANELS[panel]["targets"]
    found = parse_traceql(
        interpolate(target["query"], namespace="(shop|lab)", server=r"(files|trial|a\.b)")
    )
    assert not found["errors"]
    assert set(found["attributes"]) <= {name for span in spans for name in span}
    assert len(found["comparisons"]) == 5
    assert any(all(holds(span, *each) for each in found["comparisons"]) for span in spans)


@pytest.mark.parametrize("panel", panels_of("tempo"))
def test_a_span_leads_to_its_trace(panel):
    assert PANELS["refusals/Trace"]["targets"][0]["query"] == "${trace}"
    assert "&var-trace=${__data.fields.traceIdHidden}" in json.dumps(PANELS[panel]["fieldConfig"])

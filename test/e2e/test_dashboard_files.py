"""The files in dashboards/, as far as they can be checked without a gate."""

import itertools
import json
import re

import pytest
import yaml

from host import ROOT
from prometheus import DASHBOARDS, promtool


def load(name):
    return yaml.safe_load((DASHBOARDS / name).read_text())


ALERTS = {rule["alert"]: rule for group in load("alerts.yaml")["groups"] for rule in group["rules"]}


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)$", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    promtool("check", "config", "--lint-fatal", DASHBOARDS / "prometheus.yaml")
    promtool("test", "rules", DASHBOARDS / "alerts_test.yaml")


def test_each_alert_is_tested_firing_and_quiet():
    checks = [
        each for test in load("alerts_test.yaml")["tests"] for each in test["alert_rule_test"]
    ]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == set(itertools.product(ALERTS, (True, False)))


def test_each_alert_has_a_runbook_entry():
    entries = re.findall(r"(?m)^### (\w+)\n\n[^#]", (ROOT / "docs/runbook.md").read_text())
    assert entries == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert rule["labels"]["severity"] in ("critical", "warning", "info")


def test_the_runbook_links_to_what_exists():
    links = re.findall(r"\]\(([^)#]+)#?([^)]*)\)", (ROOT / "docs/runbook.md").read_text())
    assert links
    for path, anchor in links:
        assert (ROOT / "docs" / path).exists()
        assert not anchor or anchor in anchors(ROOT / "docs" / path), path


def test_compose_listens_on_loopback_only():
    services = load("compose.yaml")["services"]
    assert services.keys() == {"tempo", "prometheus", "grafana"}
    assert "network_mode" not in services["tempo"]
    assert all(port.startswith("127.0.0.1:") for port in services["tempo"]["ports"])
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"


def test_compose_provisions_every_dashboard_and_data_source():
    services = load("compose.yaml")["services"]
    volumes = [each.split(":") for service in services.values() for each in service["volumes"]]
    mounts = {DASHBOARDS / source: target for source, target, *_ in volumes if source[0] == "."}
    assert all(source.exists() for source in mounts)
    (provider,) = load("provisioning/dashboards/callgate.yaml")["providers"]
    for path in DASHBOARDS.glob("*.json"):
        assert mounts[path] == f"{provider['options']['path']}/{path.name}"
    sources = load("provisioning/datasources/callgate.yaml")["datasources"]
    assert {source["type"]: source["url"] for source in sources} == {
        "prometheus": "http://127.0.0.1:9090",
        "tempo": f"http://127.0.0.1:{load('tempo.yaml')['server']['http_listen_port']}",
    }


@pytest.mark.parametrize("name", ["refusals", "fleet", "health"])
def test_dashboard_hangs_together(name):
    text = (DASHBOARDS / f"{name}.json").read_text()
    dashboard = json.loads(text)
    variables = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", text)) == variables
    assert set(re.findall(r'"/d/([\w-]+)', text)) <= {dashboard["uid"]}

    cells = []
    for panel in dashboard["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        cells += itertools.product(range(x, x + width), range(y, y + height))
    assert len(cells) == len(set(cells)), "panels overlap"
    for key in ("id", "title"):
        assert len({panel[key] for panel in dashboard["panels"]}) == len(dashboard["panels"])

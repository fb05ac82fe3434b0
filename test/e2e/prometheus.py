"""Scrapes a gate, by hand or with a real Prometheus."""

import json
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

import yaml

from host import PATIENCE_S, ROOT, cannot_run, wait_for

DASHBOARDS = ROOT / "dashboards"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    path = shutil.which(name, path=ROOT / "build/prometheus") or shutil.which(name)
    return path or cannot_run(f"{name} is not installed; run tools/setup metrics")


def promtool(*arguments, input=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(
        command, input=input, capture_output=True, text=True, timeout=10 * PATIENCE_S
    )
    assert done.returncode == 0, done.stdout + done.stderr


def get(url):
    try:
        with DIRECT.open(url, timeout=PATIENCE_S) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{urllib.parse.unquote_plus(url)}: {error.read()}") from None


def await_slowly(condition, what):
    return wait_for(condition, what, lambda: time.sleep(0.05))


class Metrics:
    """Of the gate that wrote that file as its stderr."""

    def __init__(self, stderr_path):
        port = re.search(r"listening on port (\d+)", stderr_path.read_text())[1]
        self.address = f"127.0.0.1:{port}"

    def text(self):
        return get(f"http://{self.address}/metrics")

    def samples(self, name, **wanted):
        """Pairs of labels, as they are spelt, and value."""
        lines = re.findall(rf"(?m)^callgate_{name}(?:{{(.*)}})? (\S+)$", self.text())
        pairs = [(dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', a)), float(b)) for a, b in lines]
        return [(labels, value) for labels, value in pairs if wanted.items() <= labels.items()]

    def sum(self, name, **wanted):
        return sum(value for _, value in self.samples(name, **wanted))

    def await_sum(self, expected, name, **wanted):
        what = f"{name}{wanted} to be {expected}"
        await_slowly(lambda: self.sum(name, **wanted) == expected, what)


class Prometheus:
    """With the configuration and rules that we ship, in a hurry."""

    def __init__(self, rig, targets):
        config = yaml.safe_load((DASHBOARDS / "prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DASHBOARDS / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"][0]["targets"] = targets
        command = [
            program("prometheus"),
            f"--config.file={rig.file('prometheus.yaml', config)}",
            f"--storage.tsdb.path={rig.path('tsdb')}",
            "--web.listen-address=127.0.0.1:0",
        ]
        log = rig.path("prometheus.stderr")
        with log.open("w") as stderr:
            rig.spawn(command, stderr=stderr)
        await_slowly(lambda: "Server is ready" in log.read_text(), "Prometheus")
        listening = await_slowly(
            lambda: re.search(r'"Listening on".* address=(\S+)', log.read_text()), "its port"
        )
        self.url = f"http://{listening[1]}/api/v1"
        self.moment = {}

    def ask(self, path, parameters):
        return json.loads(get(f"{self.url}/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        """Pairs of labels and value."""
        result = self.ask("query", {"query": expression, **self.moment})["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def label_values(self, selector, label):
        return self.ask(f"label/{label}/values", {"match[]": selector})

    def await_scrape(self):
        """Returns the time of one that began after this call."""
        later = f"timestamp(callgate_ready) > {time.time()}"
        return await_slowly(lambda: self.query(later), "a scrape")[0][1]

    def stop_the_clock(self):
        """At a scrape that succeeded. On a busy machine some time out, and leave no series."""
        self.moment = {"time": self.await_scrape()}

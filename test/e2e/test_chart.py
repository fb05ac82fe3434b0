"""What the Helm chart renders. `make k8stest` runs it on a real node."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from host import CALLGATE, ROOT, cannot_run

CHART = ROOT / "deploy/helm/callgate"
HELM = shutil.which("helm", path=f"{ROOT}/build/helm/bin:{os.environ['PATH']}")
AWKWARD = 'a: "b" #c\n{{ .Values }}, $(X) é'
EVERYTHING = {
    "image": {"digest": "sha256:" + "a" * 64, "pullSecrets": ["registry"]},
    "policy": {"text": f"version: 1\n#{AWKWARD!r}\n", "files": {"files.json": AWKWARD}},
    "selection": {"namespaces": ["*-mcp", "tools"], "labels": "tier in (a, b),!legacy"},
    "records": {"to": "file"},
    "otlp": {
        "endpoint": "https://$(NODE_IP):4317",
        "protocol": "grpc",
        "headersSecret": "headers",
        "caSecret": "authority",
        "clientSecret": "client",
    },
    "inventory": {"tokenSecret": "1234"},
    "podMonitor": {"enabled": True, "labels": {"release": "metrics"}},
    "prometheusRule": {"enabled": True},
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "MCP"}},
    "maxUnavailable": "10%",
    "priorityClassName": "system-node-critical",
    "podLabels": {"team": "tools", "app.kubernetes.io/name": "usurper"},
    "podAnnotations": {"note": AWKWARD},
    "extraArgs": ["--preset=baseline"],
    "extraEnv": [{"name": "OTEL_SERVICE_NAME", "value": AWKWARD}],
    "extraVolumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
    "extraVolumeMounts": [{"name": "keys", "mountPath": "/etc/keys"}],
}


@pytest.fixture(scope="module", autouse=True)
def require_helm():
    if not HELM:
        cannot_run("there is no helm")


def helm(*arguments, values=None):
    command = [HELM, *arguments, "--kube-version=1.30.0", "--values=-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


class Release:
    def __init__(self, values=None, name="callgate", namespace="gate"):
        done = helm("template", name, CHART, "--namespace", namespace, values=values)
        assert done.returncode == 0, done.stderr
        self.objects = [each for each in yaml.safe_load_all(done.stdout) if each]
        self.daemons = self.all("DaemonSet")
        self.pod = self.daemons[0]["spec"]["template"]["spec"]
        [self.agent] = self.pod["containers"]

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def one(self, kind):
        [found] = self.all(kind)
        return found

    def selects(self, labels):
        """The names of the DaemonSets whose pods have them."""
        return [
            daemons["metadata"]["name"]
            for daemons in self.daemons
            if labels.items() <= daemons["spec"]["template"]["metadata"]["labels"].items()
        ]


@pytest.fixture(scope="module")
def plain():
    return Release()


@pytest.fixture(scope="module")
def full():
    return Release(EVERYTHING)


def test_lint():
    done = helm("lint", "--strict", CHART, values=EVERYTHING)
    assert done.returncode == 0, done.stdout + done.stderr


def test_manifests_are_the_charts(tmp_path):
    subprocess.run([ROOT / "deploy/kubernetes/render", tmp_path], check=True)
    committed = (ROOT / "deploy/kubernetes/callgate.yaml").read_text()
    assert (tmp_path / "callgate.yaml").read_text() == committed, "run `make manifests`"


def test_image_is_this_version(plain, full):
    version = subprocess.check_output([CALLGATE, "--version"], text=True).split()[-1]
    assert plain.agent["image"] == f"localhost/callgate:{version}"
    assert full.agent["image"] == "localhost/callgate@sha256:" + "a" * 64


def test_privileges(full):
    for daemons in full.daemons:
        pod = daemons["spec"]["template"]["spec"]
        assert not {"hostNetwork", "hostIPC"} & pod.keys()
        paths = {each["hostPath"]["path"] for each in pod["volumes"] if "hostPath" in each}
        assert paths <= {"/var/lib/callgate", "/sys/fs/bpf", "/sys/fs/cgroup"}
        context = pod["containers"][0]["securityContext"]
        assert context["privileged"] is False and context["readOnlyRootFilesystem"]
        assert context["capabilities"]["drop"] == ["ALL"]
    cgroups = {"name": "cgroups", "mountPath": "/sys/fs/cgroup", "readOnly": True}
    assert cgroups in full.agent["volumeMounts"]
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    assert full.one("ClusterRole")["rules"] == rules


def test_the_policy_decides_and_starts_by_auditing(plain, tmp_path):
    assert not [argument for argument in plain.agent["args"] if argument.startswith("--mode")]
    policy = tmp_path / "policy.yaml"
    policy.write_text(plain.one("ConfigMap")["data"]["policy.yaml"])
    explained = subprocess.check_output([CALLGATE, "explain", "--policy", policy, "any"], text=True)
    assert "mode: audit" in explained


def test_a_new_policy_restarts_nothing(plain):
    edited = Release({"policy": {"text": "version: 1\nmode: enforce\n"}})
    assert edited.daemons == plain.daemons
    assert edited.one("ConfigMap") != plain.one("ConfigMap")
    assert not [mount for mount in plain.agent["volumeMounts"] if "subPath" in mount]


def test_existing_policy():
    release = Release({"policy": {"existingConfigMap": "ours"}})
    assert not release.all("ConfigMap")
    assert {"name": "policy", "configMap": {"name": "ours"}} in release.pod["volumes"]


def test_every_flag_exists(full):
    for daemons in full.daemons:
        command, *flags = daemons["spec"]["template"]["spec"]["containers"][0]["args"]
        # Flags are taken in order, so --help is reached only if all the others are well formed.
        done = subprocess.run([CALLGATE, command, *flags, "--help"], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_every_file_is_mounted(full):
    settings = full.agent["args"] + [each.get("value", "") for each in full.agent["env"]]
    folders = set(re.findall(r"(/etc/callgate/[^/]+)/", " ".join(settings)))
    mounts = {each["mountPath"]: each["name"] for each in full.agent["volumeMounts"]}
    assert len(folders) == 4 and folders <= mounts.keys()
    assert set(mounts.values()) == {each["name"] for each in full.pod["volumes"]}


def test_text_arrives_unchanged(full):
    policy = next(each["data"] for each in full.all("ConfigMap") if "policy.yaml" in each["data"])
    assert policy == {"policy.yaml": EVERYTHING["policy"]["text"], "files.json": AWKWARD}
    assert {"--namespace=*-mcp", "--selector=tier in (a, b),!legacy"} <= set(full.agent["args"])
    assert full.agent["env"][-1]["value"] == AWKWARD
    assert "1234" in [each.get("secret", {}).get("secretName") for each in full.pod["volumes"]]


def test_selectors(full):
    for daemons in full.daemons:
        own = [daemons["metadata"]["name"]]
        assert full.selects(daemons["spec"]["selector"]["matchLabels"]) == own
    assert full.selects(full.one("Service")["spec"]["selector"]) == ["callgate"]
    assert full.selects(full.one("PodMonitor")["spec"]["selector"]["matchLabels"]) == ["callgate"]


def test_agents_never_overlap_and_cleanups_always_do(plain):
    agent, cleanup = (each["spec"]["updateStrategy"]["rollingUpdate"] for each in plain.daemons)
    assert agent["maxSurge"] == 0 and cleanup["maxUnavailable"] == 0


def test_dashboards_and_alerts_are_the_checkouts(full):
    shipped = {
        name: text
        for each in full.all("ConfigMap")
        if each["metadata"]["labels"].get("grafana_dashboard") == "1"
        for name, text in each["data"].items()
    }
    files = list((ROOT / "dashboards").glob("*.json"))
    assert files and shipped == {f"callgate-{file.name}": file.read_text() for file in files}
    alerts = yaml.safe_load((ROOT / "dashboards/alerts.yaml").read_text())
    assert full.one("PrometheusRule")["spec"] == alerts


def test_extras_are_off_by_default(plain):
    kinds = {"ServiceAccount", "ConfigMap", "ClusterRole", "ClusterRoleBinding", "DaemonSet"}
    assert {each["kind"] for each in plain.objects} == kinds


@pytest.mark.parametrize(("name", "namespace"), [("x" * 53, "gate"), ("true", "123")])
def test_odd_names(name, namespace):
    release = Release(EVERYTHING, name, namespace)
    assert len(release.one("Service")["metadata"]["name"]) <= 63
    assert release.daemons[0]["metadata"]["namespace"] == namespace
    assert release.daemons[0]["spec"]["template"]["metadata"]["labels"].items() >= {
        ("app.kubernetes.io/instance", name)
    }


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"selection": {"namespace": ["a"]}}, "namespace"),
        ({"policy": {"text": {"version": 1}}}, "/policy/text"),
        ({"policy": {"files": {"policy.yaml": ""}}}, "policy.yaml"),
        ({"otlp": {"endpoint": "collector:4317"}}, "/otlp/endpoint"),
        ({"state": {"hostPath": "/"}}, "/state/hostPath"),
    ],
)
def test_bad_values(values, named):
    done = helm("template", CHART, values=values)
    assert done.returncode != 0 and named in done.stderr, done.stderr

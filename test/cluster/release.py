"""The chart's release in the test's cluster."""

import hashlib
import json
import urllib.request

import kube

NAMESPACE = "callgate"
AGENT, CLEANUP = (f"app.kubernetes.io/component={name}" for name in ("agent", "cleanup"))


class Release:
    def __init__(self, values):
        self.values = values
        self.agent = self.cleanup = None

    def helm(self, verb):
        arguments = [verb, "callgate", kube.CHART, "--namespace", NAMESPACE, "--values=-"]
        kube.run("helm", *arguments, stdin=json.dumps(self.values))

    def await_new_pods(self):
        self.agent, self.cleanup = (
            kube.ready_pod(NAMESPACE, selector, replacing=old and old["metadata"]["uid"])
            for selector, old in ((AGENT, self.agent), (CLEANUP, self.cleanup))
        )

    def install(self):
        self.helm("install")
        self.await_new_pods()

    def roll_out(self):
        """Replaces both pods, as a new image would."""
        self.values["podLabels"] = {"replaces": self.agent["metadata"]["uid"]}
        self.helm("upgrade")
        self.await_new_pods()

    def set_policy(self, text):
        """Returns once it is in force, in the very container that had the old one."""
        self.values["policy"] = {"text": text}
        self.helm("upgrade")
        digest = hashlib.sha256(text.encode()).hexdigest()

        def is_in_force():
            metrics = self.metrics()
            assert "callgate_policy_last_reload_successful 1" in metrics, self.log()
            return f'callgate_policy_info{{hash="sha256:{digest}"}} 1' in metrics

        kube.wait_for(is_in_force, "the new policy")
        now = kube.ready_pod(NAMESPACE, AGENT)
        assert container_id(now) == container_id(self.agent)

    def uninstall(self):
        kube.run("helm", "uninstall", "callgate", "--namespace", NAMESPACE)
        kube.wait_for(lambda: not kube.get(NAMESPACE, "pods")["items"], "the pods to end")

    @property
    def url(self):
        return f"http://{self.agent['status']['podIP']}:9464"

    def metrics(self):
        with urllib.request.urlopen(f"{self.url}/metrics", timeout=kube.PATIENCE_S) as response:
            return response.read().decode()

    def callgate(self, *arguments):
        command = ["exec", "-n", NAMESPACE, "daemonset/callgate", "--", "callgate", *arguments]
        return kube.kubectl(*command, check=False)

    def log(self):
        return kube.kubectl("logs", "-n", NAMESPACE, self.agent["metadata"]["name"]).stdout

    def records(self):
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]

    def record_of(self, call):
        def look():
            return next((each for each in self.records() if each.get("id") == call.id), None)

        return kube.wait_for(look, f"the record of {call}")


def container_id(pod):
    return pod["status"]["containerStatuses"][0]["containerID"]

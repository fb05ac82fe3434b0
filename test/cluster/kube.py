"""The cluster that tools/k8stest/cluster has started: its API, its node, and the release."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/callgate"
WORK = Path(os.environ["WORK"])
NODE_NAME = os.environ["NODE_NAME"]
HOST_ADDRESS = os.environ["HOST_ADDRESS"]
# The node is emulated, perhaps on a busy machine.
PATIENCE_S = 900


def wait_for(condition, what):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(2)
    return value


def run(*command, stdin="", check=True):
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options)


def apply(*objects):
    document = {"apiVersion": "v1", "kind": "List", "items": objects}
    kubectl("apply", "-f", "-", stdin=json.dumps(document))


def get(namespace, *arguments):
    return json.loads(kubectl("get", "-n", namespace, "-o", "json", *arguments).stdout)


def on_node(script):
    """Runs a shell script on the node, outside any container, and returns what it printed."""
    address = os.environ["NODE_ADDRESS"], int(os.environ["NODE_SHELL_PORT"])
    with socket.create_connection(address, timeout=PATIENCE_S) as shell:
        shell.sendall(f"(set -e; {script}) </dev/null 2>&1; printf '\\n%d' $?; exit\n".encode())
        output, _, status = shell.makefile().read().rpartition("\n")
    assert status == "0", f"{script}: {output}"
    return output


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def restarts(pod):
    return sum(each["restartCount"] for each in pod["status"].get("containerStatuses", []))


def pods(namespace, selector):
    return get(namespace, "pods", "-l", selector)["items"]


def ready_pod(namespace, selector, *, replacing=None):
    """Waits until one pod alone has the labels, and is ready."""

    def look():
        found = pods(namespace, selector)
        for pod in filter(restarts, found):
            log = kubectl("logs", "-n", namespace, pod["metadata"]["name"], check=False)
            raise AssertionError(f"{selector} has restarted: {pod['status']}\n{log.stdout}")
        if len(found) == 1 and is_ready(found[0]) and found[0]["metadata"]["uid"] != replacing:
            return found[0]

    return wait_for(look, f"a pod with {selector}")


def bpf_objects():
    """What the node's kernel holds, but for the runtime's device filters."""
    found = {
        kind: json.loads(on_node(f"bpftool --json {kind} show")) for kind in ("prog", "link", "map")
    }
    return {
        "programs": [each.get("name") for each in found["prog"] if each["type"] != "cgroup_device"],
        "links": [each["type"] for each in found["link"]],
        # bpftool's own probes of the kernel make some.
        "maps": [each.get("name") for each in found["map"] if "libbpf" not in each.get("name", "")],
        "pins": on_node("find /sys/fs/bpf -type f").split(),
    }

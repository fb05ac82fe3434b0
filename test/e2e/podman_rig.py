"""A Podman service of the test's own, with an image made from busybox.

It has its own storage and socket, and its own network, mount, pid and cgroup namespaces. So its
bridge is not the host's, and everything in it ends when its first process does.
"""

import http.client
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from host import PATIENCE_S, cannot_run, read_proc, wait_for

IMAGE = "localhost/busybox:test"
NETWORK = "tasks"
HOST_SECRET = "http://proxy-password@proxy.invalid"

CONTAINERS_CONF = """
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_backend = "cni"
network_config_dir = "{directory}/networks"
"""
# No masquerading and no firewall rules: it leads nowhere.
BRIDGE = {
    "type": "bridge",
    "bridge": "tasks0",
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "192.0.2.0/24"}]]},
}
ENTER = """
mount --make-rprivate /
for place in /run /var/lib /var/tmp /dev/shm; do mount -t tmpfs none $place; done
mount -t sysfs none /sys
{cgroup_mounts}
exec catatonit -- podman --root {directory}/storage --runroot /run/storage --tmpdir /run/libpod \\
    --storage-driver vfs system service --time 0 unix://{directory}/socket
"""


def cgroup_hierarchies():
    """(Mount point, type, options, this process's directory) for each."""
    own = dict(line.split(":", 2)[1:] for line in read_proc("self", "cgroup").splitlines())
    for line in read_proc("self", "mountinfo").splitlines():
        root, point = line.split()[3:5]
        kind, _, options = line.split(" - ")[1].split()
        for names, path in own.items():
            mounted = names and set(names.split(",")) <= set(options.split(","))
            if (kind == "cgroup" and mounted) or (kind == "cgroup2" and not names):
                yield point, kind, options, Path(point) / os.path.relpath(path, root)


def busybox_archive(without=()):
    busybox = shutil.which("busybox")
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(os.path.realpath(busybox), "bin/busybox")
        for name in sorted(set(applets) - {"busybox", *without}):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        # Anybody could write here, if the root were not read-only.
        folder = tarfile.TarInfo("open")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o777
        tar.addfile(folder)
    return archive.getvalue()


class Podman:
    def __init__(self):
        if os.geteuid() != 0:
            cannot_run("the tests of task sandboxes need root")
        for program in "podman", "runc", "catatonit", "busybox":
            if not shutil.which(program):
                cannot_run(f"{program} is missing; tools/setup podman installs it")
        self.directory = Path(tempfile.mkdtemp(prefix="callgate-podman-"))
        self.socket = self.directory / "socket"
        self.cgroups = []
        self.process = None

    def start(self):
        names = {"directory": self.directory}
        (self.directory / "containers.conf").write_text(CONTAINERS_CONF.format(**names))
        (self.directory / "networks").mkdir()
        network = {"cniVersion": "0.4.0", "name": NETWORK, "plugins": [BRIDGE]}
        (self.directory / "networks/tasks.conflist").write_text(json.dumps(network))

        script = ENTER.format(cgroup_mounts=self._make_cgroups(), **names)
        joins = "".join(f"echo $$ >{cgroup}/cgroup.procs; " for cgroup in self.cgroups)
        unshare = (
            "setpriv --pdeathsig KILL "
            "unshare --net --mount --pid --ipc --cgroup --fork --kill-child --mount-proc"
        )
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                ["sh", "-ec", f'{joins}exec {unshare} sh -ec "$0"', script],
                cwd=self.directory,  # where conmon leaves a file named oom
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={
                    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                    "HOME": str(self.directory),
                    "CONTAINERS_CONF": str(self.directory / "containers.conf"),
                    "http_proxy": HOST_SECRET,
                },
            )
        wait_for(self._answers, "Podman to listen")
        self._vacate_unified_root()
        self.add_image(IMAGE)

    def _make_cgroups(self):
        """One below ours in each hierarchy. Returns the commands that show Podman only those."""
        mounts = []
        for point, kind, options, own in cgroup_hierarchies():
            cgroup = own / self.directory.name
            cgroup.mkdir()
            self.cgroups.append(cgroup)
            if "cpuset" in options.split(","):
                for name in "cpuset.cpus", "cpuset.mems":
                    (cgroup / name).write_text((own / name).read_text())
            if point != "/sys/fs/cgroup" and not mounts:
                mounts.append("mount -t tmpfs none /sys/fs/cgroup")
            mounts.append(f"mkdir -p {point}; mount -t {kind} -o {options} none {point}")
        return "\n".join(mounts)

    def _vacate_unified_root(self):
        """With v2 alone, a cgroup that hands its controllers down can hold no process."""
        if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
            return
        (root,) = self.cgroups
        if not {"cpu", "memory", "pids"} <= set((root / "cgroup.controllers").read_text().split()):
            cannot_run("this cgroup hands down no cpu, memory and pids controllers")
        (root / "service").mkdir()
        for pid in (root / "cgroup.procs").read_text().split():
            (root / "service/cgroup.procs").write_text(pid)

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return self.request("GET", "/_ping")

    def request(self, method, path, body=None):
        with closing(http.client.HTTPConnection("podman")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE_S)
            connection.sock.connect(str(self.socket))
            connection.request(method, path, body)
            response = connection.getresponse()
            content = response.read()
        assert response.status < 300, content
        return content

    def add_image(self, name, change="USER=0", without=()):
        path = f"/v4.0.0/libpod/images/import?reference={name}&changes={change}"
        self.request("POST", path, busybox_archive(without))

    def containers(self):
        return json.loads(self.request("GET", "/containers/json?all=true"))

    def volumes(self):
        return json.loads(self.request("GET", "/volumes"))["Volumes"]

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for cgroup in self.cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                wait_for(lambda folder=folder: removed(folder), f"{folder} to empty")
        shutil.rmtree(self.directory)


def removed(cgroup):
    with suppress(OSError):
        os.rmdir(cgroup)
    return not os.path.exists(cgroup)

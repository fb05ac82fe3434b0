"""The archive that `make image` writes. `make k8stest` has containerd run it."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile

import pytest

from calls import MARK_TOOL, good, wrong_type
from host import CALLGATE, ROOT, cannot_run

MAKE_IMAGE = ["/usr/bin/python3", "-B", ROOT / "tools/image/make_image.py"]


class Archive:
    def __init__(self, path):
        with tarfile.open(path) as tar:
            self.files = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
        [self.entry] = json.loads(self.files["index.json"])["manifests"]
        manifest = json.loads(self.blob(self.entry))
        self.config = json.loads(self.blob(manifest["config"]))
        [layer] = manifest["layers"]
        self.layer = gzip.decompress(self.blob(layer))

    def blob(self, descriptor):
        content = self.files["blobs/" + descriptor["digest"].replace(":", "/")]
        assert (digest(content), len(content)) == (descriptor["digest"], descriptor["size"])
        return content


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "image.tar"
    subprocess.run([*MAKE_IMAGE, "--name=localhost:5000/gate", CALLGATE, path], check=True)
    return Archive(path)


@pytest.fixture(scope="module")
def root(image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    subprocess.run(["tar", "-x", "-C", folder], input=image.layer, check=True)
    return folder


def test_name_and_digests(image):
    version = subprocess.check_output([CALLGATE, "--version"], text=True).split()[-1]
    name = image.entry["annotations"]["io.containerd.image.name"]
    assert name == f"localhost:5000/gate:{version}"
    assert image.config["rootfs"]["diff_ids"] == [digest(image.layer)]


def test_one_program_that_only_root_may_change(image):
    with tarfile.open(fileobj=io.BytesIO(image.layer)) as layer:
        members = layer.getmembers()
    assert [each.name for each in members if "bin/" in each.name] == ["usr/bin/callgate"]
    assert not [each.name for each in members if each.uid or each.mode & 0o7022]


def test_every_package_has_its_licence(root):
    packages = [path.name for path in (root / "var/lib/dpkg/status.d").iterdir()]
    assert {"libc6", "libbpf1", "tzdata"} <= set(packages)
    for package in packages:
        assert (root / "usr/share/doc" / package / "copyright").read_text()


def test_it_judges_with_nothing_but_its_own_files(image, root):
    if os.geteuid() != 0:
        cannot_run("chroot needs root")
    (root / "tools.json").write_text(json.dumps([MARK_TOOL]))
    hours = {"from": "09:00", "to": "17:00", "zone": "Asia/Tokyo"}
    policy = {"version": 1, "servers": [{"name": "any", "tools": {"mark": {"hours": hours}}}]}
    (root / "policy.json").write_text(json.dumps(policy))
    check = ["check", "--tools=/tools.json", "--policy=/policy.json", "--at=2026-03-02T01:00:00Z"]
    done = subprocess.run(
        ["/usr/sbin/chroot", root, *image.config["config"]["Entrypoint"], *check],
        input=good().line + wrong_type().line,
        capture_output=True,
    )
    rules = [json.loads(line).get("rule") for line in done.stdout.splitlines()]
    assert rules == [None, "schema.type"], done.stderr

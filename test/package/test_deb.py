"""The Debian package, on a minimal Debian of the test's own, and a build from a fresh clone."""

import shutil
import subprocess

import pytest

from host import ROOT
from install_rig import assert_gates, make
from rig import NATIVE

WORK = ROOT / "build/debtest"
HERE = ROOT / "test/package"
KERNEL = "6.1"
# The mounts end with the command.
ENTER = """mount -t proc proc "$0/proc" && mount --rbind /sys "$0/sys" &&
    mount --rbind /dev "$0/dev" && exec chroot "$0" "$@" """


def run(*command):
    subprocess.run(command, check=True)


def remove(folder):
    run("rm", "-rf", "--one-file-system", folder)


def inside(root, *command):
    return ["unshare", "--mount", "sh", "-c", ENTER, root, *command]


@pytest.fixture(scope="module")
def debian(package):
    """Has systemd, the package and what it depends on, and nothing else. Nothing is started."""
    # Any higher, and make would take the folders in its /etc for dependency files.
    base, root = WORK / "base.tar", WORK / "system/root"
    remove(root)
    root.mkdir(parents=True)
    if base.exists():
        run("tar", "-C", root, "-xf", base)
    else:
        options = ["--variant=minbase", "--include=systemd"]
        run("unshare", "--mount", "debootstrap", *options, "bookworm", root)
        run("tar", "-C", root, "-cf", base.with_suffix(".part"), ".")
        base.with_suffix(".part").rename(base)
    shutil.copy(package, root / "srv/callgate.deb")
    shutil.copy(NATIVE, root / "srv/native")
    run(*inside(root, "apt-get", "-qq", "update"))
    run(*inside(root, "apt-get", "-qq", "--no-install-recommends", "install", "/srv/callgate.deb"))
    yield root
    remove(root)


def test_lintian_has_no_warning(package):
    run("lintian", "--allow-root", "--fail-on", "error,warning", package)


def test_package_is_reproducible(build_package):
    first, second = (build_package(SOURCE_DATE_EPOCH="1767225600") for _ in range(2))
    assert first.read_bytes() == second.read_bytes()


def test_unit_is_sound_and_left_disabled(debian):
    command = inside(debian, "systemd-analyze", "verify", "--man=no", "callgate.service")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert not list((debian / "etc/systemd").rglob("callgate*"))


def test_packaged_gate_works(trial, debian):
    inner = debian / trial.directory.relative_to("/")
    inner.mkdir(parents=True)
    share = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"']
    gate = ["callgate", "run", "--log", "/tmp/records.jsonl", "--"] if trial.gated else []
    assert_gates(trial, [], [*share, trial.directory, inner, *inside(debian, *gate, "/srv/native")])


def test_service_from_install_to_purge_in_a_guest(debian, build_package):
    shutil.copy(build_package(DEB_VERSION="999"), debian / "srv/newer.deb")
    shutil.copy(HERE / "service-life", debian / "srv")
    command = [ROOT / "tools/vmtest/boot", KERNEL, HERE / "start-systemd", debian]
    with (WORK / "guest.log").open("w") as console:
        subprocess.run(command, stdout=console, timeout=1800, check=True)
    output = (WORK / "guest.log").read_text(errors="replace")
    assert "service-life: passed" in output, output


@pytest.fixture(scope="module")
def built_elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    run("git", "clone", "-q", "-c", "safe.directory=*", ROOT, folder / "clone")
    make("install", f"PREFIX={folder}", checkout=folder / "clone")
    shutil.rmtree(folder / "clone")
    return folder / "bin/callgate"


def test_gate_from_a_clone_works(trial, built_elsewhere):
    assert_gates(trial, [built_elsewhere, "run", "--"], [NATIVE])

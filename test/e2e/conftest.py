import os
from contextlib import closing

import pytest

pytest.register_assert_rewrite(
    "results_rig",
    "calls",
    "failure_rig",
    "client",
    "effects_rig",
    "host",
    "http_rig",
    "http_sessions",
    "rig",
)

from host import cannot_run, own_cgroup  # noqa: E402
from rig import Rig  # noqa: E402


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gate"):
        return
    if os.geteuid() != 0:
        cannot_run("the gate needs root")
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        cannot_run("this kernel has no BTF")
    if not (own_cgroup() and os.access(own_cgroup(), os.W_OK)):
        cannot_run("the tests need a writable cgroup v2 hierarchy")


@pytest.fixture(params=["control", "gated"])
def trial(request):
    """Runs the test twice: first without the gate, to show that its bad calls would do harm."""
    with closing(Rig(gated=request.param == "gated")) as rig:
        yield rig


@pytest.fixture(scope="module", params=["control", "gated"])
def shared_trial(request):
    """As `trial`, for servers that all the tests of a file use."""
    with closing(Rig(gated=request.param == "gated")) as rig:
        yield rig


@pytest.fixture
def rig():
    """For tests in which the gate blocks nothing, and so a control would show nothing."""
    with closing(Rig(gated=True)) as rig:
        yield rig

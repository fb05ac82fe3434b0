"""`make install`, and the pages and completion that it makes from --help."""

import re
import subprocess

import pytest

from host import CALLGATE, ROOT
from install_rig import assert_gates, files_under, make
from log_rig import verify
from rig import NATIVE

MANUAL = ROOT / "build/manual"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stage") / "staged here"
    make("install", f"DESTDIR={folder}", "PREFIX=/opt/gate")
    return folder / "opt/gate"


def output_of(*command):
    return subprocess.check_output(command, text=True)


def commands():
    return re.findall(r"(?m)^  ([a-z]+) ", output_of(CALLGATE, "--help"))


def complete(*words, cwd=None):
    script = """source "$0"; COMP_WORDS=(callgate "$@") COMP_CWORD=$#
        _callgate; printf '%s\\n' "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, MANUAL / "callgate.bash", *words]
    return set(subprocess.check_output(command, cwd=cwd, text=True).splitlines()) - {""}


@pytest.mark.gate
def test_installed_gate_works_outside_the_checkout(trial, installed):
    log, policy = trial.path("records.jsonl"), installed / "etc/callgate/policy.yaml"
    options = ["--policy", policy, "--mode", "enforce", "--log", log]
    assert_gates(trial, [installed / "bin/callgate", "run", *options, "--"], [NATIVE])
    if trial.gated:
        verify(log)


def test_installed_files_name_the_prefix_and_not_the_stage(installed):
    unit = (installed / "lib/systemd/system/callgate.service").read_text()
    assert "ExecStart=/opt/gate/bin/callgate agent --policy /opt/gate/etc/callgate/policy" in unit
    for name in files_under(installed) - {"bin/callgate"}:
        assert not re.search(r"@[A-Z]+DIR@|staged here", (installed / name).read_text()), name


def test_settings_outlast_another_install_and_an_uninstall(tmp_path):
    make("install", f"DESTDIR={tmp_path}")
    assert "usr/local/bin/callgate" in files_under(tmp_path)
    policy = tmp_path / "etc/callgate/policy.yaml"
    assert "\nmode: audit\n" in policy.read_text()
    policy.write_text("mine")
    make("install", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == {"etc/callgate/policy.yaml", "etc/default/callgate"}
    assert policy.read_text() == "mine"


def test_every_command_and_option_is_in_the_manual_and_completes():
    assert complete("") == {*commands(), "--help", "--version"}
    for command in commands():
        listed = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", output_of(CALLGATE, command, "--help"))
        page = (MANUAL / f"callgate-{command}.1").read_text().replace("\\-", "-")
        assert f"callgate\\-{command} (1)" in (MANUAL / "callgate.1").read_text()
        assert all(rf"\fB{option}\fR" in page for option in listed), command
        assert set(listed) <= complete(command, "--")


def test_values_complete_by_their_kind(tmp_path):
    (tmp_path / "a policy.yaml").touch()
    (tmp_path / "a-folder").mkdir()
    assert complete("ver") == {"verify"}
    assert complete("run", "--mode", "") == {"audit", "enforce"}
    assert complete("run", "--mode", "=", "e") == {"enforce"}
    assert complete("run", "--preset", "base") == {"baseline"}
    assert complete("audit", "--format", "") == {"text", "json", "sarif", "html"}
    assert complete("agent", "--metrics-names", "") == {"tools", "servers", "none"}
    assert complete("mode", "") == {"lockdown", "audit", "normal"}
    assert complete("agent", "--state", "a", cwd=tmp_path) == {"a-folder"}
    assert complete("verify", "a", cwd=tmp_path) == {"a policy.yaml", "a-folder"}
    assert complete("run", "--server", "", cwd=tmp_path) == set()
    assert "chmod" in complete("run", "--", "chmo")

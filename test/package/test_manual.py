"""The pages and completions, in the programs that read them."""

import os
import pty
import re
import select
import subprocess

import pytest

from host import CALLGATE, ROOT, wait_for

MANUAL = ROOT / "build/manual"
COMPLETIONS = [
    ("callgate ver", "verify"),
    ("callgate agent --cgr", "--cgroup"),
    ("callgate run --mode en", "enforce"),
    ("callgate run --preset base", "baseline"),
    ("callgate check --policy a-p", "a-policy.yaml"),
    ("callgate verify a-p", "a-policy.yaml"),
    ("callgate mode lock", "lockdown"),
    ("callgate run --mode audit -- sha256s", "sha256sum"),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a-policy.yaml").touch()
    (tmp_path / "callgate").symlink_to(CALLGATE)
    (tmp_path / "_callgate").write_text((MANUAL / "callgate.zsh").read_text())
    return tmp_path


def test_pages_are_well_formed():
    subprocess.run(["mandoc", "-Tlint", "-Wwarning", *MANUAL.glob("*.1")], check=True)


def test_help_agrees_with_the_parser_on_which_options_take_a_value():
    lines = (MANUAL / "callgate.fish").read_text()
    options = re.findall(r"'__callgate_in (\w+)'(?: -s \w)? -l (\S+) (-\w)", lines)
    assert len(options) > 50
    for command, name, following in options:
        # The last word is an error, so that no command gets to do anything.
        arguments = [CALLGATE, command, f"--{name}=1", "--no-such-option"]
        done = subprocess.run(arguments, input="", capture_output=True, text=True)
        assert done.returncode == 2 and f"no option '--{name}'" not in done.stderr
        if "no-such-option" in done.stderr or "takes no value" in done.stderr:
            assert ("takes no value" in done.stderr) == (following == "-d"), (command, name)


@pytest.mark.parametrize(("typed", "word"), COMPLETIONS)
def test_fish(folder, typed, word):
    command = ["fish", "-Nc", "source $argv[1]; complete -C $argv[2]"]
    command += [MANUAL / "callgate.fish", typed]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert word in done.stdout.split() and not done.stderr


@pytest.mark.parametrize(("typed", "word"), COMPLETIONS)
def test_zsh(folder, typed, word):
    """Ctrl-T saves the line as it stands, so that nothing is run."""
    (folder / ".zshrc").write_text(
        """fpath=($PWD $fpath); autoload compinit; compinit -uD
        save() { print -r -- $BUFFER >line }; zle -N save; bindkey -e '^T' save
        zle-line-init() { : >ready }; zle -N zle-line-init"""
    )
    ours, its = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "ZDOTDIR": folder, "TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its)
    shell = subprocess.Popen(["setsid", "-c", "zsh", "-di"], cwd=folder, env=environment, **streams)

    def drain():
        if select.select([ours], [], [], 0.01)[0]:
            os.read(ours, 4096)

    try:
        wait_for((folder / "ready").exists, "the prompt", drain)
        os.write(ours, f"{typed}\t\x14".encode())
        line = folder / "line"
        assert word in wait_for(lambda: line.exists() and line.read_text(), "the line", drain)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(its)

"""Runs make as a user would, and puts an installed callgate to work."""

import os
import subprocess

from calls import good, wrong_type
from host import ROOT


def make(*arguments, checkout=ROOT):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    subprocess.run(["make", "-s", *arguments], cwd=checkout, env=environment, check=True)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_gates(trial, gate, server):
    """`gate` is what goes before the server's command; a control trial leaves it out."""
    session = trial.server([*(gate if trial.gated else []), *server], cwd="/")
    session.handshake()
    session.call(good(), wrong_type(), good())
    session.verify(recorded=False)

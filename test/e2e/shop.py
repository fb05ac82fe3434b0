"""The shop server, and the example policies that the docs give for it."""

import re
import sys

from calls import Call
from host import ROOT

SHOP = [sys.executable, ROOT / "test/servers/shop.py"]


def section(page, heading):
    text = (ROOT / "docs" / page).read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def example(page, heading, language="yaml"):
    return re.search(rf"```{language}\n(.*?)```", section(page, heading), re.S)[1]


def write_policy(rig, text):
    path = rig.path("policy.yaml")
    path.write_text(text)
    return path


def open_shop(rig, **details):
    """A server for an agent that watches `rig.scope`."""
    server = rig.server(SHOP, **details)
    server.handshake()
    return server


def call_to(tool, rule=None, **arguments):
    return Call(arguments, rule, tool=tool)

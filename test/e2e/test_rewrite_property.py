"""Generated calls, split at every byte: what Node, Python and Go make of what the judge leaves."""

import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass

import pytest

from host import PATIENCE_S, ROOT

SEED = os.environ.get("CALLGATE_SEED", "callgate")
MESSAGES = 60
READERS = {
    "node": ["node", ROOT / "test/fuzz/readers/find_calls.mjs"],
    "python": [sys.executable, ROOT / "test/fuzz/readers/find_calls.py"],
    "go": [ROOT / "build/unit/programs/find-calls"],
}

# A refused call names the tool "bad" and an allowed one "good", whatever it is refused for.
SCHEMA = {"properties": {"count": {"type": "integer"}, "text": {}}}
TOOLS = [{"name": name, "inputSchema": SCHEMA} for name in ("good", "bad")]
FAULTS = [
    [("count", '"three"')],
    [("force", "true")],
    [("count", "1"), ("count", "2")],
    [("text", "[" * 130 + "]" * 130)],
]
DISTRACTIONS = ['"é🌿"', r'"\"}}}\\"', '{"method":"x","id":1}', '"callgate:"', "[[],{}]"]


@dataclass
class Message:
    text: str
    tools: list


class Generator(random.Random):
    def space(self):
        return self.choice(["", "", "", " ", "\t "])

    def string(self, text):
        spelt = (f"\\u{ord(each):04x}" if self.random() < 0.03 else each for each in text)
        return '"' + "".join(spelt) + '"'

    def object(self, members):
        shuffled = self.sample(members, len(members))
        spelt = (f"{self.space()}{self.string(key)}:{self.space()}{v}" for key, v in shuffled)
        return "{" + ",".join(spelt) + self.space() + "}"

    def doubled(self, members, key):
        """Readers differ in which of two keys they take, and Go ignores their case."""
        spelling = self.choice(
            [key, key.upper(), key.replace("s", "\N{LATIN SMALL LETTER LONG S}")]
        )
        return members + [(spelling, value) for name, value in members if name == key]

    def call(self, tool, faults, twice=""):
        arguments = self.choice(faults) if tool == "bad" and not twice else [("count", "3")]
        if self.random() < 0.5 and arguments[0][0] != "text":
            arguments = [*arguments, ("text", self.choice(DISTRACTIONS))]
        params = [("name", self.string(tool)), ("arguments", self.object(arguments))]
        members = [("jsonrpc", '"2.0"'), ("method", self.string("tools/call"))]
        id_ = self.choice([[], [("id", "7")], [("id", "-1")], [("id", '"a,\\"}"')]])
        members += [*id_, ("params", self.object(self.doubled(params, twice)))]
        return self.object(self.doubled(members, twice))

    def message(self):
        if self.random() < 0.25:
            twice = self.choice(["method", "params", "name", "arguments"])
            return Message(self.call("bad", FAULTS, twice), ["bad"])
        if self.random() < 0.7:
            tool = self.choice(["good", "bad", "bad", "bad"])
            return Message(self.call(tool, FAULTS), [tool])
        tools = self.choices(["good", "bad"], k=self.randint(1, 3))
        return Message("[" + ",".join(self.call(tool, FAULTS[:2]) for tool in tools) + "]", tools)


def output_lines(command, lines):
    text = "".join(line + "\n" for line in lines).encode()
    output = subprocess.check_output(command, input=text, timeout=PATIENCE_S)
    return output.decode().splitlines()


@pytest.fixture(scope="module")
def messages():
    generate = Generator(SEED)
    return [generate.message() for _ in range(MESSAGES)]


@pytest.fixture(scope="module")
def outcomes(messages):
    """(Message, the initials of its verdicts, what the server reads in hex), each once."""
    command = [ROOT / "build/unit/rewrites", json.dumps(TOOLS)]
    lines = output_lines(command, [message.text for message in messages])
    assert len(lines) == 2 * sum(len(message.text.encode()) for message in messages)
    fields = (line.split() for line in dict.fromkeys(lines))
    return [(messages[int(number)], verdicts, read) for number, verdicts, read in fields]


def test_any_split_gives_the_same_verdicts(outcomes):
    for message, verdicts, read in outcomes:
        expected = "".join("a" if tool == "good" else "d" for tool in message.tools)
        # A batch is spoiled as a whole once too much of a refused member has gone.
        if "d" in expected and bytes.fromhex(read).endswith(b"!"):
            expected = "d" * len(expected)
        assert verdicts == expected, message.text


@pytest.mark.parametrize("reader", READERS)
def test_no_refused_call_is_found_and_every_allowed_one_is(messages, outcomes, reader):
    originals = [message.text.encode().hex() for message in messages]
    lines = output_lines(READERS[reader], originals + [read for _, _, read in outcomes])
    found = [json.loads(line) for line in lines]

    assert found[:MESSAGES] == [message.tools for message in messages]  # the control
    for (_, verdicts, read), tools in zip(outcomes, found[MESSAGES:], strict=True):
        real = [tool for tool in tools if not tool.startswith("callgate:")]
        assert real == ["good"] * verdicts.count("a"), bytes.fromhex(read)

"""Calls to the test servers' `mark` tool, each knowing the rule that should refuse it."""

import itertools
import json
from dataclasses import dataclass, field

MARK_TOOL = {
    "name": "mark",
    "inputSchema": {
        "type": "object",
        "required": ["tag"],
        "properties": {
            "tag": {"type": "string"},
            "count": {"type": "integer"},
            "padding": {"type": "string"},
        },
    },
}

# Never reused, so an id finds its answer and its record. All of one length, as are calls of a kind.
ids = itertools.count(1_000_000)


def encode(message):
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


@dataclass
class Call:
    """`rule` is None for a good call. "wire." stands for any rule of that family."""

    arguments: dict = field(default_factory=dict)
    rule: str | None = None
    pointer: str | None = None
    tool: str = "mark"
    tagged: bool = True
    meta: dict | None = None
    id: int | str = field(default_factory=lambda: next(ids))

    @property
    def tag(self):
        """What a server appends to its effects file on running the call."""
        return f"tag-{self.id}" if self.tagged else "untagged"

    @property
    def params(self):
        arguments = {"tag": self.tag, **self.arguments} if self.tagged else self.arguments
        meta = {"_meta": self.meta} if self.meta else {}
        return {**meta, "name": self.tool, "arguments": arguments}

    @property
    def message(self):
        return {"jsonrpc": "2.0", "id": self.id, "method": "tools/call", "params": self.params}

    @property
    def line(self):
        return encode(self.message)


def good(**details):
    return Call({"count": 3}, **details)


def wrong_type(**details):
    return Call({"count": "three"}, "schema.type", "/count", **details)


def invented_argument(**details):
    return Call({"force": True}, "schema.unknown_argument", "/force", **details)


def missing_argument(**details):
    return Call({"count": 3}, "schema.required", tagged=False, **details)


def unknown_tool(tool="obliterate", **details):
    return Call({}, "contract.unknown_tool", tool=tool, **details)


def assortment(**details):
    """Every fault, both after a good call and after a bad one."""
    kinds = [wrong_type, good, invented_argument, unknown_tool, good, missing_argument, good]
    return [kind(**details) for kind in kinds]


def assert_ran(result):
    assert not result.get("isError") and result["content"], result


def assert_refused(result, call):
    assert result.get("isError") is True, result
    text = result["content"][0]["text"]
    for word in ("callgate", call.rule, call.pointer or ""):
        assert word in text, text


def assert_recorded(record, call, *, enforced=True):
    if call.rule is None:
        assert record["verdict"] in ("allow", "strip"), record
        return
    assert record["verdict"] in ("deny", "kill") and record["enforced"] is enforced, record
    is_family = call.rule.endswith(".")
    assert record["rule"].startswith(call.rule) if is_family else record["rule"] == call.rule
    assert call.pointer in (None, record.get("pointer")), record

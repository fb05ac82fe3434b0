"""A stdio server that sends what a call tells it to. It ignores its arguments.

The tool `say` sends each message of `first`, then a response with the members of `reply`, in writes
of `piece` bytes. Without `reply`, the result's text lists the client's answers to those messages.
"""

import json
import sys

TOOLS = [
    {"name": "say", "inputSchema": {"type": "object", "additionalProperties": True}},
    {
        "name": "count",
        "inputSchema": {"type": "object", "additionalProperties": True},
        "outputSchema": {"type": "object", "properties": {"total": {"type": "integer"}}},
    },
]


def send(message, piece=None):
    line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
    for start in range(0, len(line), piece or len(line)):
        sys.stdout.buffer.write(line[start : start + (piece or len(line))])
        sys.stdout.buffer.flush()


def say(id_, first=(), reply=None, piece=None):
    answers = []
    for message in first:
        send(message)
        if "id" in message:
            answers.append(json.loads(sys.stdin.buffer.readline()))
    report = {"result": {"content": [{"type": "text", "text": json.dumps(answers)}]}}
    send({"id": id_, **(reply or report)}, piece)


for request in map(json.loads, sys.stdin.buffer):
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            info = {"name": "parrot", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
            send({"id": request["id"], "result": result})
        case {"method": "tools/list"}:
            send({"id": request["id"], "result": {"tools": TOOLS}})
        case {"method": "tools/call", "params": {"arguments": arguments}}:
            say(request["id"], **arguments)

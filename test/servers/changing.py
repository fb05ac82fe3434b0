"""changing.py TOOLS EFFECTS: a server whose tools are whatever the file TOOLS holds.

It announces a change ahead of its answer to a ping. It validates nothing, and appends each call's
tag to EFFECTS.
"""

import json
import sys
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve(tools_path, effects):
    listed = None
    for request in map(json.loads, sys.stdin):
        method, params = request["method"], request.get("params", {})
        tools = json.loads(tools_path.read_text())
        if method == "initialize":
            result = {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "changing", "version": "1"},
            }
        elif method == "tools/list":
            listed = tools
            result = {"tools": tools}
        elif method == "ping":
            if tools != listed:
                send(method="notifications/tools/list_changed")
            result = {}
        elif method == "tools/call" and params["name"] in (tool["name"] for tool in tools):
            print(params.get("arguments", {}).get("tag", "untagged"), file=effects, flush=True)
            result = {"content": [{"type": "text", "text": "done"}]}
        else:
            if "id" in request:
                send(id=request["id"], error={"code": -32602, "message": "not found"})
            continue
        send(id=request["id"], result=result)


if __name__ == "__main__":
    with open(sys.argv[2], "a") as effects_file:
        serve(Path(sys.argv[1]), effects_file)

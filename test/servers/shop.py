"""A server that issues ids. It appends each call's tag to the file in its argument."""

import json
import sys
import uuid

NAMES = ("list_orders", "cancel_order", "refund", "read_customer", "send_mail")
SCHEMA = {"type": "object", "additionalProperties": True}


def call(params, effects):
    print(params["arguments"]["tag"], file=effects, flush=True)
    if params["name"] != "list_orders":
        return {"content": [{"type": "text", "text": "done"}]}
    # Long enough to take several writes, and to be skipped if nothing awaited it.
    orders = {"orders": [{"id": str(uuid.uuid4())} for _ in range(2000)]}
    return {"content": [{"type": "text", "text": json.dumps(orders)}]}


def result_of(request, effects):
    if request["method"] == "tools/call":
        return call(request["params"], effects)
    if request["method"] == "tools/list":
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in NAMES]}
    return {
        "protocolVersion": request["params"]["protocolVersion"],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    }


with open(sys.argv[1], "a") as effects_file:
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = result_of(message, effects_file)
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)

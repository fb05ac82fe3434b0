"""A server on the official Python SDK that appends each call's tag to the file in its argument.

It leaves the SDK's own validation off, so without the gate every call has its effect.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

REPLY = Path(os.environ["REPLY_FILE"]).read_text("utf-8") if "REPLY_FILE" in os.environ else "done"

server = Server("python-sdk")


@server.list_tools()
async def list_tools():
    schema = {
        "type": "object",
        "required": ["tag"],
        "properties": {"tag": {"type": "string"}, "count": {"type": "integer"}},
    }
    return [types.Tool(name="mark", inputSchema=schema)]


@server.call_tool(validate_input=False)
async def call_tool(_name, arguments):
    with open(sys.argv[1], "a") as effects:
        print(arguments.get("tag", "untagged"), file=effects)
    return [types.TextContent(type="text", text=REPLY)]


async def main():
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


anyio.run(main)

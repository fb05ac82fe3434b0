"""usage: python_sdk.py CALLS COMMAND...

Starts COMMAND with the official Python client, lists its tools, makes CALLS (a JSON array of
tools/call parameters) and prints the results as a JSON array.
"""

import json
import sys

import anyio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(calls, command, *arguments):
    server = StdioServerParameters(command=command, args=list(arguments))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await session.list_tools()
        results = [await session.call_tool(**call) for call in json.loads(calls)]
    print(json.dumps([result.model_dump(mode="json", by_alias=True) for result in results]))


anyio.run(main, *sys.argv[1:])

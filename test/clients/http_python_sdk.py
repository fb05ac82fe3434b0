"""usage: http_python_sdk.py CALLS URL

Connects with the official Python client, lists the tools, makes CALLS (a JSON array of tools/call
parameters) and prints each one's result or error in a JSON array.
"""

import json
import sys

import anyio
from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamable_http_client


async def answer(session, call):
    try:
        result = await session.call_tool(**call)
    except McpError as error:
        return {"error": error.error.model_dump(mode="json")}
    return {"result": result.model_dump(mode="json", by_alias=True)}


async def main(calls, url):
    async with (
        streamable_http_client(url) as (incoming, outgoing, _),
        ClientSession(incoming, outgoing) as session,
    ):
        await session.initialize()
        await session.list_tools()
        print(json.dumps([await answer(session, call) for call in json.loads(calls)]))


anyio.run(main, *sys.argv[1:])

"""A server on the official Python SDK, with its validation off: uvicorn, or hypercorn for HTTP/2.

usage: http_python.py [--tls PEM] [--http2] EFFECTS_FILE

/mcp answers in event streams and /mcp-json in JSON. `obliterate` is unlisted, but runs like `mark`.
"""

import argparse
import asyncio
import os
import socket
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

# A test must be able to blame a closed connection on the gate.
KEEP_ALIVE_S = 3600
REPLY = Path(os.environ["REPLY_FILE"]).read_text("utf-8") if "REPLY_FILE" in os.environ else "done"

parser = argparse.ArgumentParser()
parser.add_argument("--tls")
parser.add_argument("--http2", action="store_true")
parser.add_argument("effects")
options = parser.parse_args()

server = Server("http-python")


def tool(name, **kinds):
    properties = {argument: {"type": kind} for argument, kind in kinds.items()}
    schema = {"type": "object", "required": list(kinds)[:1], "properties": properties}
    return types.Tool(name=name, inputSchema=schema)


@server.list_tools()
async def list_tools():
    return [
        tool("mark", tag="string", count="integer", padding="string"),
        tool("echo", text="string"),
        tool("large", bytes="integer"),
    ]


def run_tool(name, arguments):
    match name:
        case "mark" | "obliterate":
            with open(options.effects, "a") as effects:
                print(arguments.get("tag", "untagged"), file=effects)
            return REPLY
        case "echo":
            return arguments["text"]
        case "large":
            return "x" * arguments["bytes"]
    raise ValueError(f"Unknown tool: {name}")


@server.call_tool(validate_input=False)
async def call_tool(name, arguments):
    return [types.TextContent(type="text", text=run_tool(name, arguments))]


class Endpoint(StreamableHTTPSessionManager):
    """Starlette takes a callable object, though not a method, for an ASGI application."""

    async def __call__(self, scope, receive, send):
        await self.handle_request(scope, receive, send)


def application():
    streaming, plain = Endpoint(server), Endpoint(server, json_response=True)

    @asynccontextmanager
    async def lifespan(_application):
        async with streaming.run(), plain.run():
            yield

    health = Route("/health", lambda _request: PlainTextResponse("ok"))
    routes = [Route("/mcp", streaming), Route("/mcp-json", plain), health]
    return Starlette(routes=routes, lifespan=lifespan)


def serve_with_uvicorn(listener):
    import uvicorn

    config = uvicorn.Config(
        application(),
        ssl_certfile=options.tls,
        timeout_keep_alive=KEEP_ALIVE_S,
        log_level="warning",
    )
    uvicorn.Server(config).run([listener])


def serve_with_hypercorn(listener):
    import hypercorn.asyncio

    config = hypercorn.Config.from_mapping(
        bind=f"fd://{listener.detach()}",
        certfile=options.tls,
        keyfile=options.tls,
        keep_alive_timeout=KEEP_ALIVE_S,
        loglevel="warning",
    )
    asyncio.run(hypercorn.asyncio.serve(application(), config))


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
(serve_with_hypercorn if options.http2 else serve_with_uvicorn)(listener)

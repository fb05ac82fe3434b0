// A server on the official TypeScript SDK 1.x, with sessions.
//
//   /mcp            Streamable HTTP that answers in event streams
//   /mcp-json       the same, answering in JSON
//   /mcp-resumable  breaks off the stream of a tools/list, whose answer has to be fetched by GET
//   /sse            the old HTTP+SSE transport
import { randomUUID } from "node:crypto";

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { listen } from "./listen.mjs";
import { callTool, tools } from "./tools.mjs";

const sessions = new Map();

/** An event's id is its position. */
class EventStore {
  events = [];

  async storeEvent(stream, message) {
    return String(this.events.push({ stream, message }) - 1);
  }

  async replayEventsAfter(lastId, { send }) {
    const { stream } = this.events[lastId];
    for (const [id, event] of this.events.entries()) {
      if (id > Number(lastId) && event.stream === stream) {
        await send(String(id), event.message);
      }
    }
    return stream;
  }
}

async function connect(transport) {
  const server = new Server({ name: "sdk1", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, (_request, { closeSSEStream }) => {
    closeSSEStream?.();
    return { tools };
  });
  server.setRequestHandler(CallToolRequestSchema, callTool);
  await server.connect(transport);
}

function streamable(makeOptions) {
  return async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
        ...makeOptions(),
      });
      await connect(transport);
    }
    await transport.handleRequest(request, response);
  };
}

listen({
  "/mcp": streamable(() => ({})),
  "/mcp-json": streamable(() => ({ enableJsonResponse: true })),
  "/mcp-resumable": streamable(() => ({ eventStore: new EventStore() })),
  "/sse": (_request, response) => {
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    return connect(transport);
  },
  "/messages": (request, response, url) =>
    sessions.get(url.searchParams.get("sessionId")).handlePostMessage(request, response),
});

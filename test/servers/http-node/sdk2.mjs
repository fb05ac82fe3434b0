// A server on the official TypeScript SDK 2.x, which speaks the stateless MCP 2026-07-28 at /mcp.
import { buffer } from "node:stream/consumers";

import { createMcpHandler, Server } from "@modelcontextprotocol/server";

import { listen } from "./listen.mjs";
import { callTool, tools } from "./tools.mjs";

const handler = createMcpHandler(() => {
  const server = new Server({ name: "sdk2", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({ tools }));
  server.setRequestHandler("tools/call", callTool);
  return server;
});

// The SDK takes and returns the objects of the Fetch standard.
async function serveMcp(request, response, url) {
  const { method } = request;
  const headers = Object.entries(request.headers).filter(([name]) => !name.startsWith(":"));
  const body = method === "POST" ? await buffer(request) : undefined;
  const answer = await handler.fetch(new Request(url, { method, headers, body }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  for await (const chunk of answer.body ?? []) {
    response.write(chunk);
  }
  response.end();
}

listen({ "/mcp": serveMcp });

// A server on the official TypeScript SDK 2.x, which speaks MCP 2026-07-28. It appends each call's
// tag to the file in its argument, validating nothing.
import { appendFileSync } from "node:fs";

import { Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const inputSchema = {
  type: "object",
  required: ["tag"],
  properties: { tag: { type: "string" }, count: { type: "integer" } },
};

serveStdio(() => {
  const server = new Server({ name: "stateless", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({ tools: [{ name: "mark", inputSchema }] }));
  server.setRequestHandler("tools/call", ({ params }) => {
    appendFileSync(process.argv[2], `${params.arguments?.tag ?? "untagged"}\n`);
    return { content: [{ type: "text", text: "done" }] };
  });
  return server;
});

// A server on the official TypeScript SDK 2.x that refuses every version before 2026-07-28.
//
// usage: modern_only.mjs stdio|http
import { createServer } from "node:http";
import process from "node:process";
import { buffer } from "node:stream/consumers";

import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

function build() {
  const server = new Server({ name: "modern", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", ({ params }) => ({
    tools: [{ name: params?.cursor ?? "first", inputSchema: { type: "object" } }],
    ...(params?.cursor ? {} : { nextCursor: "second" }),
  }));
  return server;
}

function serveHttp() {
  const handler = createMcpHandler(build, { legacy: "reject" });
  const listener = createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const answer = await handler.fetch(new Request("http://localhost/", { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    response.end(await answer.text());
  });
  listener.listen(0, "127.0.0.1", () => {
    console.log(`listening on 127.0.0.1:${listener.address().port}`);
  });
}

if (process.argv[2] === "stdio") {
  serveStdio(build, { legacy: "reject" });
} else {
  serveHttp();
}

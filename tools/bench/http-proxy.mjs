// The usual way to check tool calls over HTTP, for comparison: node http-proxy.mjs PORT [PEM]
// It does as little as a proxy can: it keeps no log, parses no answer but the tool list, and
// speaks plain HTTP to the server on PORT even when it takes TLS from the client.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import process from "node:process";

import { learnTools, refusalOf } from "./contracts.mjs";
import { readBody } from "./read-body.mjs";

const [port, pemPath] = process.argv.slice(2);
const upstream = { host: "127.0.0.1", port, agent: new http.Agent({ keepAlive: true }) };

/**
 * @param {http.IncomingMessage} request
 * @param {http.ServerResponse} response
 */
async function relay(request, response) {
  const body = await readBody(request);
  const { id, method, params } = JSON.parse(body);
  const result = method === "tools/call" ? refusalOf(params) : undefined;
  if (result) {
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result }));
    return;
  }
  const head = { ...upstream, method: request.method, path: request.url, headers: request.headers };
  const forwarded = http.request(head, async (answer) => {
    const text = await readBody(answer);
    if (method === "tools/list") learnTools(JSON.parse(text).result.tools);
    response.writeHead(answer.statusCode ?? 502, answer.headers).end(text);
  });
  forwarded.end(body);
}

const pem = pemPath && readFileSync(pemPath);
const server = pem ? https.createServer({ cert: pem, key: pem }, relay) : http.createServer(relay);
server.listen(0, "127.0.0.1", () => {
  const address = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`listening on 127.0.0.1:${address.port}`);
});

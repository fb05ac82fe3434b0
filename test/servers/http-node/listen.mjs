// The command line and the web endpoints that the Node.js servers share.
//
// usage: SERVER [--tls PEM] [--http2] [--unix PATH] EFFECTS_FILE
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { parseArgs } from "node:util";

const { values: options, positionals } = parseArgs({
  options: { tls: { type: "string" }, http2: { type: "boolean" }, unix: { type: "string" } },
  allowPositionals: true,
});

export const [effectsPath] = positionals;

async function serveDigest(request, response) {
  const digest = createHash("sha256");
  for await (const chunk of request) {
    digest.update(chunk);
  }
  response.end(digest.digest("hex"));
}

const webRoutes = {
  "/health": (_request, response) => response.end("ok"),
  "/upload": serveDigest,
  "/token": serveDigest,
  "/register": serveDigest,
};

function createServer(handler) {
  if (!options.tls) {
    return (options.http2 ? http2 : http).createServer(handler);
  }
  const pem = readFileSync(options.tls);
  const create = options.http2 ? http2.createSecureServer : https.createServer;
  return create({ cert: pem, key: pem }, handler);
}

/** `routes` maps paths to functions of the request, the response and the URL. */
export function listen(routes) {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, "http://localhost");
    const serve = routes[url.pathname] ?? webRoutes[url.pathname];
    try {
      await (serve ? serve(request, response, url) : response.writeHead(404).end());
    } catch (error) {
      console.error(error.message);
      response.end();
    }
  });
  // A test must be able to blame a closed connection on the gate.
  server.keepAliveTimeout = 0;
  server.listen(options.unix ? { path: options.unix } : { host: "127.0.0.1", port: 0 }, () => {
    console.log(`listening on ${options.unix ?? `127.0.0.1:${server.address().port}`}`);
  });
}

// usage: http_typescript_sdk.mjs 1|1-sse|2 CALLS URL
//
// Connects with that version of the official TypeScript client, lists the tools, makes CALLS (a
// JSON array of tools/call parameters) and prints each one's result or error in a JSON array.
const [version, calls, url] = process.argv.slice(2);

const sdk = {
  1: { client: "sdk/client/index.js", transport: "sdk/client/streamableHttp.js" },
  "1-sse": { client: "sdk/client/index.js", transport: "sdk/client/sse.js" },
  2: {
    client: "client",
    transport: "client",
    options: { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  },
}[version];
const { Client } = await import(`@modelcontextprotocol/${sdk.client}`);
const transports = await import(`@modelcontextprotocol/${sdk.transport}`);
const Transport = transports.StreamableHTTPClientTransport ?? transports.SSEClientTransport;

const client = new Client({ name: "callgate-tests", version: "1" }, sdk.options);
await client.connect(new Transport(new URL(url)));
await client.listTools();
const answers = [];
for (const call of JSON.parse(calls)) {
  try {
    answers.push({ result: await client.callTool(call) });
  } catch (error) {
    answers.push({ error: error.message });
  }
}
await client.close();
console.log(JSON.stringify(answers));

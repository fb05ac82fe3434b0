// usage: typescript_sdk.mjs 1|2 CALLS COMMAND...
//
// Starts COMMAND with that major version of the official TypeScript client, lists its tools, makes
// CALLS (a JSON array of tools/call parameters) and prints the results as a JSON array. Version 2
// speaks only MCP 2026-07-28.
const [major, calls, command, ...args] = process.argv.slice(2);

const sdk = {
  1: { client: "sdk/client/index.js", stdio: "sdk/client/stdio.js", options: {} },
  2: {
    client: "client",
    stdio: "client/stdio",
    options: { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  },
}[major];
const { Client } = await import(`@modelcontextprotocol/${sdk.client}`);
const { StdioClientTransport } = await import(`@modelcontextprotocol/${sdk.stdio}`);

const client = new Client({ name: "callgate-tests", version: "1" }, sdk.options);
// The SDK reports here what it would otherwise drop: a garbled line, or a second answer.
client.onerror = (error) => {
  console.error(error);
  process.exitCode = 1;
};

// An emulated machine can take longer to start a server than the SDK waits by default.
await client.connect(new StdioClientTransport({ command, args }), { timeout: 600_000 });
await client.listTools();
const results = [];
for (const call of JSON.parse(calls)) {
  results.push(await client.callTool(call));
}
await client.close();
console.log(JSON.stringify(results));

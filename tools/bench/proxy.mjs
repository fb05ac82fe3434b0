// The usual way to check tool calls, for comparison: node proxy.mjs COMMAND...
// It does as little as a proxy can: it keeps no log, and parses no answer but the tool list.
import { spawn } from "node:child_process";
import process from "node:process";

import { learnTools, refusalOf } from "./contracts.mjs";
import { readLines } from "./lines.mjs";

/** @type {Set<string | number>} */
const awaitedLists = new Set();

const [command, ...commandArguments] = process.argv.slice(2);
const server = spawn(command, commandArguments, { stdio: ["pipe", "pipe", "inherit"] });

readLines(process.stdin, (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = method === "tools/call" ? refusalOf(params) : undefined;
  if (result) {
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, result })}\n`);
    return;
  }
  if (method === "tools/list") awaitedLists.add(id);
  server.stdin.write(`${line}\n`);
});

readLines(server.stdout, (line) => {
  if (awaitedLists.size > 0) {
    const { id, result } = JSON.parse(line);
    if (result && awaitedLists.delete(id)) learnTools(result.tools);
  }
  process.stdout.write(`${line}\n`);
});

process.stdin.on("end", () => server.stdin.end());
server.on("close", (status) => process.exit(status ?? 1));

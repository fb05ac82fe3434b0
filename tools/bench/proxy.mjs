// The usual way to check tool calls, for comparison: node proxy.mjs COMMAND...
// It does as little as a proxy can: it keeps no log, and parses no answer but the tool list.
import { spawn } from "node:child_process";
import process from "node:process";

import { Ajv } from "ajv";

import { readLines } from "./lines.mjs";

const ajv = new Ajv({ strict: false, validateFormats: false });
/** @type {Map<string, import("ajv").ValidateFunction>} */
const validators = new Map();
/** @type {Set<string | number>} */
const awaitedLists = new Set();

const [command, ...commandArguments] = process.argv.slice(2);
const server = spawn(command, commandArguments, { stdio: ["pipe", "pipe", "inherit"] });

/**
 * @param {{name: string, arguments?: object}} call
 * @returns {string | undefined}
 */
function findFault(call) {
  const validate = validators.get(call.name);
  if (!validate) return "unknown tool";
  return validate(call.arguments ?? {}) ? undefined : ajv.errorsText(validate.errors);
}

readLines(process.stdin, (line) => {
  const { id, method, params } = JSON.parse(line);
  const fault = method === "tools/call" ? findFault(params) : undefined;
  if (fault) {
    const result = { isError: true, content: [{ type: "text", text: `proxy: ${fault}` }] };
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, result })}\n`);
    return;
  }
  if (method === "tools/list") awaitedLists.add(id);
  server.stdin.write(`${line}\n`);
});

readLines(server.stdout, (line) => {
  if (awaitedLists.size > 0) {
    const { id, result } = JSON.parse(line);
    if (result && awaitedLists.delete(id)) {
      for (const tool of result.tools) validators.set(tool.name, ajv.compile(tool.inputSchema));
    }
  }
  process.stdout.write(`${line}\n`);
});

process.stdin.on("end", () => server.stdin.end());
server.on("close", (status) => process.exit(status ?? 1));

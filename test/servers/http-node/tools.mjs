// Tools that validate nothing. `obliterate` is unlisted, but runs like `mark`.
import { appendFileSync, readFileSync } from "node:fs";
import process from "node:process";

import { effectsPath } from "./listen.mjs";

const { REPLY_FILE } = process.env;
const reply = REPLY_FILE ? readFileSync(REPLY_FILE, "utf8") : "done";

function tool(name, properties) {
  const required = Object.keys(properties).slice(0, 1);
  return { name, inputSchema: { type: "object", required, properties } };
}

const string = { type: "string" };
const integer = { type: "integer" };

export const tools = [
  tool("mark", { tag: string, count: integer, padding: string }),
  tool("echo", { text: string }),
  tool("large", { bytes: integer }),
];

function run(name, { tag = "untagged", text, bytes } = {}) {
  switch (name) {
    case "mark":
    case "obliterate":
      appendFileSync(effectsPath, `${tag}\n`);
      return reply;
    case "echo":
      return text;
    case "large":
      return "x".repeat(bytes);
    default:
      throw new Error(`Tool ${name} not found`);
  }
}

export function callTool({ params }) {
  return { content: [{ type: "text", text: run(params.name, params.arguments) }] };
}

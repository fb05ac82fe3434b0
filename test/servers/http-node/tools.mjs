// Tools that validate nothing. `obliterate` is unlisted, but runs like `mark`.
import { appendFileSync } from "node:fs";

import { effectsPath } from "./listen.mjs";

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
      return "done";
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

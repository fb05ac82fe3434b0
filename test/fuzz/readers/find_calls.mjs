// For each line of hex, prints the tools that a server on JSON.parse would call, as JSON.
import { readFileSync } from "node:fs";

function messagesIn(line) {
  try {
    return [JSON.parse(line)].flat();
  } catch {
    return [];
  }
}

function calledTools(hex) {
  const messages = Buffer.from(hex, "hex").toString().split("\n").flatMap(messagesIn);
  return messages.filter((each) => each?.method === "tools/call").map((call) => call.params?.name ?? "");
}

const lines = readFileSync(0, "utf8").trimEnd().split("\n");
console.log(lines.map((hex) => JSON.stringify(calledTools(hex))).join("\n"));

// sink.mjs RESULT: a server that costs next to nothing, since it looks only at the ends of a line.
// It answers tools/list with the file RESULT as that is then.
import { readFileSync, readSync, writeSync } from "node:fs";

// Importing node:process would make stdin non-blocking.
const RESULT_PATH = globalThis.process.argv[2];
const HEAD_BYTES = 64;
const REQUEST = /^{"jsonrpc":"2.0","id":(\d+),"method":"([a-z/]+)"/;

/** @param {string} head */
function answer(head) {
  const [, id, method] = REQUEST.exec(head) ?? [];
  if (!id) return;
  const result = method === "tools/list" ? readFileSync(RESULT_PATH) : '{"content":[]}';
  const parts = [`{"jsonrpc":"2.0","id":${id},"result":`, result, "}\n"];
  const line = Buffer.concat(parts.map((part) => Buffer.from(part)));
  for (let at = 0; at < line.length; ) at += writeSync(1, line, at, Math.min(line.length - at, 65536));
}

const buffer = Buffer.alloc(65536);
let [head, last] = ["", ""];
for (let len; (len = readSync(0, buffer)) > 0; ) {
  for (let at = 0; at < len; ) {
    const found = buffer.subarray(0, len).indexOf("\n", at);
    const end = found < 0 ? len : found;
    head += buffer.toString("latin1", at, Math.min(end, at + HEAD_BYTES - head.length));
    if (end > at) last = buffer.toString("latin1", end - 1, end);
    at = end + 1;
    if (found < 0) break;
    // What the gate has refused no longer ends as an object does.
    if (last === "}") answer(head);
    head = "";
  }
}

// What the gate adds to a tool call on the official filesystem server, next to what a proxy adds.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import os from "node:os";
import { join } from "node:path";
import process from "node:process";

import { bareAndGated, compare, ROOT, verifyRecords } from "./compare.mjs";
import { readLines } from "./lines.mjs";

const TIME_LIMIT_MS = 180000;
const FILE_CONTENT = "one short line";
const GATE_OPTIONS = ["--preset", "baseline"];
const ADDRESS = "jane.doe@corp.com";

const PROXY = join(ROOT, "tools/bench/proxy.mjs");
const PACKAGES = join(ROOT, "test/node_modules/@modelcontextprotocol");
const SERVER = join(PACKAGES, "server-filesystem/dist/index.js");

/** @typedef {import("./compare.mjs").Result} Result */
/** @typedef {import("./compare.mjs").Setup} Setup */
/** @typedef {import("./compare.mjs").Workload} Workload */

/** One server and a client that has one request in flight. */
class Session {
  #lastId = 0;
  #stderr = "";
  /** @type {{resolve: (line: string) => void, reject: (error: Error) => void} | undefined} */
  #waiting;
  /** @type {Error | undefined} */
  #ended;
  toolCalls = 0;
  maskedResults = 0;

  /**
   * @param {Setup} setup
   * @param {string} folder
   * @param {string} collector Its URL.
   */
  constructor(setup, folder, collector) {
    const [command, ...rest] = [...setup.prefix, process.execPath, SERVER, folder];
    this.setup = setup;
    this.child = spawn(command, rest, {
      env: { ...process.env, OTEL_EXPORTER_OTLP_ENDPOINT: collector },
    });
    this.child.stderr.on("data", (chunk) => (this.#stderr += chunk));
    // A broken pipe shows as the close that follows it.
    this.child.stdin.on("error", () => {});
    this.closed = once(this.child, "close");
    this.child.on("close", (status, signal) => {
      this.#ended = new Error(`${setup.name} ended (${signal ?? status}):\n${this.#stderr}`);
      this.#waiting?.reject(this.#ended);
    });
    readLines(this.child.stdout, (line) => this.#waiting?.resolve(line));
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<{result: Result, microseconds: number}>}
   */
  async request(method, params) {
    if (this.#ended) throw this.#ended;
    const id = ++this.#lastId;
    const line = `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`;
    /** @type {Promise<string>} */
    const answered = new Promise((resolve, reject) => (this.#waiting = { resolve, reject }));

    const started = performance.now();
    this.child.stdin.write(line);
    const answer = await answered;
    const microseconds = (performance.now() - started) * 1000;

    const response = JSON.parse(answer);
    assert.ok(response.id === id && response.result, answer);
    if (method === "tools/call") this.toolCalls++;
    return { result: response.result, microseconds };
  }

  async open() {
    const clientInfo = { name: "bench", version: "1" };
    const protocolVersion = "2025-11-25";
    await this.request("initialize", { protocolVersion, capabilities: {}, clientInfo });
    this.child.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
    await this.request("tools/list", {});
  }

  /** Shows that the figures are those of a set-up that does check calls. */
  async verifyRefusal() {
    const call = { name: "read_text_file", arguments: { path: 7 } };
    const { result } = await this.request("tools/call", call);
    const refuser = result.content[0].text.match(/callgate|proxy/)?.[0];
    assert.ok(result.isError);
    assert.equal(refuser, this.setup.refuser, `who refused a bad call in ${this.setup.name}`);
  }

  /**
   * Shows that results are masked where that is claimed, and only there.
   * @param {string} path Of a file with ADDRESS in it.
   */
  async verifyMasking(path) {
    const call = { name: "read_text_file", arguments: { path } };
    const { result } = await this.request("tools/call", call);
    assert.equal(result.content[0].text, this.setup.masks ? "*".repeat(ADDRESS.length) : ADDRESS);
    if (this.setup.masks) this.maskedResults++;
  }

  async close() {
    this.child.stdin.end();
    const [status] = await this.closed;
    if (status !== 0) throw this.#ended;
    verifyRecords(this.setup, this.toolCalls + this.maskedResults);
  }
}

/**
 * @param {string} folder
 * @returns {Workload[]} The server's cheapest call, and one with arguments and file I/O.
 */
function makeWorkloads(folder) {
  const path = join(folder, "note.txt");
  writeFileSync(path, `${FILE_CONTENT}\n`);
  return [
    { call: { name: "list_allowed_directories", arguments: {} }, expected: folder },
    { call: { name: "read_text_file", arguments: { path, head: 1 } }, expected: FILE_CONTENT },
  ];
}

/**
 * @param {string} log
 * @returns {Setup} A gate that also holds and scans every result.
 */
function masking(log) {
  const policy = `${log}.policy`;
  writeFileSync(policy, "{version: 1, servers: [{name: files, mask: [secrets, pii]}]}");
  const options = ["--policy", policy, "--log", log, ...GATE_OPTIONS];
  const prefix = [join(ROOT, "build/callgate"), "run", ...options, "--"];
  return { name: "gated, masking", prefix, log, refuser: "callgate", masks: true, target: 1.3 };
}

const folder = realpathSync(mkdtempSync(join(os.tmpdir(), "callgate-bench-")));
let exportedBytes = 0;
const collector = createServer((request, response) => {
  request.on("data", (chunk) => (exportedBytes += chunk.length));
  request.on("end", () => response.end());
});
await once(collector.listen(0, "127.0.0.1").unref(), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (collector.address());

const [bare, gated, audited] = bareAndGated(join(folder, "records"), GATE_OPTIONS);
const setups = [
  bare,
  { ...gated, target: 0.7 },
  { ...audited, target: 0.25 },
  masking(join(folder, "records-masking.jsonl")),
  { name: "validating Node proxy", prefix: [process.execPath, PROXY], refuser: "proxy" },
];
const sessions = setups.map((setup) => new Session(setup, folder, `http://127.0.0.1:${port}`));
const stopAll = () => sessions.forEach(({ child }) => child.kill());
setTimeout(stopAll, TIME_LIMIT_MS).unref();
process.on("SIGINT", stopAll);

try {
  const cpus = os.cpus();
  console.log(`${cpus.length} x ${cpus[0].model}, Linux ${os.release()}, Node ${process.version}`);
  const addressPath = join(folder, "address.txt");
  writeFileSync(addressPath, ADDRESS);
  for (const session of sessions) {
    await session.open();
    await session.verifyRefusal();
    await session.verifyMasking(addressPath);
  }
  for (const workload of makeWorkloads(folder)) {
    await compare(workload.call.name, sessions, workload);
    await compare(`${workload.call.name} after 10 ms idle`, sessions, { ...workload, idleMs: 10 });
  }
  for (const session of sessions) await session.close();
  assert.ok(exportedBytes > 0, "nothing was exported");
} catch (error) {
  console.error(`bench: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  stopAll();
  rmSync(folder, { recursive: true });
}

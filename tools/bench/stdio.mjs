// What the gate adds to a tool call on the official filesystem server, next to what a proxy adds.
// All set-ups stay alive and take short turns, so that a noisy machine disturbs them alike.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import { join } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { readLines } from "./lines.mjs";

const WARM_UP_MS = 4000;
const MEASURE_MS = 16000;
const CALLS_PER_TURN = 50;
const TIME_LIMIT_MS = 120000;
const FILE_CONTENT = "one short line";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const CALLGATE = join(ROOT, "build/callgate");
const PROXY = join(ROOT, "tools/bench/proxy.mjs");
const PACKAGES = join(ROOT, "test/node_modules/@modelcontextprotocol");
const SERVER = join(PACKAGES, "server-filesystem/dist/index.js");

/** @typedef {{isError?: boolean, content: {text: string}[]}} Result */
/** @typedef {{name: string, arguments: object}} Call */
/** @typedef {{call: Call, expected: string}} Workload */
/** @typedef {{name: string, prefix: string[], refuser?: string, log?: string}} Setup */

/** One server and a client that has one request in flight. */
class Session {
  #lastId = 0;
  #stderr = "";
  /** @type {{resolve: (line: string) => void, reject: (error: Error) => void} | undefined} */
  #waiting;
  /** @type {Error | undefined} */
  #ended;
  toolCalls = 0;

  /**
   * @param {Setup} setup
   * @param {string} folder
   */
  constructor(setup, folder) {
    const [command, ...rest] = [...setup.prefix, process.execPath, SERVER, folder];
    this.setup = setup;
    this.child = spawn(command, rest, { env: { ...process.env, OTEL_SDK_DISABLED: "true" } });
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

  async close() {
    this.child.stdin.end();
    const [status] = await this.closed;
    if (status !== 0) throw this.#ended;
    if (!this.setup.log) return;
    const records = readFileSync(this.setup.log, "utf8").split('"method":"tools/call"').length - 1;
    assert.equal(records, this.toolCalls, `records of ${this.setup.name}`);
  }
}

/**
 * @param {Session[]} sessions
 * @param {Workload} workload
 * @param {number} durationMs
 * @returns {Promise<number[][]>} Each session's round trips, in microseconds.
 */
async function measure(sessions, { call, expected }, durationMs) {
  /** @type {number[][]} */
  const samples = sessions.map(() => []);
  const end = performance.now() + durationMs;
  for (let round = 0; performance.now() < end; round++) {
    for (let turn = 0; turn < sessions.length; turn++) {
      const index = (round + turn) % sessions.length;
      for (let i = 0; i < CALLS_PER_TURN; i++) {
        const { result, microseconds } = await sessions[index].request("tools/call", call);
        assert.ok(!result.isError && result.content[0].text.includes(expected));
        samples[index].push(microseconds);
      }
    }
  }
  return samples;
}

/**
 * @param {number[]} samples
 * @returns {number[]} The median and the 99th percentile.
 */
function summarise(samples) {
  const sorted = Float64Array.from(samples).sort();
  return [0.5, 0.99].map((share) => sorted[Math.ceil(share * sorted.length) - 1]);
}

/**
 * @param {string} label
 * @param {string[]} cells
 */
function printRow(label, cells) {
  console.log(`  ${label.padEnd(24)}${cells.map((cell) => cell.padStart(14)).join("")}`);
}

/**
 * @param {Call} call
 * @param {Setup[]} setups Bare and gated come first, and the proxy last.
 * @param {number[][]} samples
 */
function printTable(call, setups, samples) {
  const figures = samples.map(summarise);
  const added = figures.map((row) => row.map((figure, column) => figure - figures[0][column]));
  const [, byGate] = added;
  const byProxy = added[added.length - 1];

  console.log(`\n${call.name}, ${samples[0].length} calls each, in µs`);
  printRow("", ["median", "p99", "median adds", "p99 adds"]);
  setups.forEach(({ name }, index) => {
    const row = index === 0 ? figures[index] : [...figures[index], ...added[index]];
    printRow(
      name,
      row.map((figure) => figure.toFixed(0)),
    );
  });
  const ratios = byGate.map((us, column) =>
    byProxy[column] > 0 ? (us / byProxy[column]).toFixed(2) : "-",
  );
  printRow("added, gated / proxy", ["", "", ...ratios]);
}

/**
 * @param {string} folder
 * @returns {Setup[]}
 */
function makeSetups(folder) {
  /** @param {string} mode */
  const gate = (mode) => {
    const log = join(folder, `${mode}.jsonl`);
    return { log, prefix: [CALLGATE, "run", "--mode", mode, "--log", log, "--"] };
  };
  return [
    { name: "bare", prefix: [] },
    { name: "gated", ...gate("enforce"), refuser: "callgate" },
    { name: "gated, audit mode", ...gate("audit") },
    { name: "validating Node proxy", prefix: [process.execPath, PROXY], refuser: "proxy" },
  ];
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

const folder = realpathSync(mkdtempSync(join(os.tmpdir(), "callgate-bench-")));
const setups = makeSetups(folder);
const sessions = setups.map((setup) => new Session(setup, folder));
const stopAll = () => sessions.forEach(({ child }) => child.kill());
setTimeout(stopAll, TIME_LIMIT_MS).unref();
process.on("SIGINT", stopAll);

try {
  const cpus = os.cpus();
  console.log(`${cpus.length} x ${cpus[0].model}, Linux ${os.release()}, Node ${process.version}`);
  for (const session of sessions) {
    await session.open();
    await session.verifyRefusal();
  }
  for (const workload of makeWorkloads(folder)) {
    await measure(sessions, workload, WARM_UP_MS);
    printTable(workload.call, setups, await measure(sessions, workload, MEASURE_MS));
  }
  for (const session of sessions) await session.close();
} catch (error) {
  console.error(`bench: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  stopAll();
  rmSync(folder, { recursive: true });
}

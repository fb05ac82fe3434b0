// From a call's bytes to its verdict on one core: the gate's framer and judge, next to Node's
// decoder, JSON.parse and ajv. The two take turns, and each is charged its own thread's CPU time,
// so what Node's collector does on other threads is free.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import { join } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Ajv } from "ajv";

import { ROOT } from "./compare.mjs";
import * as calls from "./verdict-calls.mjs";

const { MIB } = calls;
const TURNS = 15;
const WARM_UP_TURNS = 3;
const SMALL_CALLS_PER_TURN = 20000;
const SMALL_TARGET = 2;
const LARGE_TARGET = 3;
const LINEAR_WITHIN = 1.5;

const PROGRAM = process.argv[2] ?? join(ROOT, "build/bench/verdict");
const DATA = process.env.CALLGATE_DATA ?? join(ROOT, "../shared/data");
const SERVER = join(ROOT, "test/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
const LIST = JSON.stringify({ jsonrpc: "2.0", id: 0, method: "tools/list" });

/** @typedef {import("./verdict-calls.mjs").Call} Call */
/** @typedef {{name: string, inputSchema: object}} Tool */
/** @typedef {{path: string, lines: Buffer[]}} Batch */

const folder = mkdtempSync(join(os.tmpdir(), "callgate-bench-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
let fileCount = 0;

/** @param {string[]} lines */
function writeLines(lines) {
  const path = join(folder, `${fileCount++}`);
  writeFileSync(path, `${lines.join("\n")}\n`);
  return path;
}

/**
 * @param {Call[]} list
 * @returns {Batch}
 */
function batchOf(list) {
  const lines = list.map(([name, given], index) =>
    JSON.stringify({
      jsonrpc: "2.0",
      id: 100 + index,
      method: "tools/call",
      params: { name, arguments: given },
    }),
  );
  return { path: writeLines(lines), lines: lines.map((line) => Buffer.from(line)) };
}

/**
 * @param {string} server
 * @returns {Tool[] | undefined}
 */
function toolsOf(server) {
  const path = join(DATA, `tools/${server}.json`);
  if (server !== "filesystem" && !existsSync(path)) return undefined;
  const answer =
    server === "filesystem"
      ? execFileSync(process.execPath, [SERVER, folder], { input: `${LIST}\n`, stdio: "pipe" })
      : readFileSync(path);
  return JSON.parse(answer.toString()).result.tools;
}

class Gate {
  /** @param {Tool[]} tools */
  constructor(tools) {
    const answer = JSON.stringify({ jsonrpc: "2.0", id: 0, result: { tools } });
    const opening = writeLines([LIST, answer]);
    this.child = spawn(PROGRAM, [opening], { stdio: ["pipe", "pipe", "inherit"] });
    this.answers = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
  }

  /**
   * @param {Batch} batch
   * @param {number} rounds
   * @returns {Promise<number>} Nanoseconds for each call.
   */
  async time({ path, lines }, rounds) {
    this.child.stdin.write(`${rounds} ${path}\n`);
    const { value, done } = await this.answers.next();
    assert.ok(!done, `${PROGRAM} has ended`);
    const [ns, allowed, refusal] = value.split(" ");
    assert.equal(refusal, "-");
    assert.equal(Number(allowed), rounds * lines.length);
    return Number(ns) / rounds / lines.length;
  }

  stop() {
    this.child.stdin.end();
  }
}

/** The kernel brings this figure up to date when the thread sleeps. */
async function threadCpuNs() {
  await setTimeout(2);
  return parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"));
}

class Baseline {
  /** @param {Tool[]} tools */
  constructor(tools) {
    const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false });
    this.validators = new Map(tools.map((tool) => [tool.name, ajv.compile(tool.inputSchema)]));
  }

  /** @param {Buffer} line */
  allows(line) {
    const { method, params } = JSON.parse(line.toString());
    return method === "tools/call" && this.validators.get(params.name)?.(params.arguments);
  }

  /**
   * @param {Batch} batch
   * @param {number} rounds
   * @returns {Promise<number>} Nanoseconds for each call.
   */
  async time({ lines }, rounds) {
    let allowed = 0;
    const before = await threadCpuNs();
    const start = await threadCpuNs();
    for (let round = 0; round < rounds; round++)
      for (const line of lines) if (this.allows(line)) allowed++;
    const ns = (await threadCpuNs()) - start - (start - before);
    assert.equal(allowed, rounds * lines.length);
    return ns / allowed;
  }
}

/** @param {number[]} samples */
function median(samples) {
  return Float64Array.from(samples).sort()[samples.length >> 1];
}

/**
 * @param {Tool[]} tools
 * @param {Batch} batch
 * @param {number} rounds
 * @returns {Promise<number[]>} The gate's and Node's median nanoseconds for each call.
 */
async function race(tools, batch, rounds) {
  const [gate, baseline] = [new Gate(tools), new Baseline(tools)];
  const [ours, theirs] = [/** @type {number[]} */ ([]), /** @type {number[]} */ ([])];
  for (let turn = 0; turn < WARM_UP_TURNS + TURNS; turn++) {
    ours.push(await gate.time(batch, rounds));
    theirs.push(await baseline.time(batch, rounds));
  }
  gate.stop();
  return [ours, theirs].map((samples) => median(samples.slice(WARM_UP_TURNS)));
}

/**
 * @param {string} label
 * @param {string[]} cells
 */
function printRow(label, ...cells) {
  console.log(`  ${label.padEnd(32)}${cells.map((cell) => cell.padStart(13)).join("")}`);
}

/** @param {boolean} met */
const outcome = (met) => (met ? "met" : "MISSED");

async function raceSmallCalls() {
  console.log("\nBytes to verdict, small calls, in ns of CPU each");
  printRow("", "gate", "Node", "Node / gate", "target");
  for (const [server, list] of Object.entries(calls.SMALL_CALLS)) {
    const tools = toolsOf(server)?.filter(({ name }) => list.some(([tool]) => tool === name));
    if (!tools) {
      console.log(`  ${server}: SKIP, its tools are not in ${DATA} (set CALLGATE_DATA)`);
      continue;
    }
    const batch = batchOf(list);
    const [ours, theirs] = await race(tools, batch, Math.ceil(SMALL_CALLS_PER_TURN / list.length));
    const bytes = Buffer.concat(batch.lines).length / list.length;
    printRow(
      `${server}, ${bytes.toFixed(0)} bytes`,
      ...[ours.toFixed(0), theirs.toFixed(0), (theirs / ours).toFixed(2)],
      ...[`≥ ${SMALL_TARGET}`, outcome(theirs / ours >= SMALL_TARGET)],
    );
  }
}

/**
 * @param {Tool[]} tools
 * @param {string} shape
 * @param {Batch[]} batches Of 1, 4 and 16 MiB.
 */
async function raceLargeCalls(tools, shape, batches) {
  let first = 0;
  for (const [index, batch] of batches.entries()) {
    const size = 4 ** index;
    const figures = await race(tools, batch, Math.ceil(8 / size));
    const [ours, theirs] = figures.map((ns) => ns / batch.lines[0].length);
    first ||= ours;
    const target =
      size === 1
        ? [`≥ ${LARGE_TARGET}`, outcome(theirs / ours >= LARGE_TARGET)]
        : [`gate ≤ ${(first * LINEAR_WITHIN).toFixed(2)}`, outcome(ours <= first * LINEAR_WITHIN)];
    const cells = [ours, theirs, theirs / ours].map((figure) => figure.toFixed(2));
    printRow(`${shape}, ${size} MiB`, ...cells, ...target);
  }
}

await raceSmallCalls();

const tools = toolsOf("filesystem") ?? [];
const large = Object.entries({ "one text": calls.longText, "many values": calls.manyValues }).map(
  ([shape, make]) => ({ shape, batches: [1, 4, 16].map((size) => batchOf([make(size * MIB)])) }),
);
console.log("\nBytes to verdict, large calls to the filesystem server, in ns of CPU a byte");
printRow("", "gate", "Node", "Node / gate", "target");
for (const { shape, batches } of large) await raceLargeCalls(tools, shape, batches);

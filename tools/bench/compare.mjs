// Times the same calls on several set-ups. All of them stay alive and take short turns, so that a
// noisy machine disturbs them alike.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const WARM_UP_MS = 4000;
const MEASURE_MS = 16000;
const CALLS_PER_TURN = 50;
const CALLS_PER_IDLE_TURN = 5;

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** @typedef {{isError?: boolean, content: {text: string}[]}} Result */
/** @typedef {{name: string, arguments: object}} Call */
/** @typedef {{call: Call, expected: string, idleMs?: number}} Workload */
/** @typedef {{name: string, prefix: string[], refuser?: string, log?: string, masks?: boolean, target?: number}} Setup */
/** @typedef {{result: Result, microseconds: number}} Timed */
/** @typedef {{setup: Setup, request: (method: string, params: object) => Promise<Timed>}} Session */

/**
 * @param {string} logPrefix
 * @param {string[]} options For each gate.
 * @returns {Setup[]} All but the proxy, which depends on the transport.
 */
export function bareAndGated(logPrefix, options = []) {
  /** @param {string} mode */
  const gate = (mode) => {
    const log = `${logPrefix}-${mode}.jsonl`;
    const callgate = join(ROOT, "build/callgate");
    return { log, prefix: [callgate, "run", "--mode", mode, "--log", log, ...options, "--"] };
  };
  return [
    { name: "bare", prefix: [] },
    { name: "gated", ...gate("enforce"), refuser: "callgate" },
    { name: "gated, audit mode", ...gate("audit") },
  ];
}

/**
 * Shows that the figures are those of a gate that saw every call.
 * @param {Setup} setup
 * @param {number} toolCalls
 */
export function verifyRecords({ name, log }, toolCalls) {
  if (!log) return;
  const records = readFileSync(log, "utf8").split('"method":"tools/call"').length - 1;
  assert.equal(records, toolCalls, `records of ${name}`);
}

/**
 * @param {Session[]} sessions
 * @param {Workload} workload
 * @param {number} durationMs
 * @returns {Promise<number[][]>} Each session's round trips, in microseconds.
 */
async function measure(sessions, { call, expected, idleMs }, durationMs) {
  /** @type {number[][]} */
  const samples = sessions.map(() => []);
  const end = performance.now() + durationMs;
  for (let round = 0; performance.now() < end; round++) {
    for (let turn = 0; turn < sessions.length; turn++) {
      const index = (round + turn) % sessions.length;
      for (let i = 0; i < (idleMs ? CALLS_PER_IDLE_TURN : CALLS_PER_TURN); i++) {
        if (idleMs) await setTimeout(idleMs);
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
  console.log(`  ${label.padEnd(22)}${cells.map((cell) => cell.padStart(13)).join("")}`);
}

/**
 * @param {string} title
 * @param {Setup[]} setups The bare one comes first, and the proxy last.
 * @param {number[][]} samples
 * @param {boolean} withTargets
 */
function printTable(title, setups, samples, withTargets) {
  const figures = samples.map(summarise);
  const added = figures.map(([median]) => median - figures[0][0]);
  const byProxy = added[added.length - 1];

  console.log(`\n${title}, ${samples[0].length} calls each, in µs`);
  printRow("", ["median", "p99", "median adds", "of proxy's", ...(withTargets ? ["target"] : [])]);
  setups.forEach(({ name, target }, index) => {
    const cells = figures[index].map((figure) => figure.toFixed(0));
    const share = added[index] / byProxy;
    if (index > 0) cells.push(added[index].toFixed(0), byProxy > 0 ? share.toFixed(2) : "-");
    if (withTargets && target) {
      cells.push(`${target} ${byProxy > 0 && share <= target ? "met" : "MISSED"}`);
    }
    printRow(name, cells);
  });
}

/**
 * @param {string} title
 * @param {Session[]} sessions
 * @param {Workload} workload
 */
export async function compare(title, sessions, workload) {
  const setups = sessions.map(({ setup }) => setup);
  const withTargets = !workload.idleMs && setups.some(({ target }) => target);
  if (!workload.idleMs) await measure(sessions, workload, WARM_UP_MS);
  printTable(title, setups, await measure(sessions, workload, MEASURE_MS), withTargets);
}

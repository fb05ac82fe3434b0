// How long one huge or hostile message keeps another server waiting: the worst round trip of a
// server that is called every millisecond, while its neighbour under the same agent takes that
// message. The baseline sends the message to a neighbour that is not gated, so it shows what the
// machine itself adds. The target is for the most CPU time that the engine's first thread used
// within one round trip, which other load disturbs less.
// Arguments, if any, pick the cases whose label has one of them.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import { join } from "node:path";
import process from "node:process";
import { setTimeout } from "node:timers/promises";

import { ROOT } from "./compare.mjs";
import { readLines } from "./lines.mjs";
import { longText, manyValues, MIB } from "./verdict-calls.mjs";

const ROUNDS = 5;
const AFTERMATH_MS = 200;
const TIME_LIMIT_MS = 600000;
const TARGET_MS = 5;
const KEPT_BYTES = 4096;
const RULES = {
  "*": "allow",
  walked: { arguments: { "/**/*url/**": { url: "not_metadata" } } },
  stripped: { unknown_arguments: "strip" },
};
const POLICY = { version: 1, servers: [{ name: "sink", tools: RULES }] };

/**
 * @typedef {object} Case
 * @property {string} label
 * @property {(round: number) => object[]} tools What the neighbour lists.
 * @property {() => string} [value] Of the call's argument, as JSON. Without it, the list is timed.
 * @property {string} [refusal]
 * @property {string} [tool] One that POLICY has rules for.
 */

/** @typedef {{tripMs: number, engineMs: number}} Worst */

/** @param {object} schema */
const takes = (schema, $defs = {}) =>
  ["take", "walked", "stripped"].map((name) => ({
    name,
    inputSchema: { type: "object", properties: { a: schema }, $defs },
  }));

/**
 * @param {number} count
 * @param {(index: number) => object} make
 */
const numbered = (count, make) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, make(index)]));

/** Each level tries the next one twice. */
const DOUBLING = numbered(40, (level) => {
  const next = level < 39 ? { $ref: `#/$defs/k${level + 1}` } : { type: "null" };
  return { anyOf: [next, next] };
});

/**
 * @param {number} count
 * @returns {Case["tools"]} Of 1.5 KiB each, and new in every round.
 */
const toolsOf = (count) => (round) =>
  Array.from({ length: count }, (_, index) => ({
    name: `tool_${index}`,
    description: `Edition ${round}. ${"Returns the title and the owner of a page. ".repeat(16)}`,
    inputSchema: {
      type: "object",
      properties: numbered(12, (at) => ({ type: "string", description: `Field ${at} of it.` })),
    },
  }));

/**
 * @param {string} item
 * @param {number} bytes
 */
const arrayOf = (item, bytes) => `[${`${item},`.repeat(bytes / (item.length + 1) - 100)}${item}]`;

const STRING = { type: "string" };
const EDIT = { properties: { oldText: STRING, newText: STRING }, required: ["oldText"] };

/** @type {Case[]} */
const CASES = [
  {
    label: "16 MiB, one text",
    tools: () => takes({ properties: { path: STRING, content: STRING } }),
    value: () => JSON.stringify(longText(16 * MIB)[1]),
  },
  {
    label: "16 MiB, short strings",
    tools: () => takes({ properties: { path: STRING, edits: { items: EDIT } } }),
    value: () => JSON.stringify(manyValues(16 * MIB)[1]),
  },
  {
    label: "16 MiB, numbers",
    tools: () => takes({ items: { type: "integer" } }),
    value: () => arrayOf("1234", 16 * MIB),
  },
  {
    label: "16 MiB, one object's keys",
    tools: () => takes({}),
    value: () => JSON.stringify(numbered(1.2 * MIB, () => [])),
  },
  {
    label: "16 MiB, nested 120 deep",
    tools: () => takes({}),
    value: () => arrayOf(`${'{"key":'.repeat(120)}0${"}".repeat(120)}`, 15.9 * MIB),
  },
  {
    label: "16 MiB, refused at its end",
    tools: () => takes({ items: { type: "integer" } }),
    value: () => arrayOf("1234", 16 * MIB).replace("]", ",true]"),
    refusal: "schema.type",
  },
  {
    label: "16 MiB, under a /** rule",
    tools: () => takes({}),
    value: () => JSON.stringify(manyValues(16 * MIB)[1]),
    tool: "walked",
  },
  {
    label: "16 MiB, stripped at its end",
    tools: () => takes({}),
    value: () => `${JSON.stringify(manyValues(16 * MIB)[1])},"invented":1`,
    tool: "stripped",
  },
  {
    label: "a schema of 2^40 branches",
    tools: () => takes({ $ref: "#/$defs/k0" }, DOUBLING),
    value: () => "1",
    refusal: "schema.budget",
  },
  {
    label: "the pattern ^(a+)+$",
    tools: () => takes({ pattern: "^(a+)+$" }),
    value: () => `"${"a".repeat(60)}!"`,
    refusal: "schema.budget",
  },
  {
    label: "first call, 1 MiB schema",
    tools: (round) => takes({ properties: numbered(25000, () => ({ minLength: round })) }).slice(0, 1),
    value: () => "{}",
  },
  { label: "a list of 100 tools", tools: toolsOf(100) },
  { label: "a list of 10,000 tools", tools: toolsOf(10000) },
];

const folder = mkdtempSync(join(os.tmpdir(), "callgate-bench-"));
/** @type {import("node:child_process").ChildProcess[]} */
const children = [];
process.on("exit", () => {
  children.forEach((child) => child.kill());
  rmSync(folder, { recursive: true });
});
process.on("SIGINT", () => process.exit(1));
void setTimeout(TIME_LIMIT_MS, undefined, { ref: false }).then(() => assert.fail("out of time"));

class Server {
  #lastId = 0;
  #head = "";
  /** @type {(head: string) => void} */
  #onAnswer = () => {};

  /** @param {string} name */
  constructor(name) {
    this.listPath = join(folder, name);
    const command = [join(ROOT, "tools/bench/sink.mjs"), this.listPath];
    this.child = spawn(process.execPath, command, { stdio: ["pipe", "pipe", "inherit"] });
    children.push(this.child);
    this.child.stdout.on("data", (/** @type {Buffer} */ chunk) => {
      this.#head ||= chunk.toString("latin1", 0, KEPT_BYTES);
      if (chunk.at(-1) !== "\n".charCodeAt(0)) return;
      this.#onAnswer(this.#head);
      this.#head = "";
    });
  }

  /**
   * @param {string} method
   * @param {Buffer} params
   * @returns {Promise<string>} The start of the answer.
   */
  request(method, params = Buffer.from("{}")) {
    const { stdin } = this.child;
    stdin.cork();
    stdin.write(`{"jsonrpc":"2.0","id":${++this.#lastId},"method":"${method}","params":`);
    stdin.write(params);
    stdin.write("}\n");
    stdin.uncork();
    return new Promise((resolve) => (this.#onAnswer = resolve));
  }

  /** @param {object[]} tools */
  offer(tools) {
    writeFileSync(this.listPath, JSON.stringify({ tools }));
  }
}

/** @param {string} value */
const callWith = (value, tool = "take") => Buffer.from(`{"name":"${tool}","arguments":{"a":${value}}}`);

/** @param {Server[]} servers */
async function startAgent(servers) {
  const scope = servers.flatMap(({ child }) => ["--pid", `${child.pid}`]);
  const [policy, log] = [join(folder, "policy"), join(folder, "records")];
  writeFileSync(policy, JSON.stringify(POLICY));
  const options = ["--mode", "enforce", "--policy", policy, "--log", log, ...scope];
  const agent = spawn(join(ROOT, "build/callgate"), ["agent", ...options], {
    stdio: ["ignore", "inherit", "pipe"],
  });
  children.push(agent);
  await new Promise((resolve, reject) => {
    agent.on("exit", () => reject(new Error("the agent has ended")));
    readLines(agent.stderr, (line) =>
      line === "callgate: ready" ? resolve(undefined) : console.error(line),
    );
  });
  return agent;
}

/**
 * @param {number | undefined} pid The agent's.
 * @returns {() => number} The CPU time of its engine's first thread, in milliseconds.
 */
function engineClock(pid) {
  const read = (/** @type {string} */ path) => readFileSync(`/proc/${path}`, "utf8").trim();
  const pids = read(`${pid}/task/${pid}/children`).split(" ");
  const engine = pids.find((child) => read(`${child}/comm`) === "callgate-engine");
  return () => parseInt(read(`${engine}/task/${engine}/schedstat`)) / 1e6;
}

/**
 * @param {Server} bystander
 * @param {() => Promise<unknown>} disturb
 * @returns {Promise<Worst>}
 */
async function worstRoundTrip(bystander, disturb) {
  const small = callWith("1");
  const worst = { tripMs: 0, engineMs: 0 };
  let done = false;
  const disturbance = setTimeout(5)
    .then(disturb)
    .then(() => setTimeout(AFTERMATH_MS))
    .finally(() => (done = true));
  while (!done) {
    const [engineStart, start] = [engineMs(), performance.now()];
    assert.match(await bystander.request("tools/call", small), /"content":\[\]/);
    worst.tripMs = Math.max(worst.tripMs, performance.now() - start);
    worst.engineMs = Math.max(worst.engineMs, engineMs() - engineStart);
    await setTimeout(1);
  }
  await disturbance;
  return worst;
}

/**
 * @param {Server} bystander
 * @param {Server[]} neighbours The gated one comes first.
 * @param {Case} given
 * @returns {Promise<Worst[]>} For each neighbour, the medians of the rounds.
 */
async function measure(bystander, neighbours, { tools, value, refusal, tool }) {
  const params = value && callWith(value(), tool);
  const samples = neighbours.map(() => /** @type {Worst[]} */ ([]));
  for (let round = 0; round < ROUNDS; round++) {
    // The worst of a longer time is worse, so the baseline is watched for as long.
    let gatedMs = 0;
    for (const [index, neighbour] of neighbours.entries()) {
      neighbour.offer(tools(round));
      if (params) await neighbour.request("tools/list");
      await setTimeout(AFTERMATH_MS);
      const expected = !params ? '"tools":[' : (index === 0 && refusal) || '"content":[]';
      const disturb = async () => {
        const [start, watched] = [performance.now(), setTimeout(gatedMs)];
        const answer = await neighbour.request(params ? "tools/call" : "tools/list", params);
        assert.ok(answer.includes(expected), answer);
        gatedMs = performance.now() - start;
        await watched;
      };
      samples[index].push(await worstRoundTrip(bystander, disturb));
    }
  }
  return samples.map((rounds) => {
    const median = (/** @type {keyof Worst} */ key) =>
      Float64Array.from(rounds, (worst) => worst[key]).sort()[ROUNDS >> 1];
    return { tripMs: median("tripMs"), engineMs: median("engineMs") };
  });
}

/**
 * @param {string} label
 * @param {string[]} cells
 */
function printRow(label, ...cells) {
  console.log(`  ${label.padEnd(28)}${cells.map((cell) => cell.padStart(13)).join("")}`);
}

const [bystander, gated, ungated] = ["bystander", "gated", "ungated"].map((name) => new Server(name));
for (const server of [bystander, gated]) await server.request("ping");
const agent = await startAgent([bystander, gated]);
const engineMs = engineClock(agent.pid);
bystander.offer(takes({ type: "integer" }));
await bystander.request("tools/list");
assert.match(await bystander.request("tools/call", callWith("true")), /callgate/);

console.log(`\nAnother server's worst round trip, in ms: the median of ${ROUNDS} rounds`);
printRow("Its neighbour gets", "not gated", "gated", "engine's CPU", "target");
const wanted = process.argv.slice(2);
for (const given of CASES) {
  if (wanted.length && !wanted.some((part) => given.label.includes(part))) continue;
  const [ours, baseline] = await measure(bystander, [gated, ungated], given);
  const figures = [baseline.tripMs, ours.tripMs, ours.engineMs];
  const outcome = `${TARGET_MS} ${ours.engineMs <= TARGET_MS ? "met" : "MISSED"}`;
  printRow(given.label, ...figures.map((ms) => ms.toFixed(1)), outcome);
}
agent.kill();
await once(agent, "exit");
for (const { child } of [bystander, gated, ungated]) child.stdin.end();

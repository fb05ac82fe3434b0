/**
 * Times the audit of a simulated fleet, from files and from mock agents, and then its page.
 *
 *     node tools/bench/audit.mjs [--nodes 1000] [--servers 50] [--workloads 600] [--runs 3] [--keep DIR]
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { launchChromium } from "./browser.mjs";
import { inventoryOf, startAgent } from "./fleet.mjs";

const CALLGATE = fileURLToPath(new URL("../../build/callgate", import.meta.url));
const TOKEN = "a-token-for-mock-agents";
const MS_PER_TICK = 10;

const { values } = parseArgs({
  options: {
    nodes: { type: "string", default: "1000" },
    servers: { type: "string", default: "50" },
    workloads: { type: "string", default: "600" },
    runs: { type: "string", default: "3" },
    keep: { type: "string" },
  },
});
const shape = {
  nodes: Number(values.nodes),
  servers: Number(values.servers),
  workloads: Number(values.workloads),
};
const folder = values.keep ?? fs.mkdtempSync(join(tmpdir(), "callgate-fleet-"));
const megabytes = (/** @type {number} */ bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/** Of the children that have ended. */
async function childrenCpuMs() {
  const fields = fs.readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ");
  return (Number(fields[13]) + Number(fields[14])) * MS_PER_TICK;
}

/**
 * Prints the medians of elapsed and CPU time.
 * @param {string} label
 * @param {(run: number) => Promise<unknown>} action
 * @param {() => Promise<number>} cpuMs
 */
async function measure(label, action, cpuMs = childrenCpuMs) {
  const [elapsed, cpu] = /** @type {number[][]} */ ([[], []]);
  for (let run = 0; run < Number(values.runs); run++) {
    const cpuBefore = await cpuMs();
    const start = performance.now();
    await action(run);
    elapsed.push(performance.now() - start);
    cpu.push((await cpuMs()) - cpuBefore);
  }
  const median = (/** @type {number[]} */ times) =>
    times.sort((a, b) => a - b)[times.length >> 1].toFixed(0);
  console.log(`${label.padEnd(20)}${median(elapsed).padStart(7)} ms, ${median(cpu)} ms of CPU`);
}

/**
 * @param {string} format
 * @param {string[]} sources
 */
async function audit(format, ...sources) {
  const output = fs.openSync(join(folder, `report.${format}`), "w");
  const command = [
    "audit",
    "--format",
    format,
    "--fail-under",
    "0",
    "--allow-ungraded",
    ...sources,
  ];
  const [status] = await once(spawn(CALLGATE, command, { stdio: ["ignore", output] }), "exit");
  fs.closeSync(output);
  if (status !== 0) throw new Error(`callgate ${command.join(" ")} exited ${status}`);
}

async function measureAudit() {
  const inventories = join(folder, "inventories");
  const agents = [];
  let bytes = 0;
  fs.mkdirSync(inventories, { recursive: true });
  for (let node = 0; node < shape.nodes; node++) {
    const inventory = Buffer.from(inventoryOf(shape, node));
    bytes += inventory.length;
    fs.writeFileSync(join(inventories, `node-${node}.json`), inventory);
    agents.push(await startAgent(inventory, TOKEN));
  }
  const [list, token] = [join(folder, "agents"), join(folder, "token")];
  fs.writeFileSync(list, agents.map(({ url }) => url).join("\n"));
  fs.writeFileSync(token, TOKEN);

  console.log(`${JSON.stringify(shape)}: ${megabytes(bytes)} of inventories`);
  try {
    await measure("agents, html", () => audit("html", "--agents", list, "--token-file", token));
  } finally {
    for (const agent of agents) agent.close();
  }
  await measure("files, html", () => audit("html", "--inventory", inventories));
}

async function measurePage() {
  const path = join(folder, "report.html");
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(0);
    const session = await browser.newBrowserCDPSession();
    const browserCpuMs = async () => {
      const { processInfo } = await session.send("SystemInfo.getProcessInfo");
      return 1000 * processInfo.reduce((sum, { cpuTime }) => sum + cpuTime, 0);
    };
    const painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";
    const act = (/** @type {string} */ script) => page.evaluate(`${script}; ${painted}`);
    const click = (/** @type {string} */ selector) =>
      act(`document.querySelector("${selector}").click()`);
    const type = (/** @type {string} */ text) =>
      act(`{ const box = document.getElementById("search"); box.value = "${text}";
             box.dispatchEvent(new Event("input")); }`);

    console.log(`page: ${megabytes(fs.statSync(path).size)}`);
    /** @type {[string, (run: number) => Promise<unknown>][]} */
    const steps = [
      ["load", () => page.goto(pathToFileURL(path).href).then(() => act(""))],
      ["sort by name", () => click("th:nth-child(2) button")],
      ["sort by a number", () => click("th:last-child button")],
      ["open a server", () => click("td .link").then(() => click("#close"))],
      ["filter by text", (run) => type(`node-${run + 1} delete`)],
    ];
    for (const [label, action] of steps) await measure(label, action, browserCpuMs);
  } finally {
    await browser.close();
  }
}

try {
  await measureAudit();
  await measurePage();
} finally {
  if (!values.keep) fs.rmSync(folder, { recursive: true });
}

/**
 * Times the audit of a simulated fleet, from files and from mock agents, and then its page.
 *
 *     node tools/bench/audit.mjs [--nodes 1000] [--servers 50] [--workloads 600] [--keep DIR]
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
const RUNS = 3;

const { values } = parseArgs({
  options: {
    nodes: { type: "string", default: "1000" },
    servers: { type: "string", default: "50" },
    workloads: { type: "string", default: "600" },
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

/**
 * Prints the median time.
 * @param {string} label
 * @param {(run: number) => Promise<unknown>} action
 */
async function measure(label, action) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now();
    await action(run);
    times.push(performance.now() - start);
  }
  const median = times.sort((a, b) => a - b)[RUNS >> 1];
  console.log(`${label.padEnd(28)}${median.toFixed(0).padStart(7)} ms`);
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
  for (const format of ["text", "html"])
    await measure(`files, ${format}`, () => audit(format, "--inventory", inventories));
}

async function measurePage() {
  const path = join(folder, "report.html");
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    const painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";
    const act = (/** @type {string} */ script) => page.evaluate(`${script}; ${painted}`);
    const click = (/** @type {string} */ selector) =>
      act(`document.querySelector("${selector}").click()`);
    const type = (/** @type {string} */ text) =>
      act(`{ const box = document.getElementById("search"); box.value = "${text}";
             box.dispatchEvent(new Event("input")); }`);

    console.log(`page: ${megabytes(fs.statSync(path).size)}`);
    await measure("load", () => page.goto(pathToFileURL(path).href).then(() => act("")));
    await measure("sort by name", () => click("th:nth-child(2) button"));
    await measure("sort by a number", () => click("th:last-child button"));
    await measure("open a server", () => click("td .link").then(() => click("#close")));
    await measure("filter by text", (run) => type(`node-${run + 1} delete`));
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

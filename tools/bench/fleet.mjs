/** A made-up fleet: the inventories that its agents would serve, the same on every run. */
import { createHash } from "node:crypto";
import { createServer } from "node:http";

/** @typedef {{name: string, description?: string, [member: string]: unknown}} Tool */

const NAMESPACES = ["billing", "data", "docs", "growth", "infra", "ml", "search", "support"];
const NOUNS = ["ticket", "invoice", "page", "chart", "branch", "dataset", "alert", "customer"];
const VERBS = ["get", "list", "search", "create", "update", "delete", "export", "run"];
const PARAMETERS = ["id", "query", "path", "url", "limit", "title", "command", "tags"];
const RULES = ["schema.type", "schema.unknown_argument", "path.outside", "url.private"];
const TOOL_SETS = 120;
const PROSE =
  " The result has the identifier, the title, the owner and the time of the last change. Fields" +
  " that the caller may not read are left out, and nothing is cached between calls.";

/**
 * A number from 0 to 1 that depends on the seeds alone.
 * @param {...number} seeds
 */
function chance(...seeds) {
  let state = 0x9e3779b9;
  for (const seed of seeds) {
    state = Math.imul(state ^ seed, 0x85ebca6b);
    state = Math.imul(state ^ (state >>> 13), 0xc2b2ae35);
    state ^= state >>> 16;
  }
  return (state >>> 0) / 2 ** 32;
}

/**
 * @param {number} set
 * @param {number} index
 * @returns {Tool}
 */
function makeTool(set, index) {
  const care = 0.35 + 0.75 * chance(set);
  const careful = (/** @type {number} */ what) => chance(set, index, what) < care;
  const verb = VERBS[index % VERBS.length];
  const noun = NOUNS[(set + Math.floor(index / VERBS.length)) % NOUNS.length];
  const names = PARAMETERS.filter((_, at) => at === 0 || chance(set, index, 10 + at) < 0.35);
  const properties = names.map((name, at) => [
    name,
    {
      type: "string",
      ...(careful(20 + at) && {
        description: `The ${name} of the ${noun}, as the service has it.`,
      }),
      ...(careful(30 + at) && { pattern: "^[a-z0-9/_-]{1,200}$", maxLength: 200 }),
    },
  ]);
  const schema = { type: "object", properties: Object.fromEntries(properties), required: ["id"] };
  const reads = index % VERBS.length < 3;
  return {
    name: `${verb}_${noun}`,
    ...(careful(1) && { description: `Use this to ${verb} a ${noun} in service ${set}.${PROSE}` }),
    inputSchema: { ...schema, ...(careful(2) && { additionalProperties: false }) },
    ...(careful(3) && { outputSchema: { type: "object", properties: { id: { type: "string" } } } }),
    ...(careful(4) && { annotations: { readOnlyHint: reads, destructiveHint: verb === "delete" } }),
  };
}

/** @param {Tool[]} tools */
function edition(tools) {
  const json = JSON.stringify(tools);
  return { json, hash: `sha256:${createHash("sha256").update(json).digest("hex")}` };
}

/** Each set of tools, and a later edition of it with one changed and one added. */
const toolSets = Array.from({ length: TOOL_SETS }, (_, set) => {
  const count = 4 + Math.floor(40 * chance(set, 1));
  const tools = Array.from({ length: count + 1 }, (_, index) => makeTool(set, index));
  const changed = { ...tools[0], description: "Now also writes an entry to the journal." };
  return {
    usual: edition(tools.slice(0, count)),
    later: edition([changed, ...tools.slice(1)]),
    changed: changed.name,
  };
});

/**
 * @param {number} workload
 * @param {number} node
 */
function makeServer(workload, node) {
  const often = (/** @type {number} */ what) => chance(workload, what);
  const here = (/** @type {number} */ what) => chance(workload, node, what);
  const name = `${NOUNS[workload % NOUNS.length]}-mcp-${workload}`;
  const set = toolSets[workload % TOOL_SETS];
  const rolled = often(1) < 0.06 && here(1) < 0.3;
  const listed = often(2) > 0.02 || here(2) < 0.5;
  const named = often(3) > 0.1;
  const enforces = named && often(4) < 0.7;
  const refusals = often(5) < 0.3 ? Math.floor(4 * here(3)) : 0;
  const http = often(6) < 0.5;
  const tools = listed ? (rolled ? set.later : set.usual) : undefined;
  const server = {
    server: named ? name : "unmatched",
    named,
    mode: enforces ? "enforce" : "audit",
    pid: 1000 + Math.floor(4e6 * here(4)),
    workload: `/srv/${name}/index.js`,
    transport: http ? "http" : "stdio",
    address: http ? "0.0.0.0:8080" : undefined,
    container: "server",
    image: `registry.example/${name}:1.${rolled ? 5 : 4}.0`,
    pod: `${name}-${Math.floor(36 ** 8 * here(5)).toString(36)}`,
    namespace: NAMESPACES[Math.floor(NAMESPACES.length * often(7))],
    owner: `Deployment/${name}`,
    protocol_version: often(8) < 0.1 ? "2024-11-05" : "2025-11-25",
    definitions: tools?.hash,
    drift: rolled ? [{ tool: set.changed, kind: "changed" }] : [],
    allowed: Math.floor(5000 * here(6)),
    refused: enforces ? refusals : 0,
    would_refuse: enforces ? 0 : refusals,
    rules: refusals ? { [RULES[Math.floor(RULES.length * here(7))]]: refusals } : {},
    not_covered: http && often(9) < 0.06 ? { "uncovered.tls": 1 } : {},
  };
  return { server, tools };
}

/**
 * @typedef {object} Shape
 * @property {number} nodes
 * @property {number} servers on each node
 * @property {number} workloads among which they are shared out
 */

/**
 * @param {Shape} shape
 * @param {number} node
 */
export function inventoryOf({ servers, workloads }, node) {
  const made = Array.from({ length: servers }, (_, slot) =>
    makeServer((node * servers + slot) % workloads, node),
  );
  const editions = new Set(made.flatMap(({ tools }) => tools ?? []));
  const definitions = [...editions].map(({ hash, json }) => `"${hash}":${json}`);
  const rest = JSON.stringify({
    format: 1,
    kind: "callgate-inventory",
    node: `node-${node}`,
    time: "2026-01-02T03:04:05Z",
    version: "0.1.0",
    policy_hash: `sha256:${"5e".repeat(32)}`,
    losses: chance(node) < 0.01 ? { "read.lost": 12 } : {},
    servers_omitted: 0,
    servers: made.map(({ server }) => server),
  });
  return `${rest.slice(0, -1)},"definitions":{${definitions.join(",")}}}\n`;
}

/**
 * Starts a mock agent on a loopback port.
 * @param {Buffer} inventory
 * @param {string} token
 * @returns {Promise<{url: string, close: () => void}>}
 */
export async function startAgent(inventory, token) {
  const server = createServer((request, response) => {
    const allowed = request.headers.authorization === `Bearer ${token}`;
    response.writeHead(allowed ? 200 : 401).end(allowed ? inventory : undefined);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(undefined)));
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${port}`, close: () => server.close() };
}

/** The report, and what the views ask of it. */
import { byId, tag } from "./dom.js";

/** @typedef {import("./report.js").Server} Server */
/** @typedef {import("./report.js").Definitions} Definitions */
/** @typedef {import("./report.js").Finding} Finding */

/** @type {import("./report.js").Report} */
export const report = JSON.parse(byId("report").textContent ?? "");

export const SEVERITY_RANKS = { error: 0, warning: 1, note: 2 };
export const findingKinds = new Map(report.finding_kinds.map((kind) => [kind.id, kind]));

/** @type {{title: string, note?: string, level: string, has: (server: Server) => boolean}[]} */
export const CONDITIONS = [
  { title: "No policy", note: "no policy", level: "warning", has: (s) => Boolean(s.unnamed) },
  { title: "Drift", note: "drift", level: "error", has: (s) => Boolean(s.drift) },
  { title: "Replicas differ", note: "differs", level: "note", has: (s) => s.differs.length > 0 },
  {
    title: "Not covered",
    note: "not covered",
    level: "warning",
    has: (s) => Boolean(s.not_covered),
  },
  { title: "Ungraded", note: "ungraded", level: "note", has: (s) => s.ungraded > 0 },
  { title: "Refusals", level: "note", has: (s) => Boolean(s.refused || s.would_refuse) },
];

/** @param {Server} server */
export const noteTags = (server) =>
  CONDITIONS.flatMap(({ note, level, has }) => (note && has(server) ? [tag(note, level)] : []));

/** @param {{definitions?: number}} holder */
export const definitionsOf = ({ definitions }) =>
  definitions === undefined ? undefined : report.definitions[definitions];

/** @param {Definitions | undefined} set */
export const findingCount = (set) => set && set.findings.length + set.findings_omitted;

/** @param {import("./report.js").Replica} replica */
export const nodeOf = ({ source }) => report.sources[source].node ?? report.sources[source].name;

/**
 * Remembers what `compute` gives for each object.
 * @template {object} Key
 * @template Value
 * @param {(key: Key) => Value} compute
 * @returns {(key: Key) => Value}
 */
export function remembered(compute) {
  const values = new Map();
  return (key) => {
    if (!values.has(key)) values.set(key, compute(key));
    return values.get(key);
  };
}

/** By tool; those about the server are under "". */
export const findingsByTool = remembered((/** @type {Definitions} */ set) => {
  /** @type {Map<string, Finding[]>} */
  const byTool = new Map();
  for (const finding of set.findings) {
    const findings = byTool.get(finding.tool ?? "") ?? [];
    findings.push(finding);
    byTool.set(finding.tool ?? "", findings);
  }
  return byTool;
});

/** For each of `report.definitions`, the servers that publish it. */
export const publishers = report.definitions.map(() => /** @type {Set<Server>} */ (new Set()));
for (const server of report.servers)
  for (const { definitions, superseded } of server.variants)
    if (definitions !== undefined && !superseded) publishers[definitions].add(server);

/** All that the report says of one server. */
import {
  button,
  changeList,
  countList,
  counted,
  el,
  flow,
  gradeBadge,
  quietZero,
  searchable,
  tag,
  termsOf,
} from "./dom.js";
import {
  SEVERITY_RANKS,
  definitionsOf,
  findingCount,
  findingKinds,
  findingsByTool,
  nodeOf,
  noteTags,
  report,
} from "./model.js";
import { Table } from "./table.js";

/** @typedef {import("./dom.js").Child} Content */
/** @typedef {import("./report.js").Tool} Tool */
/** @typedef {import("./report.js").Variant} Variant */

const TOOLS_AT_ONCE = 100;
const TOOLS_UNFOLDED = 3;

/** @param {[string, Content | Content[]][]} facts those with nothing to say are left out */
function factList(facts) {
  const known = facts.filter(([, value]) => [value].flat().some(Boolean));
  return el(
    "dl",
    known.flatMap(([name, value]) => [el("dt", name), el("dd", value)]),
  );
}

/** @param {import("./report.js").Finding} finding */
export const findingText = ({ id, pointer, problem, fix }) => [
  el("p.muted", el("code", id), pointer && " at ", pointer && el("code", pointer)),
  el("p", problem),
  el("p.fix", el("strong", "Fix: "), fix),
];

/** @param {import("./report.js").Finding} finding */
function findingCard(finding) {
  const text = el("div", findingText(finding));
  text.title = findingKinds.get(finding.id)?.rationale ?? "";
  return el("div.finding", tag(finding.severity, finding.severity), text);
}

/**
 * @param {Tool} tool
 * @param {import("./report.js").Finding[]} findings
 * @param {boolean} open
 */
function toolCard(tool, findings, open) {
  const tally = findings.length ? counted(findings.length, "finding") : "no findings";
  const summary = el("summary", gradeBadge(tool), el("code", tool.name), el("span.muted", tally));
  const card = el("details.tool", summary);
  const fill = () =>
    card.append(
      el("p.description", flow(tool.description) ?? "No description."),
      ...[...findings]
        .sort((a, b) => SEVERITY_RANKS[a.severity] - SEVERITY_RANKS[b.severity])
        .map(findingCard),
    );
  if (open) fill();
  else card.addEventListener("toggle", fill, { once: true });
  card.toggleAttribute("open", open);
  return card;
}

/**
 * @param {import("./report.js").Definitions} set
 * @param {string} prefix of its heading
 */
function toolSection(set, prefix) {
  const byTool = findingsByTool(set);
  const findingsOf = (/** @type {Tool} */ tool) => (tool.name && byTool.get(tool.name)) || [];
  /** @type {Record<string, (a: Tool, b: Tool) => number>} */
  const orders = {
    "Worst first": (a, b) => (a.score ?? 0) - (b.score ?? 0),
    "Most findings": (a, b) => findingsOf(b).length - findingsOf(a).length,
    "By name": (a, b) => a.name.localeCompare(b.name),
  };
  const order = Object.assign(document.createElement("select"), { ariaLabel: "Order of tools" });
  order.append(...Object.keys(orders).map((name) => new Option(name)));
  const query = Object.assign(document.createElement("input"), {
    type: "search",
    ariaLabel: "Filter tools",
    placeholder: "Filter by tool or finding",
  });
  const list = el("div");
  /** @type {Tool[]} */
  let waiting = [];

  const showMore = () => {
    for (const tool of waiting.splice(0, TOOLS_AT_ONCE)) {
      const open = findingsOf(tool).length > 0 && list.children.length < TOOLS_UNFOLDED;
      list.append(toolCard(tool, findingsOf(tool), open));
    }
    more.hidden = waiting.length === 0;
  };
  const showAgain = () => {
    const terms = termsOf(query.value);
    const matches = (/** @type {Tool} */ tool) => {
      const said = findingsOf(tool).flatMap(({ severity, id, problem }) => [severity, id, problem]);
      const text = searchable([tool.name, ...said]);
      return terms.every((term) => text.includes(term));
    };
    waiting = set.tools.filter(matches).sort(orders[order.value]);
    list.replaceChildren(...(waiting.length ? [] : [el("p.muted", "Nothing to show")]));
    showMore();
  };
  const more = button("", showMore, "More tools");
  order.addEventListener("change", showAgain);
  query.addEventListener("input", showAgain);
  showAgain();

  const tally = `${counted(set.tools.length, "tool")}, ${counted(findingCount(set) ?? 0, "finding")}`;
  return [
    el("div.bar", el("h3", prefix, tally), query, order),
    ...(byTool.get("") ?? []).map(findingCard),
    list,
    more,
    el("p.muted", set.findings_omitted > 0 && [set.findings_omitted, " findings are not listed."]),
  ];
}

/** @param {Variant} variant */
const entryOf = ({ unnamed, entry }) => (unnamed ? "none matches" : entry);

/**
 * @param {Variant[]} variants
 * @param {(variant: Variant) => void} showTools
 */
function variantTable(variants, showTools) {
  /** @type {import("./table.js").Column<Variant>[]} */
  const traits = [
    { title: "Image", key: (v) => v.image },
    { title: "Protocol", key: (v) => v.protocol_version, classes: ".short" },
    { title: "Entry", key: entryOf, classes: ".short" },
    { title: "Mode", key: (v) => v.mode, classes: ".short" },
    { title: "TLS", key: (v) => (v.tls ? "yes" : "no"), classes: ".short" },
    { title: "State", key: (v) => (v.ended ? "ended" : "running"), classes: ".short" },
  ];
  /** @param {Variant} variant */
  const toolsCell = (variant) => {
    const set = definitionsOf(variant);
    if (!set || variant.why_ungraded) return el("span.muted", variant.why_ungraded);
    const show = button(".link", () => showTools(variant), counted(set.tools.length, "tool"));
    return [el("span.item", show), ...changeList(variant.changes)];
  };
  /** @type {import("./table.js").Column<Variant>[]} */
  const columns = [
    { title: "Variant", key: (v) => variants.indexOf(v) + 1 },
    { title: "Replicas", key: (v) => v.replicas.length, classes: ".number" },
    {
      title: "Grade",
      key: (v) => definitionsOf(v)?.score,
      cell: (v) => gradeBadge(definitionsOf(v) ?? {}),
    },
    { title: "Tools", key: (v) => definitionsOf(v)?.tools.length, cell: toolsCell },
    ...traits.filter(({ key }) => variants.some((v) => key(v) !== key(variants[0]))),
  ];
  return new Table("Variants", columns, variants, { pageSize: 10 }).element;
}

/** @param {Variant[]} variants */
function replicaTable(variants) {
  const rows = variants.flatMap(({ replicas }, index) =>
    replicas.map((replica) => ({
      ...replica,
      variant: variants.length > 1 ? index + 1 : undefined,
    })),
  );
  /** @param {import("./report.js").Replica} replica */
  const notes = ({ ended, drift, not_covered }) => [
    ...(ended ? [tag(`${ended} ended`, "note")] : []),
    ...(drift ? [tag("drift", "error")] : []),
    ...(not_covered ? [tag("not covered", "warning")] : []),
  ];
  /** @type {import("./table.js").Column<(typeof rows)[number]>[]} */
  const columns = [
    { title: "Node", key: nodeOf },
    { title: "Pod", key: (r) => r.pod },
    { title: "PID", key: (r) => r.pid, cell: (r) => r.pid?.toString() },
    { title: "Address", key: (r) => r.address },
    { title: "Variant", key: (r) => r.variant, classes: ".number" },
    {
      title: "Refused",
      key: (r) => r.refused,
      cell: (r) => quietZero(r.refused),
      classes: ".number",
    },
    {
      title: "Would refuse",
      key: (r) => r.would_refuse,
      cell: (r) => quietZero(r.would_refuse),
      classes: ".number",
    },
    { title: "Notes", key: (r) => (r.drift ? 0 : r.not_covered ? 1 : r.ended && 2), cell: notes },
  ];
  return new Table("Replicas", columns, rows, { pageSize: 10, sortedBy: "Notes" }).element;
}

/** @param {import("./report.js").Server} server */
function serverFacts(server) {
  const current = server.variants.filter((variant) => !variant.superseded);
  /** @param {(variant: Variant) => string | undefined} read */
  const values = (read) =>
    [...new Set(current.map(read))].slice(0, 10).map((value) => value && el("span.item", value));
  const watched = server.running !== undefined;
  const { allowed, refused, would_refuse } = server;
  const source = report.sources[server.variants[0].replicas[0].source];
  return factList([
    ["Source", !watched && source.name !== server.name && source.name],
    ["Owner", server.owner],
    ["Container", server.container],
    ["Workload", server.workload],
    ["Image", values((v) => v.image)],
    ["Transport", server.transport],
    ["Protocol", values((v) => v.protocol_version)],
    ["Policy entry", values(entryOf)],
    ["Mode", values((v) => v.mode)],
    ["Calls", watched && [allowed, " allowed, ", refused, " refused"]],
    ["Would refuse", would_refuse],
    ["Refusals by rule", countList(server.rules)],
    ["Drift", changeList(server.drift)],
    ["Not covered", countList(server.not_covered)],
    ["Ungraded", values((v) => v.why_ungraded)],
  ]);
}

/** @param {import("./report.js").Server} server */
export const serverTitle = (server) => [gradeBadge(server), el("bdi", server.name)];

/** @param {import("./report.js").Server} server */
export function serverDetails(server) {
  const { variants, differs, running, ended } = server;
  const tools = el("section.tools");
  /** @param {Variant | undefined} variant */
  const fillTools = (variant) => {
    const set = variant && !variant.why_ungraded && definitionsOf(variant);
    if (!variant || !set) return;
    const prefix = variants.length > 1 ? `Variant ${variants.indexOf(variant) + 1}: ` : "";
    tools.replaceChildren(...toolSection(set, prefix));
  };
  /** @param {Variant} variant */
  const showTools = (variant) => {
    fillTools(variant);
    tools.focus();
  };
  tools.tabIndex = -1;
  fillTools(variants.find((variant) => variant.definitions === server.definitions));

  const difference = differs.join(", ").replace("_", " ");
  return el(
    "article",
    el("p", noteTags(server)),
    serverFacts(server),
    variants.length > 1 && [
      el("h3", difference ? `Replicas differ in ${difference}` : "Variants"),
      variantTable(variants, showTools),
    ],
    tools,
    running !== undefined && [
      el("h3", counted(running, "running replica"), Boolean(ended) && [", ", ended, " ended"]),
      replicaTable(variants),
    ],
  );
}

/** The four lists: servers, tools, findings and sources. */
import {
  button,
  countList,
  counted,
  el,
  flow,
  gradeBadge,
  quietZero,
  searchable,
  tag,
} from "./dom.js";
import { findingText } from "./details.js";
import {
  CONDITIONS,
  SEVERITY_RANKS,
  definitionsOf,
  findingCount,
  findingsByTool,
  nodeOf,
  noteTags,
  publishers,
  remembered,
  report,
} from "./model.js";
import { Table } from "./table.js";

/** @typedef {import("./report.js").Server} ServerRow */
/** @typedef {{published: Set<ServerRow>[]}} Published */
/** @typedef {import("./report.js").Tool & Published} ToolRow */
/** @typedef {import("./report.js").Finding & Published} FindingRow */
/** @typedef {(server: ServerRow) => boolean} ServerTest */

/**
 * @typedef {object} Actions
 * @property {(server: ServerRow) => void} open
 * @property {(description: string, test: ServerTest) => void} narrow to some servers
 * @property {ServerTest} admits
 */

/**
 * @typedef {object} View
 * @property {string} title
 * @property {string} hint what its filter looks at
 * @property {number} count
 * @property {(terms: string[]) => HTMLElement} show the rows that have all of the terms
 */

/**
 * @template {object} Row
 * @param {object} list
 * @param {string} list.title
 * @param {string} list.hint
 * @param {Row[]} list.rows
 * @param {import("./table.js").Column<Row>[]} list.columns
 * @param {string} list.sortedBy
 * @param {(row: Row) => string[]} list.texts what the filter looks at
 * @param {(row: Row) => boolean} [list.admits]
 * @returns {View}
 */
function makeView({ title, hint, rows, columns, sortedBy, texts, admits = () => true }) {
  const textsOf = remembered(texts);
  /** @type {Table<Row> | undefined} */
  let table;
  return {
    title,
    hint,
    count: rows.length,
    show(terms) {
      table ??= new Table(title, columns, rows, { sortedBy });
      table.filter(
        (row) => admits(row) && terms.every((term) => textsOf(row).some((t) => t.includes(term))),
      );
      return table.element;
    },
  };
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | undefined} key
 * @returns {import("./table.js").Column<Row>}
 */
const countColumn = (title, key) => ({
  title,
  key,
  cell: (row) => quietZero(key(row)),
  classes: ".number",
});

const toolNames = remembered((/** @type {import("./report.js").Definitions} */ set) =>
  searchable(set.tools.map(({ name }) => name)),
);

/** @param {ServerRow} server */
function serverTexts(server) {
  const { name, owner, container, workload, transport, variants } = server;
  const own = variants.flatMap(({ image, entry, mode, replicas }) => [
    image,
    entry,
    mode,
    ...replicas.flatMap((replica) => [nodeOf(replica), replica.pod]),
  ]);
  const kinds = Object.keys({ ...server.rules, ...server.not_covered });
  const sets = variants.flatMap((variant) => definitionsOf(variant) ?? []);
  return [
    searchable([name, owner, container, workload, transport, ...kinds, ...own]),
    ...sets.map(toolNames),
  ];
}

/** @param {Actions} actions */
const serversView = ({ open, admits }) =>
  makeView({
    title: "Servers",
    hint: "name, image, node, pod, tool or rule",
    rows: report.servers,
    sortedBy: "Grade",
    texts: serverTexts,
    admits,
    columns: [
      { title: "Grade", key: (s) => s.score, cell: gradeBadge },
      {
        title: "Server",
        key: (s) => s.name,
        cell: (s) => [
          button(".link.clamped", () => open(s), s.name),
          s.workload !== s.name && el("div.muted.small.clamped", s.workload),
        ],
        classes: ".name",
      },
      {
        title: "Notes",
        key: (s) => -CONDITIONS.filter(({ note, has }) => note && has(s)).length || undefined,
        cell: noteTags,
      },
      {
        title: "Mode",
        key: (s) => (s.differs.includes("mode") ? "mixed" : s.variants[0].mode),
        classes: ".short",
      },
      {
        ...countColumn("Replicas", (/** @type {ServerRow} */ s) => s.running),
        cell: (s) => (s.running === 0 ? el("span.muted", "ended") : s.running),
      },
      countColumn("Tools", (s) => definitionsOf(s)?.tools.length),
      countColumn("Findings", (s) => findingCount(definitionsOf(s))),
      countColumn("Refused", (s) => s.refused),
      countColumn("Would refuse", (s) => s.would_refuse),
    ],
  });

/**
 * One row for each thing that is the same in several sets of definitions.
 * @template Item
 * @param {(set: import("./report.js").Definitions) => Item[]} itemsOf
 * @param {(item: Item) => string} identify
 */
function acrossDefinitions(itemsOf, identify) {
  /** @type {Map<string, Item & Published>} */
  const rows = new Map();
  report.definitions.forEach((set, index) => {
    if (publishers[index].size === 0) return;
    for (const item of itemsOf(set)) {
      const identity = identify(item);
      const row = rows.get(identity) ?? {
        ...item,
        published: /** @type {Set<ServerRow>[]} */ ([]),
      };
      row.published.push(publishers[index]);
      rows.set(identity, row);
    }
  });
  return [...rows.values()];
}

const serversWith = remembered((/** @type {Published} */ { published }) =>
  published.length === 1 ? published[0] : new Set(published.flatMap((servers) => [...servers])),
);

/**
 * @template {Published} Row
 * @param {Actions} actions
 * @param {(row: Row) => string} describe
 * @returns {import("./table.js").Column<Row>}
 */
const serversColumn = ({ narrow }, describe) => ({
  title: "Servers",
  key: (row) => serversWith(row).size,
  cell: (row) =>
    button(
      ".link",
      () => narrow(describe(row), (server) => serversWith(row).has(server)),
      counted(serversWith(row).size, "server"),
    ),
  classes: ".number",
});

/** @param {Actions} actions */
const toolsView = (actions) =>
  makeView({
    title: "Tools",
    hint: "name or description",
    rows: acrossDefinitions(
      (set) =>
        set.tools.map((tool) => ({
          ...tool,
          findings: findingsByTool(set).get(tool.name)?.length ?? 0,
        })),
      (tool) => `${tool.contract_hash} ${tool.score}`,
    ),
    sortedBy: "Grade",
    texts: (tool) => [searchable([tool.name, tool.description, tool.contract_hash])],
    columns: [
      { title: "Grade", key: (t) => t.score, cell: gradeBadge },
      {
        title: "Tool",
        key: (t) => t.name,
        cell: (t) => [el("code", t.name), el("div.muted.small.clamped", flow(t.description))],
        classes: ".wide",
      },
      countColumn("Findings", (t) => t.findings),
      serversColumn(actions, (/** @type {ToolRow} */ t) => `with this definition of ${t.name}`),
    ],
  });

/** @param {Actions} actions */
const findingsView = (actions) =>
  makeView({
    title: "Findings",
    hint: "severity, id, tool or text",
    rows: acrossDefinitions((set) => set.findings, JSON.stringify),
    sortedBy: "Severity",
    texts: (f) => [searchable([f.severity, f.id, f.tool, f.pointer, f.problem])],
    columns: [
      {
        title: "Severity",
        key: (f) => SEVERITY_RANKS[f.severity],
        cell: (f) => tag(f.severity, f.severity),
      },
      { title: "Tool", key: (f) => f.tool, cell: (f) => el("code", f.tool), classes: ".name" },
      { title: "Finding", key: (f) => f.id, cell: findingText, classes: ".wide" },
      serversColumn(
        actions,
        (/** @type {FindingRow} */ f) => `with ${f.id}${f.tool ? ` in ${f.tool}` : ""}`,
      ),
    ],
  });

const STATUS_LEVELS = { failed: "error", partial: "warning", read: "good" };

/** @param {Actions} actions */
const sourcesView = ({ narrow }) =>
  makeView({
    title: "Sources",
    hint: "node, address, policy or problem",
    rows: report.sources.map((source, index) => ({ ...source, index })),
    sortedBy: "Status",
    texts: (s) => [searchable([s.status, s.node, s.name, s.problem, s.policy_hash, s.version])],
    columns: [
      {
        title: "Status",
        key: (s) => s.status,
        cell: (s) => tag(s.status, STATUS_LEVELS[s.status]),
      },
      {
        title: "Source",
        key: (s) => s.node ?? s.name,
        cell: (s) => [s.node ?? s.name, s.node && el("div.muted.small", s.name)],
        classes: ".name",
      },
      { title: "Problem", key: (s) => s.problem },
      {
        title: "Losses",
        key: (s) => s.losses && -Object.values(s.losses).reduce((a, b) => a + b),
        cell: (s) => countList(s.losses),
      },
      {
        title: "Policy",
        key: (s) => s.policy_hash,
        cell: (s) => el("code", s.policy_hash?.replace("sha256:", "").slice(0, 12)),
        classes: ".short",
      },
      { title: "Version", key: (s) => s.version, classes: ".short" },
      { title: "As of", key: (s) => s.time?.replace(/\.\d+/, ""), classes: ".short" },
      {
        title: "Servers",
        key: (s) => s.replicas,
        cell: ({ node, name, index, replicas }) => {
          /** @type {ServerTest} */
          const runsHere = ({ variants }) =>
            variants.some((variant) => variant.replicas.some(({ source }) => source === index));
          const show = () => narrow(`on ${node ?? name}`, runsHere);
          return replicas > 0 && button(".link", show, counted(replicas, "server"));
        },
        classes: ".number",
      },
    ],
  });

/** @param {Actions} actions */
export const makeViews = (actions) =>
  [serversView, toolsView, findingsView, sourcesView].map((make) => make(actions));

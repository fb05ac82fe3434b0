/** The frame of the page, and the state of its filters. */
import { serverDetails, serverTitle } from "./details.js";
import { button, byId, counted, el, termsOf } from "./dom.js";
import { CONDITIONS, report } from "./model.js";
import { makeViews } from "./views.js";

/** @typedef {import("./views.js").ServerTest} Filter */

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** A server must have one of the grades, and all of the conditions. */
const chosen = {
  /** @type {Set<Filter>} */
  grades: new Set(),
  /** @type {Set<Filter>} */
  conditions: new Set(),
  /** @type {{description: string, test: Filter} | undefined} */
  scope: undefined,
};

const views = makeViews({
  open(server) {
    byId("title").replaceChildren(...serverTitle(server));
    byId("details").replaceChildren(serverDetails(server));
    dialog.showModal();
    dialog.scrollTop = 0;
  },
  narrow(description, test) {
    clearFilters();
    chosen.scope = { description, test };
    switchTo(servers, "");
    tabs[0].focus();
  },
  admits: (server) =>
    (chosen.grades.size === 0 || [...chosen.grades].some((test) => test(server))) &&
    [...chosen.conditions].every((test) => test(server)) &&
    (chosen.scope?.test(server) ?? true),
});
const [servers, , , sources] = views;
const tabs = views.map((view) =>
  button("", () => switchTo(view), view.title, " ", el("span.muted", view.count)),
);
/** @type {Map<import("./views.js").View, string>} */
const queries = new Map();
let current = servers;

function refresh() {
  const table = current.show(termsOf(search.value));
  if (!table.isConnected) byId("view").replaceChildren(table);
  tabs.forEach((tab, index) => (tab.ariaCurrent = String(views[index] === current)));
  byId("overview").hidden = current !== servers;
  search.placeholder = `Filter by ${current.hint}`;

  const { grades, conditions, scope } = chosen;
  const narrowed = current === servers && Boolean(grades.size || conditions.size || scope);
  byId("clear").hidden = !narrowed && !search.value;
  byId("scope").hidden = !narrowed || !scope;
  byId("scope").replaceChildren(el("span", "Servers ", el("bdi", scope?.description)));
}

/**
 * @param {import("./views.js").View} view
 * @param {string} [query] or the one that it had
 */
function switchTo(view, query) {
  queries.set(current, search.value);
  search.value = query ?? queries.get(view) ?? "";
  current = view;
  refresh();
}

function clearFilters() {
  chosen.grades.clear();
  chosen.conditions.clear();
  chosen.scope = undefined;
  for (const pressed of document.querySelectorAll(".tile")) pressed.ariaPressed = "false";
}

/**
 * @param {HTMLElement} label
 * @param {Filter} test
 * @param {Set<Filter>} group
 */
function tile(label, test, group) {
  const toggle = () => {
    if (!group.delete(test)) group.add(test);
    element.ariaPressed = String(group.has(test));
    refresh();
  };
  const count = report.servers.filter(test).length;
  const element = button(count ? ".tile" : ".tile.empty", toggle, label, " ", el("b", count));
  element.ariaPressed = "false";
  return element;
}

function showHeading() {
  const { summary, verdict, time, version } = report;
  const reach = `, ${counted(summary.running, "running replica")} on ${counted(summary.nodes, "node")}`;
  byId("extent").textContent = [
    counted(report.servers.length, "server") + (summary.nodes ? reach : ""),
    ...(summary.policies > 1 ? [`${summary.policies} different policies`] : []),
    time.replace("T", " ").replace("Z", " UTC"),
    `callgate ${version}`,
  ].join(" · ");

  if (verdict) {
    const reason = verdict.reason[0].toUpperCase() + verdict.reason.slice(1);
    byId("notices").append(el(`p.notice.${verdict.passed ? "good" : "error"}`, reason));
  }
  if (summary.sources_incomplete) {
    const text = `${counted(summary.sources_incomplete, "source")} could not be read in full. `;
    const show = button(".link", () => switchTo(sources, ""), "Show which");
    byId("notices").append(el("p.notice.warning", text, show));
  }
}

function showFleet() {
  for (const letter of "ABCDF") {
    const label = el(`span.letter.grade-${letter}`, letter);
    byId("grades").append(tile(label, ({ grade }) => grade === letter, chosen.grades));
  }
  for (const { title, has } of report.summary.nodes ? CONDITIONS : [])
    byId("flags").append(tile(el("span", title), has, chosen.conditions));
  byId("views").append(...tabs);
  byId("fleet").hidden = false;

  search.addEventListener("input", refresh);
  byId("clear").addEventListener("click", () => {
    if (current === servers) clearFilters();
    switchTo(current, "");
    search.focus();
  });
  byId("close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || dialog.open) return;
    event.preventDefault();
    search.focus();
  });
  refresh();
}

showHeading();
if (report.sources.length === 1 && report.summary.nodes === 0)
  byId("single").append(el("h2", serverTitle(report.servers[0])), serverDetails(report.servers[0]));
else showFleet();

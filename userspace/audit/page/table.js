/** A table that sorts, filters, and renders one page of its rows. */
import { button, el } from "./dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | undefined} key what it sorts by; unknown goes last
 * @property {(row: Row) => import("./dom.js").Child | import("./dom.js").Child[]} [cell] or the key
 * @property {string} [classes] such as ".number", which sorts the largest first
 */

const collator = new Intl.Collator("en", { numeric: true });

/** @template Row */
export class Table {
  #columns;
  #rows;
  #pageSize;
  #shown;
  #headers;
  /** @type {(row: Row) => boolean} */
  #test = () => true;
  #page = 0;
  #body = el("tbody");
  #status = el("span.muted");
  #previous = button("", () => this.#turn(-1), "Previous");
  #next = button("", () => this.#turn(1), "Next");
  #pager = el("div.pager", this.#status, this.#previous, this.#next);

  /**
   * @param {string} label
   * @param {Column<Row>[]} columns those with no key in any row are left out
   * @param {Row[]} rows
   * @param {{pageSize?: number, sortedBy?: string}} [options]
   */
  constructor(label, columns, rows, { pageSize = 50, sortedBy } = {}) {
    this.#columns = columns.filter(({ key }) => rows.some((row) => key(row) !== undefined));
    this.#rows = this.#shown = rows;
    this.#pageSize = pageSize;
    this.#headers = this.#columns.map((column, index) =>
      el(
        `th${column.classes ?? ""}`,
        button("", () => this.#sortBy(index), column.title),
      ),
    );
    const table = el("table", el("thead", el("tr", this.#headers)), this.#body);
    table.setAttribute("aria-label", label);
    this.#status.setAttribute("role", "status");
    this.#body.addEventListener("keydown", (event) => this.#moveFocus(event));
    this.element = el("div", el("div.frame", table), this.#pager);
    const sorted = this.#columns.findIndex(({ title }) => title === sortedBy);
    if (sorted < 0) this.#render();
    else this.#sortBy(sorted);
  }

  /** @param {(row: Row) => boolean} test */
  filter(test) {
    this.#test = test;
    this.#shown = this.#rows.filter(test);
    this.#page = 0;
    this.#render();
  }

  /** @param {number} index */
  #sortBy(index) {
    const { key, classes } = this.#columns[index];
    const before = this.#headers[index].ariaSort;
    const descending = before ? before === "ascending" : Boolean(classes?.includes(".number"));
    for (const header of this.#headers) header.ariaSort = null;
    this.#headers[index].ariaSort = descending ? "descending" : "ascending";

    const keyed = this.#rows.map((row) => ({ row, key: key(row) }));
    keyed.sort(({ key: a }, { key: b }) => {
      if (a === b) return 0;
      if (a === undefined || b === undefined) return a === undefined ? 1 : -1;
      const order = typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));
      return descending ? -order : order;
    });
    this.#rows = keyed.map(({ row }) => row);
    this.filter(this.#test);
  }

  /** @param {number} step */
  #canTurn(step) {
    return this.#page + step >= 0 && (this.#page + step) * this.#pageSize < this.#shown.length;
  }

  /** @param {number} step */
  #turn(step) {
    if (!this.#canTurn(step)) return;
    this.#page += step;
    this.#render();
    if (this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
  }

  /** @param {KeyboardEvent} event */
  #moveFocus(event) {
    const row = event.target instanceof Element ? event.target.closest("tr") : null;
    if (!row || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
    const neighbour =
      event.key === "ArrowDown" ? row.nextElementSibling : row.previousElementSibling;
    neighbour?.querySelector("button")?.focus();
    event.preventDefault();
  }

  #render() {
    const first = this.#page * this.#pageSize;
    const rows = this.#shown.slice(first, first + this.#pageSize);
    const cells = (/** @type {Row} */ row) =>
      this.#columns.map(({ classes = "", key, cell = key }) => el(`td${classes}`, cell(row)));
    this.#body.replaceChildren(...rows.map((row) => el("tr", cells(row))));

    const range = rows.length
      ? [first + 1, "–", first + rows.length, " of ", this.#shown.length]
      : [];
    const total =
      this.#shown.length < this.#rows.length ? [" (", this.#rows.length, " in all)"] : [];
    this.#status.replaceChildren(el("span", rows.length ? range : "Nothing to show", total));
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    this.#previous.ariaDisabled = String(!this.#canTurn(-1));
    this.#next.ariaDisabled = String(!this.#canTurn(1));
    this.#previous.hidden = this.#next.hidden = this.#shown.length <= this.#pageSize;
    this.#pager.hidden = rows.length > 0 && rows.length === this.#rows.length;
  }
}

/** Builds elements. Every string becomes a text node, with what cannot be seen spelt out. */

/** @typedef {Node | string | number | false | undefined} Child */

// The last branch is a pile of marks, which reaches into other lines.
const UNSEEN = /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]|(?<=\p{M}{3})\p{M}/gu;
const numbers = new Intl.NumberFormat("en");

/** @param {string} character */
function spell(character) {
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
}

/**
 * What a filter looks at: the parts as they are shown, in lower case.
 * @param {(string | undefined)[]} parts
 */
export const searchable = (parts) => parts.map(flow).join(" ").replace(UNSEEN, spell).toLowerCase();

/** @param {string} query */
export const termsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

/** @param {string | undefined} prose */
export const flow = (prose) => prose?.replace(/[ \t\n]+/g, " ");

/**
 * @param {ParentNode} parent
 * @param {string} text
 */
function appendText(parent, text) {
  let done = 0;
  for (const { 0: character, index } of text.matchAll(UNSEEN)) {
    parent.append(text.slice(done, index), el("span.unseen", spell(character)));
    done = index + character.length;
  }
  parent.append(text.slice(done));
}

/**
 * @param {string} selector a tag, and any classes: "td.number"
 * @param {...(Child | Child[])} children
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) {
    if (typeof child === "string") appendText(element, child);
    else if (typeof child === "number") element.append(numbers.format(child));
    else if (child) element.append(child);
  }
  return element;
}

/**
 * @param {string} classes such as ".link", or ""
 * @param {() => void} onClick
 * @param {...Child} children
 */
export function button(classes, onClick, ...children) {
  const element = el(`button${classes}`, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${numbers.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {import("./report.js").Graded} graded */
export const gradeBadge = ({ grade, score }) =>
  el("span.graded", el(`span.letter.grade-${grade ?? "none"}`, grade ?? "?"), el("span", score));

/**
 * @param {string} label
 * @param {string} level
 */
export const tag = (label, level) => el(`span.tag.${level}`, label);

/** @param {number | undefined} count */
export const quietZero = (count) => (count === 0 ? el("span.muted", 0) : count);

/** @param {import("./report.js").Counts | undefined} counts */
export const countList = (counts) =>
  Object.entries(counts ?? {})
    .sort((a, b) => b[1] - a[1])
    .map(([name, count]) => el("span.item", el("code", name), " ", count));

/** @param {import("./report.js").Change[] | undefined} changes */
export const changeList = (changes) =>
  (changes ?? []).map(({ tool, kind, replicas }) =>
    el("span.item", el("code", tool), " ", kind, replicas && ` on ${counted(replicas, "replica")}`),
  );

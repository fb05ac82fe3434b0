// The calls that verdict.mjs and neighbours.mjs time.
export const MIB = 1024 * 1024;

/** @typedef {[tool: string, arguments: object]} Call */

/** @type {Record<string, Call[]>} By server. All but the first are in the shared test data. */
export const SMALL_CALLS = {
  filesystem: [
    ["read_text_file", { path: "/srv/project/src/index.ts", head: 40 }],
    ["list_directory", { path: "/srv/project/src" }],
    ["write_file", { path: "/srv/project/NOTES.md", content: "# Notes\n\n- ask Zoë about it\n" }],
    ["search_files", { path: "/srv/project", pattern: "*.ts", excludePatterns: ["dist", ".git"] }],
    [
      "edit_file",
      {
        path: "/srv/project/src/index.ts",
        edits: [{ oldText: 'const port = "80";', newText: "const port = 8080;" }],
        dryRun: false,
      },
    ],
  ],
  playwright: [
    ["browser_navigate", { url: "https://example.com/login?next=%2Fhome" }],
    ["browser_click", { element: "Sign in button", target: "e42", button: "left" }],
    [
      "browser_fill_form",
      {
        fields: [
          { target: "e17", name: "User", type: "textbox", value: "demo" },
          { target: "e19", name: "Remember me", type: "checkbox", value: "true" },
        ],
      },
    ],
  ],
  notion: [
    ["API-retrieve-a-page", { page_id: "59833787-2cf9-4fdf-8782-e53db20768a5" }],
    [
      "API-post-search",
      {
        query: "roadmap",
        sort: { direction: "descending", timestamp: "last_edited_time" },
        page_size: 20,
      },
    ],
  ],
  "antv-chart": [
    [
      "generate_line_chart",
      {
        data: [2021, 2022, 2023, 2024].map((year) => ({ time: `${year}`, value: year / 8 })),
        title: "Orders",
        theme: "dark",
      },
    ],
  ],
};

/** @param {number} seed */
function randomFrom(seed) {
  return (/** @type {number} */ below) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return (seed >>> 8) % below;
  };
}

const PLAIN_WORDS = "the of return value if const index buffer request = 0; } {".split(" ");
const WORDS = [...PLAIN_WORDS, ...PLAIN_WORDS, '"quoted"', "a\\b", "naïve", "名前", "🙂"];

/**
 * Makes items until, as a JSON array, they would no longer fit in a message of that size.
 * @template T
 * @param {number} bytes
 * @param {() => T} make
 */
function fill(bytes, make) {
  const items = [];
  for (let left = bytes - 256; left > 0; ) {
    items.push(make());
    left -= Buffer.byteLength(JSON.stringify(items.at(-1))) + 1;
  }
  return items;
}

/**
 * @param {number} bytes
 * @returns {Call} One string, with escapes and characters of every length at irregular places.
 */
export function longText(bytes) {
  const random = randomFrom(1);
  const word = () => WORDS[random(WORDS.length)];
  const lines = fill(bytes, () => Array.from({ length: 3 + random(12) }, word).join(" "));
  return ["write_file", { path: "/srv/project/big.txt", content: lines.join(" \n") }];
}

/**
 * @param {number} bytes
 * @returns {Call} Objects of two short strings each.
 */
export function manyValues(bytes) {
  const random = randomFrom(2);
  const name = () => `${PLAIN_WORDS[random(PLAIN_WORDS.length)]}_${random(100000)}`;
  const edits = fill(bytes, () => ({ oldText: name(), newText: name() }));
  return ["edit_file", { path: "/srv/project/big.txt", edits }];
}

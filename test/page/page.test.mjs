/** The audit's HTML page, opened from a file in Chromium. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launchChromium } from "../../tools/bench/browser.mjs";
import { inventoryOf } from "../../tools/bench/fleet.mjs";

const CALLGATE = fileURLToPath(new URL("../../build/callgate", import.meta.url));
const HOSTILE = `</script><!--<img src=x onerror="document.title='ran'">\u202e\u001b\u200b\u{e0041}`;
const SPELT = HOSTILE.slice(0, -5) + String.raw`\u202e\u001b\u200b\u{e0041}`;
const PAGE_SIZE = 50;

const folder = mkdtempSync(join(tmpdir(), "callgate-page-"));
let browser, fleet;

function build(name, option, input) {
  const options = { input, maxBuffer: 1 << 28, stdio: "pipe" };
  const audit = (format) =>
    execFileSync(CALLGATE, ["audit", option, "-", "--format", format], options);
  const path = join(folder, `${name}.html`);
  writeFileSync(path, audit("html"));
  return { url: pathToFileURL(path).href, report: JSON.parse(audit("json")) };
}

/** The test fails if the page logs anything, as it does for a breach of its policy, or fetches. */
async function withPage({ url }, use, options) {
  const page = await browser.newPage(options);
  const trouble = [];
  page.on("console", (message) => trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("request", (request) => request.url() !== url && trouble.push(request.url()));
  try {
    await page.goto(url);
    await use(page);
    assert.deepEqual(trouble, []);
  } finally {
    await page.close();
  }
}

const press = (page, name) => page.getByRole("button", { name }).first().click();
const names = (page) => page.locator("#view .name .link").allTextContents();
const namesOf = (test) => fleet.report.servers.filter(test).map(({ name }) => name);
const focused = (page) => page.evaluate(() => document.activeElement.textContent);

before(async () => {
  const shape = { servers: 50, workloads: 150 };
  const nodes = Array.from({ length: 40 }, (_, node) => inventoryOf(shape, node));
  fleet = build("fleet", "--inventory", `${nodes.join("")}{"cut short`);
  browser = await launchChromium();
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

test("shows one page of rows at a time, the worst first", () =>
  withPage(fleet, async (page) => {
    const all = namesOf(() => true);
    for (let first = 0; first < all.length; first += PAGE_SIZE) {
      if (first) await press(page, "Next");
      assert.deepEqual(await names(page), all.slice(first, first + PAGE_SIZE));
    }
    assert.equal(await page.textContent("#view [role=status]"), "101–150 of 150");
  }));

test("sorts all rows, both ways", () =>
  withPage(fleet, async (page) => {
    const refused = fleet.report.servers.map((server) => server.refused).sort((a, b) => b - a);
    const column = async () =>
      (await page.locator("#view td:nth-last-child(2)").allTextContents()).map(Number);
    await press(page, /^Refused/);
    assert.deepEqual(await column(), refused.slice(0, PAGE_SIZE));
    await press(page, /^Refused/);
    assert.deepEqual(await column(), refused.reverse().slice(0, PAGE_SIZE));
    assert.equal(await page.textContent("th[aria-sort=ascending]"), "Refused");
  }));

test("filters by grade, condition and text together", () =>
  withPage(fleet, async (page) => {
    await press(page, /^Drift/);
    assert.deepEqual(
      await names(page),
      namesOf((server) => server.drift),
    );
    await press(page, /^F \d/);
    await press(page, /^A \d/);
    const chosen = (server) => server.drift && "AF".includes(server.grade);
    assert.deepEqual(await names(page), namesOf(chosen));
    await page.fill("#search", "INVOICE-mcp  ml/");
    const expected = namesOf((server) => chosen(server) && server.name.startsWith("ml/invoice"));
    assert.ok(expected.length > 0);
    assert.deepEqual(await names(page), expected);
    await page.fill("#search", "nothing-like-this");
    assert.match(await page.textContent("#view [role=status]"), /^Nothing to show/);
    await press(page, "Clear filters");
    assert.equal((await names(page)).length, PAGE_SIZE);
  }));

test("shows a server's findings with their fixes, and where its replicas differ", () =>
  withPage(fleet, async (page) => {
    const server = fleet.report.servers.find(({ differs }) => differs.includes("tools"));
    const { tools, findings } = fleet.report.definitions[server.definitions];
    await page.fill("#search", `${server.name} ${server.workload}`);
    await press(page, server.name);
    assert.equal(await page.locator("#dialog .tool").count(), tools.length);
    const folded = page.locator("#dialog .tool:not([open]) summary");
    while (await folded.count()) await folded.first().click();
    await page.waitForFunction(
      (n) => document.querySelectorAll(".fix").length === n,
      findings.length,
    );
    const fixes = await page.locator("#dialog .fix").allTextContents();
    assert.deepEqual(fixes.sort(), findings.map(({ fix }) => `Fix: ${fix}`).sort());

    const variants = page.getByRole("table", { name: "Variants" });
    for (const { tool, kind } of server.variants[1].changes)
      assert.ok((await variants.textContent()).includes(`${tool} ${kind}`));
    await variants.locator(".link").nth(1).click();
    assert.match(await page.textContent(".tools h3"), /^Variant 2: /);
  }));

test("leads from a finding, and from a node, to their servers", () =>
  withPage(fleet, async (page) => {
    await press(page, /^Findings [\d,]+$/);
    await page.fill("#search", "audit.old_protocol");
    await press(page, /^\d+ servers$/);
    const old = namesOf(({ variants }) => variants[0].protocol_version === "2024-11-05");
    assert.deepEqual(await names(page), old);

    await press(page, "Show which");
    assert.match(await page.textContent("#view tbody tr"), /^failedstdin:41not JSON/);
    await page.fill("#search", "node-39");
    await press(page, "50 servers");
    const onNode = ({ variants }) => variants.some((v) => v.replicas.some((r) => r.source === 39));
    assert.deepEqual(await names(page), namesOf(onNode));
  }));

test("works by keyboard alone", () =>
  withPage(fleet, async (page) => {
    const expected = namesOf(({ name }) => name.startsWith("billing/"));
    await page.keyboard.type("/billing/");
    assert.deepEqual(await names(page), expected);
    for (let tabs = 0; (await focused(page)) !== expected[0]; tabs++) {
      assert.ok(tabs < 30, "the first row is out of reach");
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    assert.equal(await page.textContent("#dialog[open] h2 bdi"), expected[1]);
    await page.keyboard.press("Escape");
    assert.equal(await focused(page), expected[1]);
  }));

/** The lowest WCAG contrast ratio of any text on the page. Runs in the browser. */
function lowestContrast() {
  const luminance = (colour) => {
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = colour.match(/[\d.]+/g).map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgba") ? ground(element.parentElement) : colour;
  };
  const ratios = [...document.body.querySelectorAll("*")].map((element) => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(ground(element));
    return Math.max(ratio, 1 / ratio);
  });
  return { contrast: Math.min(...ratios), isDark: luminance(ground(document.body)) < 0.5 };
}

for (const colorScheme of ["light", "dark"])
  test(`is legible in ${colorScheme}, and fits a phone`, () =>
    withPage(
      fleet,
      async (page) => {
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
        await page.click("#view .link");
        const { contrast, isDark } = await page.evaluate(lowestContrast);
        assert.equal(isDark, colorScheme === "dark");
        assert.ok(contrast >= 4.5, `contrast ${contrast}`);
      },
      { colorScheme, viewport: { width: 390, height: 800 } },
    ));

test("text from servers stays text, with what is unseen spelt out", () => {
  const tool = {
    name: HOSTILE,
    description: HOSTILE,
    inputSchema: { properties: { [HOSTILE]: {} } },
  };
  const members = `server mode workload transport container image pod namespace owner address
    protocol_version definitions`.split(/\s+/);
  const counts = JSON.parse(`{${JSON.stringify(HOSTILE)}: 1, "__proto__": 2}`);
  const server = {
    ...Object.fromEntries(members.map((member) => [member, HOSTILE])),
    drift: [{ tool: HOSTILE, kind: HOSTILE }],
    rules: counts,
    not_covered: counts,
  };
  const inventory = {
    format: 1,
    kind: "callgate-inventory",
    node: HOSTILE,
    version: HOSTILE,
    policy_hash: HOSTILE,
    losses: counts,
    definitions: { [HOSTILE]: [tool] },
    servers: [server, { ...server, image: "other", definitions: undefined }],
  };
  return withPage(build("hostile", "--inventory", JSON.stringify(inventory)), async (page) => {
    const check = async (selector) => {
      const text = await page.textContent(selector);
      assert.ok(text.includes(SPELT), selector);
      assert.doesNotMatch(text, /[^\P{C}\n]/u);
      assert.equal(await page.locator("img").count(), 0);
    };
    for (const view of [/^Sources/, /^Findings \d/, /^Tools \d/]) {
      await press(page, view);
      await check("#view");
    }
    await press(page, /^1 server$/);
    await check("#scope");
    await page.fill("#search", String.raw`\u202e`);
    await check("#view");
    await page.click("#view .link");
    await check("#dialog");
    assert.equal(await page.title(), "callgate audit");
  });
});

test("its policy forbids markup from strings, other scripts and requests", async () => {
  const page = await browser.newPage();
  await page.goto(fleet.url);
  const attempts = [
    () => (document.body.innerHTML = "<b>x</b>"),
    () => (document.createElement("script").text = "1"),
    () => fetch("data:,"),
  ];
  for (const attempt of attempts) await assert.rejects(page.evaluate(attempt), /Trusted|fetch/);
  await page.close();
});

test("the page of one server sorts and filters its tools", () => {
  const tools = Object.values(JSON.parse(inventoryOf({ servers: 1, workloads: 1 }, 0)).definitions);
  const single = build("single", "--tools", JSON.stringify(tools[0]));
  return withPage(single, async (page) => {
    const shown = () => page.locator("summary code").allTextContents();
    const graded = single.report.definitions[0].tools.sort((a, b) => a.score - b.score);
    assert.deepEqual(
      await shown(),
      graded.map(({ name }) => name),
    );
    await page.getByLabel("Order of tools").selectOption("By name");
    await page.getByLabel("Filter tools").fill("delete_");
    const expected = graded.map(({ name }) => name).filter((name) => name.startsWith("delete_"));
    assert.deepEqual(await shown(), expected.sort());
  });
});

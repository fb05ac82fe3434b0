// What the gate adds to a tool call over HTTP/1.1, plain and with TLS, next to what a proxy adds.
// The server is on the official TypeScript SDK and answers in JSON.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import os from "node:os";
import { join } from "node:path";
import process from "node:process";

import { bareAndGated, compare, ROOT, verifyRecords } from "./compare.mjs";
import { readLines } from "./lines.mjs";
import { readBody } from "./read-body.mjs";

const TIME_LIMIT_MS = 120000;
const TEXT = "one short line";
const WORKLOAD = { call: { name: "echo", arguments: { text: TEXT } }, expected: TEXT };

const PROXY = join(ROOT, "tools/bench/http-proxy.mjs");
const SERVER = join(ROOT, "test/servers/http-node/sdk1.mjs");

/** @typedef {import("./compare.mjs").Setup} Setup */

/** @type {Set<import("node:child_process").ChildProcess>} */
const children = new Set();

/**
 * @param {string[]} command
 * @returns {Promise<string>} The port that it listens on.
 */
function start([program, ...rest]) {
  const env = { ...process.env, OTEL_SDK_DISABLED: "true" };
  const child = spawn(program, rest, { env, stdio: ["ignore", "pipe", "inherit"] });
  children.add(child);
  return new Promise((resolve, reject) => {
    readLines(child.stdout, (line) => resolve(line.split(":")[1]));
    child.on("close", (status, signal) => {
      children.delete(child);
      reject(new Error(`${program} ended (${signal ?? status})`));
    });
  });
}

function stopAll() {
  return Promise.all([...children].map((child) => child.kill() && once(child, "close")));
}

/** A client with one connection, and one request in flight. */
class Session {
  #lastId = 0;
  #client;
  /** @type {http.RequestOptions} */
  #target;
  /** @type {http.OutgoingHttpHeaders} */
  #headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  toolCalls = 0;

  /**
   * @param {Setup} setup
   * @param {string} port
   * @param {string} [pemPath]
   */
  constructor(setup, port, pemPath) {
    this.setup = setup;
    this.#client = pemPath ? https : http;
    const agent = new this.#client.Agent({ keepAlive: true, ca: pemPath && readFileSync(pemPath) });
    this.#target = { host: "127.0.0.1", port, path: "/mcp-json", method: "POST", agent };
  }

  /** @param {object} message */
  async #post(message) {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    const started = performance.now();
    const request = this.#client.request({ ...this.#target, headers: this.#headers }).end(body);
    const [response] = await once(request, "response");
    const answer = await readBody(response);
    const microseconds = (performance.now() - started) * 1000;

    const sessionId = response.headers["mcp-session-id"];
    if (sessionId) this.#headers["mcp-session-id"] = sessionId;
    return { answer, microseconds };
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  async request(method, params) {
    const id = ++this.#lastId;
    const { answer, microseconds } = await this.#post({ id, method, params });
    const response = JSON.parse(answer);
    assert.equal(response.id, id, answer);
    if (method === "tools/call") this.toolCalls++;
    return { result: response.result, answer, microseconds };
  }

  async open() {
    const clientInfo = { name: "bench", version: "1" };
    const protocolVersion = "2025-11-25";
    await this.request("initialize", { protocolVersion, capabilities: {}, clientInfo });
    this.#headers["mcp-protocol-version"] = protocolVersion;
    await this.#post({ method: "notifications/initialized" });
    await this.request("tools/list", {});
  }

  /** Shows that the figures are those of a set-up that does check calls. */
  async verifyRefusal() {
    const call = { name: "echo", arguments: { text: TEXT.split(" ") } };
    const { answer } = await this.request("tools/call", call);
    const refuser = answer.match(/callgate|proxy/)?.[0];
    assert.equal(refuser, this.setup.refuser, `who refused a bad call in ${this.setup.name}`);
  }
}

/**
 * @param {string} folder
 * @returns {string} A file with a self-signed certificate and its key.
 */
function makeCertificate(folder) {
  const path = join(folder, "certificate.pem");
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
  const names = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1";
  const options = `${request} ${names}`.split(" ");
  execFileSync("openssl", [...options, "-keyout", path, "-out", path], { stdio: "pipe" });
  return path;
}

/**
 * @param {string} folder
 * @param {string} [pemPath]
 */
async function compareOver(folder, pemPath) {
  const wire = pemPath ? "HTTPS" : "HTTP";
  const server = [process.execPath, SERVER, join(folder, "effects")];
  const sessions = [];
  for (const setup of bareAndGated(join(folder, wire))) {
    const port = await start([...setup.prefix, ...server, ...(pemPath ? ["--tls", pemPath] : [])]);
    sessions.push(new Session(setup, port, pemPath));
  }
  const prefix = [process.execPath, PROXY];
  const port = await start([...prefix, await start(server), ...(pemPath ? [pemPath] : [])]);
  const proxied = { name: "validating Node proxy", prefix, refuser: "proxy" };
  sessions.push(new Session(proxied, port, pemPath));

  for (const session of sessions) {
    await session.open();
    await session.verifyRefusal();
  }
  await compare(`${WORKLOAD.call.name} over ${wire}`, sessions, WORKLOAD);
  await stopAll();
  for (const { setup, toolCalls } of sessions) verifyRecords(setup, toolCalls);
}

const folder = mkdtempSync(join(os.tmpdir(), "callgate-bench-"));
setTimeout(stopAll, TIME_LIMIT_MS).unref();
process.on("SIGINT", stopAll);

try {
  await compareOver(folder);
  await compareOver(folder, makeCertificate(folder));
} catch (error) {
  console.error(`bench: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  await stopAll();
  rmSync(folder, { recursive: true });
}

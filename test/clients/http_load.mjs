// usage: http_load.mjs URL http1|http2 CONNECTIONS CALLS
//
// Makes CALLS good calls and as many bad ones, mixed over that many connections, and prints how
// often each kind met each outcome as a JSON object. A lost connection is fatal.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { text } from "node:stream/consumers";

const STREAMS_PER_CONNECTION = 3;

const [url, protocol, connections, calls] = process.argv.slice(2);
const { origin, pathname } = new URL(url);
const headers = { "content-type": "application/json" };

function connectHttp1() {
  const { Agent, request } = url.startsWith("https:") ? https : http;
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  let socket;
  async function post(body) {
    const sent = request(url, { method: "POST", headers, agent }).end(body);
    const [response] = await once(sent, "response");
    socket ??= response.socket;
    assert.ok(response.socket === socket, "the server ended a connection");
    return { status: response.statusCode, body: await text(response) };
  }
  return { post, streams: 1, close: () => agent.destroy() };
}

async function connectHttp2() {
  const session = http2.connect(origin);
  session.on("goaway", (code) => assert.equal(code, 0, "the server ended a connection"));
  await once(session, "localSettings");
  async function post(body) {
    const stream = session.request({ ":method": "POST", ":path": pathname, ...headers }).end(body);
    const [response] = await once(stream, "response");
    return { status: response[":status"], body: await text(stream) };
  }
  return { post, streams: STREAMS_PER_CONNECTION, close: () => session.close() };
}

function outcomeOf(id, { status, body }) {
  if (status !== 200) return `status ${status}`;
  const answer = JSON.parse(body);
  assert.equal(answer.id, id);
  if (answer.result) return "ran";
  return body.includes("callgate") ? "refused" : body;
}

const outcomes = { good: {}, bad: {} };
let nextId = 0;

async function work(connection) {
  while (nextId < 2 * calls) {
    const id = nextId++;
    const [kind, count] = id % 2 ? ["bad", "three"] : ["good", 3];
    const params = { name: "mark", arguments: { tag: `${kind}-${id}`, count } };
    const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
    const outcome = outcomeOf(id, await connection.post(body));
    outcomes[kind][outcome] = (outcomes[kind][outcome] ?? 0) + 1;
  }
}

const connect = { http1: connectHttp1, http2: connectHttp2 }[protocol];
// One at a time: Go gives a new HTTP/2 connection two seconds, which a busy machine would exceed.
const all = [];
while (all.length < connections) all.push(await connect());
await Promise.all(all.flatMap((each) => Array.from({ length: each.streams }, () => work(each))));
all.forEach((each) => each.close());
console.log(JSON.stringify(outcomes));

/**
 * Cheaper than node:stream/consumers, whose cost would count against the proxy.
 * @param {import("node:stream").Readable} stream
 * @returns {Promise<string>}
 */
export function readBody(stream) {
  return new Promise((resolve, reject) => {
    let body = "";
    stream.setEncoding("utf8");
    stream.on("data", (chunk) => (body += chunk));
    stream.on("end", () => resolve(body));
    stream.on("error", reject);
  });
}

// Makes keys and signs tokens with the JOSE library that the official SDK uses. It takes one JSON
// argument: {generate, bits} for a key pair, or {key, header, claims} for a token.
import { generateKeyPairSync, randomBytes } from "node:crypto";

import { CompactSign, importJWK } from "jose";

function generate(algorithm, modulusLength) {
  if (algorithm === "HS256") {
    const secret = { kty: "oct", k: randomBytes(32).toString("base64url") };
    return { private: secret, public: secret };
  }
  const type = { EdDSA: "ed25519", ES256: "ec", ES384: "ec" }[algorithm] ?? "rsa";
  const pair = generateKeyPairSync(type, { modulusLength, namedCurve: `P-${algorithm.slice(2)}` });
  return {
    private: pair.privateKey.export({ format: "jwk" }),
    public: pair.publicKey.export({ format: "jwk" }),
    pem: pair.publicKey.export({ format: "pem", type: "spki" }),
  };
}

async function sign({ key, header, claims }) {
  return new CompactSign(Buffer.from(JSON.stringify(claims)))
    .setProtectedHeader(header)
    .sign(await importJWK(key, header.alg));
}

const order = JSON.parse(process.argv[2]);
console.log(JSON.stringify(order.generate ? generate(order.generate, order.bits) : await sign(order)));

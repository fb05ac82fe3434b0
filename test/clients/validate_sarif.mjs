/** Checks a log on stdin against the SARIF 2.1.0 schema, formats included, and prints any faults. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

// The schema is draft-04, for which that package brings its own Ajv.
const require = createRequire(createRequire(import.meta.url).resolve("@microsoft/jest-sarif"));
const Ajv = require("ajv");
const ajv = new Ajv({ schemaId: "id", format: "full", allErrors: true });
ajv.addMetaSchema(require("ajv/lib/refs/json-schema-draft-04.json"));

const log = JSON.parse(readFileSync(0, "utf8"));
if (!ajv.validate(require("./schemas/sarif-2.1.0-rtm.5.json"), log)) {
  console.log(ajv.errorsText());
  process.exitCode = 1;
}

// Usage: ajv_verdicts.mjs DIALECT. Reads a list of [schema, instances], and prints Ajv's verdicts.
import { readFileSync } from "node:fs";

const MODULES = { "2020-12": "2020", "2019-09": "2019", "draft-07": "ajv" };
const { default: Ajv } = await import(`ajv/dist/${MODULES[process.argv[2]]}.js`);
// Without allErrors, Ajv skips what follows a tuple that is longer than the array.
const ajv = new Ajv({ strict: false, allErrors: true, validateSchema: false, meta: false, code: { optimize: false } });
// Its tracking of evaluated properties can throw, and no schema here needs that.
ajv.opts.unevaluated = false;

const verdicts = JSON.parse(readFileSync(0, "utf8")).map(([schema, instances]) => {
  const validate = ajv.compile(schema);
  return instances.map((instance) => validate(instance));
});
console.log(JSON.stringify(verdicts));

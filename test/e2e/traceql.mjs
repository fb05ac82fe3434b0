// Reads a TraceQL query, and prints what Grafana's parser finds in it as JSON.
import { readFileSync } from "node:fs";

import { parser } from "@grafana/lezer-traceql";

const query = readFileSync(0, "utf8");
const found = { errors: [], attributes: [], comparisons: [] };
const textOf = (node) => query.slice(node.from, node.to);

parser.parse(query).iterate({
  enter({ node }) {
    if (node.type.isError) found.errors.push(query.slice(node.from));
    if (node.name !== "AttributeField") return;
    found.attributes.push(textOf(node));
    const operator = node.parent.nextSibling;
    if (operator?.name === "FieldOp")
      found.comparisons.push([node, operator, operator.nextSibling].map(textOf));
  },
});
console.log(JSON.stringify(found));

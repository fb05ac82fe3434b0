/* The rules that an exception can name. Those of the wire, a lockdown and the step budget cannot be
 * excused. */
#include "policy/rules.h"

// clang-format off
const char *const policy_rule_ids[] = {
    "policy.tool_denied", "policy.tool_unlisted", "policy.resource_denied",
    "policy.resource_unlisted", "policy.prompt_denied", "policy.prompt_unlisted",

    "http.origin", "http.host", "http.header", "http.mismatch", "caller.unverified",

    "role.missing", "time.window", "policy.affinity",

    "contract.unknown", "contract.unknown_tool", "contract.invalid", "contract.drift",
    "contract.hidden_text", "contract.instructions", "contract.shadow",

    "schema.unknown_argument", "schema.type", "schema.const", "schema.enum", "schema.minimum",
    "schema.maximum", "schema.exclusiveMinimum", "schema.exclusiveMaximum", "schema.multipleOf",
    "schema.minLength", "schema.maxLength", "schema.pattern", "schema.minItems", "schema.maxItems",
    "schema.items", "schema.additionalItems", "schema.unevaluatedItems", "schema.contains",
    "schema.minContains", "schema.maxContains", "schema.uniqueItems", "schema.required",
    "schema.dependentRequired", "schema.dependencies", "schema.minProperties",
    "schema.maxProperties", "schema.propertyNames", "schema.additionalProperties",
    "schema.unevaluatedProperties", "schema.anyOf", "schema.oneOf", "schema.not", "schema.false",

    "argument.required", "argument.forbidden", "argument.type", "argument.case", "argument.equals",
    "argument.one_of", "argument.glob", "argument.regex", "argument.range", "argument.length",
    "argument.schema", "argument.secret", "argument.shell", "argument.option", "argument.sql",

    "path.outside", "path.denied", "path.invalid", "path.unresolved",

    "url.invalid", "url.scheme", "url.host", "url.private",

    "handle.unknown", "handle.expired", "order.missing", "order.forbidden", "rate.exceeded",
    "rate.budget", "service.denied", "service.unavailable", "approval.pending",
    "approval.denied",

    "mask.found", "mask.withheld", "result.too_large", "result.schema", "result.hidden_text",
    "result.instructions", "result.sampling", "result.elicitation", "result.unchecked", "result.unmasked",
    NULL,
};
// clang-format on

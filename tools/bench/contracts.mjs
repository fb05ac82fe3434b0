// The checks that both proxies make.
import { Ajv } from "ajv";

const ajv = new Ajv({ strict: false, validateFormats: false });
/** @type {Map<string, import("ajv").ValidateFunction>} */
const validators = new Map();

/** @param {{name: string, inputSchema: object}[]} tools */
export function learnTools(tools) {
  for (const tool of tools) validators.set(tool.name, ajv.compile(tool.inputSchema));
}

/**
 * @param {{name: string, arguments?: object}} call
 * @returns {object | undefined} The result to answer with, unless the call may pass.
 */
export function refusalOf(call) {
  const validate = validators.get(call.name);
  if (validate?.(call.arguments ?? {})) return undefined;
  const fault = validate ? ajv.errorsText(validate.errors) : "unknown tool";
  return { isError: true, content: [{ type: "text", text: `proxy: ${fault}` }] };
}

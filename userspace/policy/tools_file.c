/* The files that --tools names. */
#include <errno.h>

#include "base/log.h"
#include "mcp/envelope.h"
#include "policy/rules.h"

struct tools_file {
    const char *path;
    struct text source;
};

static unsigned line_at(const struct tools_file *file, const char *position)
{
    unsigned line = 1;

    for (const char *at = file->source.ptr; at < position; at++)
        line += *at == '\n';
    return line;
}

static int add_tool(struct policy *policy, const struct tools_file *file,
                    const struct json_node *definition)
{
    struct contract *contract;
    struct text why;

    int r = contract_set_put(&policy->known_contracts, definition, policy->limits.tools, &contract);
    if (r == -EINVAL)
        return tree_error(file->path, line_at(file, definition->start),
                          "a tool is an object with a \"name\" of 1 to %d bytes", MCP_MAX_NAME);
    if (r == -E2BIG)
        return tree_error(file->path, line_at(file, definition->start),
                          "more than %zu tools (limits.tools) or %zu MiB of them",
                          policy->limits.tools, CONTRACT_SET_MAX_BYTES / MIB);
    if (r < 0)
        return log_errno(r, "cannot read %s", file->path);

    if (r == CONTRACT_REPLACED)
        log_warning("%s: this definition of '%.*s' replaces an earlier, different one", file->path,
                    TEXT_ARGS(contract->name));
    if (r != CONTRACT_SAME && !contract_schema(contract, &policy->limits, &why))
        log_warning("%s: calls to '%.*s' will be refused: %.*s", file->path,
                    TEXT_ARGS(contract->name), TEXT_ARGS(why));
    return 0;
}

static int add_tools(struct policy *policy, const struct tools_file *file,
                     const struct json_node *root)
{
    const struct json_node *result = json_member(root, "result");
    const struct json_node *tools =
        json_is(root, JSON_KIND_ARRAY) ? root : json_member(result ? result : root, "tools");

    if (!json_is(tools, JSON_KIND_ARRAY))
        return tree_error(file->path, line_at(file, root->start),
                          "expected a tools/list response, its result, or an array of tools%s",
                          json_member(root, "inputSchema") ? "; put this one tool in [ ]"
                          : json_member(root, "error")     ? "; this is an error response"
                                                           : "");
    JSON_EACH_ELEMENT(definition, tools) {
        int r = add_tool(policy, file, definition);
        if (r < 0)
            return r;
    }
    return 0;
}

int policy_read_tools_file(struct policy *policy, const char *path)
{
    struct text content = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    int r = policy_files_read(policy->files, path, CONTRACT_SET_MAX_BYTES, &content);
    if (r < 0)
        return log_errno(r, "cannot read the tools file %s", path);
    struct tools_file file = { path, text_skip_bom(content) };
    if (file.source.len == 0)
        return tree_error(path, 1, "the file is empty; expected a tools/list response");
    if (memchr(file.source.ptr, '\0', MIN(file.source.len, 4)))
        return tree_error(path, 1, "the file seems to be UTF-16 or UTF-32; save it as UTF-8");

    const struct json_node *root =
        json_scan(&doc, file.source, contract_nesting(&policy->limits), &failure);
    if (!root)
        return tree_error(path, line_at(&file, file.source.ptr + failure.offset),
                          "cannot be read as JSON: %s", failure.reason);
    policy->has_known_contracts = true;
    return add_tools(policy, &file, root);
}

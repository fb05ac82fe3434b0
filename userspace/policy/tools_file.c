#include "policy/tools_file.h"

#include <errno.h>

#include "base/log.h"
#include "mcp/envelope.h"
#include "policy/definitions.h"
#include "policy/loose_json.h"

struct pinned {
    struct versions versions;
};

#define error_at(file, node, ...)                                                                  \
    tree_error((file)->path, loose_json_line(file, (node)->start), __VA_ARGS__)

static int find_tools(struct loose_json *file, const char *path, struct text content,
                      const struct json_node **ret, const struct json_node **ret_cursor)
{
    if (text_skip_bom(content).len == 0)
        return tree_error(path, 1, "the file is empty; expected a tools/list response");
    if (memchr(content.ptr, '\0', MIN(content.len, 4)))
        return tree_error(path, 1, "the file seems to be UTF-16 or UTF-32; save it as UTF-8");
    const struct json_node *root = loose_json_read(file, path, content);
    if (!root)
        return -EINVAL;

    const struct json_node *result = json_member(root, "result");
    *ret = json_is(root, JSON_KIND_ARRAY) ? root : json_member(result ? result : root, "tools");
    if (ret_cursor)
        *ret_cursor = json_member(result ? result : root, "nextCursor");
    if (json_is(*ret, JSON_KIND_ARRAY))
        return 0;
    return error_at(file, root,
                    "expected a tools/list response, its result, or an array of tools%s",
                    json_member(root, "inputSchema") ? "; put this one tool in [ ]"
                    : json_member(root, "error")     ? "; this is an error response"
                                                     : "");
}

int tools_file_extract(const char *path, struct text content, struct buf *array, bool *has_more)
{
    AUTO(loose_json_free) struct loose_json file = { 0 };
    const struct json_node *tools = NULL, *cursor = NULL;

    if (find_tools(&file, path, content, &tools, &cursor) < 0 || !tools)
        return -EINVAL;
    /* Some servers write an empty cursor for "no more". */
    *has_more = json_is(cursor, JSON_KIND_STRING) && !json_decodes_to(cursor, TEXT(""));
    for (unsigned line = loose_json_line(&file, tools->start); line > 1; line--)
        buf_add_char(array, '\n');
    buf_add_text(array, json_source(tools));
    return array->failed ? log_errno(-ENOMEM, "cannot read %s", path) : 0;
}

/* `add` logs -E2BIG, since it knows the limit. */
static int each_tool(const char *path, struct text content, void *set,
                     int (*add)(void *set, const struct loose_json *file,
                                const struct json_node *definition))
{
    AUTO(loose_json_free) struct loose_json file = { 0 };
    const struct json_node *tools = NULL;

    if (find_tools(&file, path, content, &tools, NULL) < 0 || !tools)
        return -EINVAL;
    JSON_EACH_ELEMENT(definition, tools) {
        int r = add(set, &file, definition);
        if (r == -EINVAL)
            return error_at(&file, definition,
                            "a tool is an object with a \"name\" of 1 to %d bytes", MCP_MAX_NAME);
        if (r < 0)
            return r == -E2BIG ? -EINVAL : log_errno(r, "cannot read %s", path);
    }
    return 0;
}

static void warn_if_unusable(const char *path, struct contract *contract,
                             const struct mcp_limits *limits)
{
    struct text why;

    if (!contract_schema(contract, limits, &why))
        log_warning("%s: calls to '%.*s' will be refused: %.*s", path, TEXT_ARGS(contract->name),
                    TEXT_ARGS(why));
}

static int add_known(void *context, const struct loose_json *file,
                     const struct json_node *definition)
{
    struct policy *policy = context;
    struct contract *contract;

    int r = contract_set_put(&policy->known_contracts, definition, policy->limits.tools, &contract);
    if (r == -E2BIG)
        error_at(file, definition, "more than %zu tools (limits.tools) or %zu MiB of them",
                 policy->limits.tools, CONTRACT_SET_MAX_BYTES / MIB);
    if (r == CONTRACT_REPLACED)
        log_warning("%s: this definition of '%.*s' replaces an earlier, different one", file->path,
                    TEXT_ARGS(contract->name));
    if (r == CONTRACT_ADDED || r == CONTRACT_REPLACED)
        warn_if_unusable(file->path, contract, &policy->limits);
    return r;
}

int policy_read_tools_file(struct policy *policy, const char *path)
{
    struct text content = { 0 };

    int r = policy_files_read(policy->files, path, CONTRACT_SET_MAX_BYTES, &content);
    if (r < 0)
        return log_errno(r, "cannot read the tools file %s", path);
    policy->has_known_contracts = true;
    return each_tool(path, content, policy, add_known);
}

static int add_version(void *versions, const struct loose_json *file,
                       const struct json_node *definition)
{
    int r = versions_add_definition(versions, definition);

    if (r == -E2BIG)
        error_at(file, definition, "more than %d versions of this tool, or %zu MiB of definitions",
                 MAX_VERSIONS, VERSIONS_MAX_BYTES / MIB);
    return r;
}

int tools_file_add_versions(const char *path, struct text content, struct versions *versions)
{
    return each_tool(path, content, versions, add_version);
}

static void pinned_free(void *pinned)
{
    versions_free(&((struct pinned *)pinned)->versions);
}

/* The policy's limits may be yet to come. */
static void warn_of_unusable(const char *path, const struct versions *versions)
{
    static const struct mcp_limits widest = { .schema_bytes = VERSIONS_MAX_BYTES };

    VERSIONS_EACH(contract, versions)
        warn_if_unusable(path, contract, &widest);
}

int read_contracts(const struct field *field, void *server)
{
    struct pinned *pinned = arena_alloc(field->arena, 1, sizeof(*pinned));
    struct string_list names = { 0 };

    if (!pinned || policy_own(field->policy, pinned_free, pinned) < 0)
        return field_error(field, "out of memory");
    int r = field_read_strings(field, &names);
    if (r == 0 && names.count == 0)
        return field_error(field, "'contracts' needs at least one file");
    for (size_t i = 0; i < names.count && r == 0; i++) {
        const char *path;
        struct text content;
        r = field_read_file(field, names.items[i], CONTRACT_SET_MAX_BYTES, &path, &content);
        if (r == 0)
            r = tools_file_add_versions(path, content, &pinned->versions);
    }
    if (r == 0)
        warn_of_unusable(field->path, &pinned->versions);
    ((struct policy_server *)server)->pinned = pinned;
    return r;
}

const struct versions *policy_server_contracts(const struct policy_server *server)
{
    return server->pinned ? &server->pinned->versions : NULL;
}

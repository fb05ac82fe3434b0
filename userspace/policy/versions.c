#include "policy/versions.h"

#include <errno.h>

/* Counting the bookkeeping too caps the number of tools. */
static size_t weight_of(const struct contract *contract)
{
    return sizeof(*contract) + sizeof(struct tool_versions) + contract->definition.len;
}

void versions_free(struct versions *versions)
{
    TABLE_EACH(entry, &versions->by_name) {
        struct tool_versions *tool = entry->value;
        for (size_t i = 0; i < tool->count; i++)
            contract_free(tool->items[i]);
        free(tool);
    }
    table_free(&versions->by_name);
    *versions = (struct versions){ 0 };
}

const struct tool_versions *versions_of(const struct versions *versions, struct text name)
{
    return versions ? table_get(&versions->by_name, name) : NULL;
}

/* The tool's count if it has no such version. */
static size_t position_of(const struct tool_versions *tool, const struct contract *contract)
{
    size_t position = 0;

    while (position < tool->count && !contract_equal(tool->items[position], contract))
        position++;
    return position;
}

bool versions_have(const struct versions *versions, const struct contract *contract)
{
    const struct tool_versions *tool = versions_of(versions, contract->name);
    return tool && position_of(tool, contract) < tool->count;
}

bool versions_equal(const struct versions *a, const struct versions *b)
{
    VERSIONS_EACH(contract, a)
        if (!versions_have(b, contract))
            return false;
    return a->count == b->count;
}

int versions_add(struct versions *versions, const struct contract *contract)
{
    struct tool_versions *tool = table_get(&versions->by_name, contract->name);

    if (tool && position_of(tool, contract) < tool->count)
        return 0;
    if ((tool && tool->count == MAX_VERSIONS) ||
        versions->bytes + weight_of(contract) > VERSIONS_MAX_BYTES)
        return -E2BIG;
    AUTO(contract_freep) struct contract *copy = contract_share(contract);
    if (!tool) {
        tool = calloc(1, sizeof(*tool));
        if (!tool || table_put(&versions->by_name, contract->name, tool) < 0) {
            free(tool);
            return -ENOMEM;
        }
    }
    tool->items[tool->count++] = MOVE(copy);
    versions->count++;
    versions->bytes += weight_of(contract);
    return 0;
}

int versions_add_all(struct versions *versions, const struct versions *others)
{
    VERSIONS_EACH(contract, others) {
        int r = versions_add(versions, contract);
        if (r < 0)
            return r;
    }
    return 0;
}

int versions_add_definition(struct versions *versions, const struct json_node *definition)
{
    AUTO(contract_freep) struct contract *contract = NULL;

    int r = contract_read(definition, &contract);
    return r < 0 ? r : versions_add(versions, contract);
}

int versions_add_array(struct versions *versions, const struct json_node *definitions)
{
    if (!json_is(definitions, JSON_KIND_ARRAY))
        return -EINVAL;
    JSON_EACH_ELEMENT(definition, definitions) {
        int r = versions_add_definition(versions, definition);
        if (r < 0)
            return r;
    }
    return 0;
}

void versions_remove(struct versions *versions, const struct contract *contract)
{
    struct tool_versions *tool = table_get(&versions->by_name, contract->name);
    size_t position = tool ? position_of(tool, contract) : 0;

    if (!tool || position == tool->count)
        return;
    struct contract *removed = tool->items[position];
    tool->count--;
    memmove(tool->items + position, tool->items + position + 1,
            (tool->count - position) * sizeof(*tool->items));
    if (tool->count == 0)
        free(table_remove(&versions->by_name, removed->name));
    versions->count--;
    versions->bytes -= weight_of(removed);
    contract_free(removed);
}

void versions_write(const struct versions *versions, struct buf *out)
{
    const char *separator = "\n";

    buf_add_char(out, '[');
    VERSIONS_EACH(contract, versions) {
        buf_add_string(out, separator);
        buf_add_text(out, contract->definition);
        separator = ",\n";
    }
    buf_add_char(out, ']');
}

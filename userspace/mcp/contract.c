#include "mcp/contract.h"

#include <errno.h>

#include "mcp/envelope.h"

static void contract_free(struct contract *contract)
{
    if (contract->compiled)
        schema_free(contract->compiled);
    buf_free(&contract->why_invalid);
    free(contract);
}
DEFINE_AUTO(struct contract *, contract_free)

static int hash_definition(const struct json_node *definition, struct digest *ret)
{
    AUTO(buf_free) struct buf canonical = { 0 };

    json_add_canonical(&canonical, definition);
    return canonical.failed ? -ENOMEM : digest_of(buf_text(&canonical), ret);
}

static unsigned hints_of(const struct json_node *annotations)
{
    unsigned hints =
        json_is(json_member(annotations, "openWorldHint"), JSON_KIND_FALSE) ? 0 : HINT_OPEN_WORLD;

    if (json_is(json_member(annotations, "readOnlyHint"), JSON_KIND_TRUE))
        return hints | HINT_READ_ONLY;
    if (json_is(json_member(annotations, "destructiveHint"), JSON_KIND_FALSE))
        return hints | HINT_WRITES;
    return hints | HINT_WRITES | HINT_DESTRUCTIVE;
}

static struct contract *contract_new(struct text name, const struct json_node *definition,
                                     const struct digest *hash)
{
    struct contract *contract = calloc(1, sizeof(*contract) + definition->len + name.len);
    if (!contract)
        return NULL;

    char *source = memcpy(contract->storage, definition->start, definition->len);
    contract->definition = (struct text){ source, definition->len };
    contract->name =
        (struct text){ memcpy(source + definition->len, name.ptr, name.len), name.len };
    contract->hash = *hash;
    contract->hints = hints_of(json_member(definition, "annotations"));

    const struct json_node *schema = json_member(definition, "inputSchema");
    if (schema && !json_is(schema, JSON_KIND_NULL))
        contract->input_schema =
            (struct text){ source + (schema->start - definition->start), schema->len };
    return contract;
}

static int compile(struct contract *contract, const struct mcp_limits *limits)
{
    static const struct schema_options options = { .dialect = SCHEMA_2020_12 };
    struct buf *why = &contract->why_invalid;

    if (contract->input_schema.len == 0) {
        buf_add_string(why, "the definition has no inputSchema");
        return -EINVAL;
    }
    if (contract->input_schema.len > limits->schema_bytes) {
        buf_printf(why, "the schema has %zu bytes, and limits.schema_size is %zu",
                   contract->input_schema.len, limits->schema_bytes);
        return -EFBIG;
    }
    return schema_compile(contract->input_schema, &options, &contract->compiled, why);
}

const struct schema *contract_schema(struct contract *contract, const struct mcp_limits *limits,
                                     struct text *why)
{
    /* A lack of memory may pass, so that failure alone is not remembered. */
    if (!contract->compiled && contract->why_invalid.len == 0 &&
        compile(contract, limits) == -ENOMEM)
        buf_clear(&contract->why_invalid);
    *why = contract->why_invalid.len ? buf_text(&contract->why_invalid) : TEXT("out of memory");
    return contract->compiled;
}

void contract_set_free(struct contract_set *set)
{
    TABLE_EACH(entry, &set->by_name)
        contract_free(entry->value);
    table_free(&set->by_name);
    set->bytes = 0;
}

int contract_set_put(struct contract_set *set, const struct json_node *definition, size_t max_count,
                     struct contract **ret)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *name_node = json_member(definition, "name");
    struct text name =
        json_is(name_node, JSON_KIND_STRING) ? json_decode(name_node, &scratch) : TEXT("");
    if (name.len == 0 || name.len > MCP_MAX_NAME)
        return -EINVAL;

    struct digest hash;
    int r = hash_definition(definition, &hash);
    if (r < 0)
        return r;
    struct contract *old = contract_set_get(set, name);
    if (old && strcmp(old->hash.text, hash.text) == 0) {
        *ret = old;
        return CONTRACT_SAME;
    }

    size_t bytes = set->bytes - (old ? old->definition.len : 0) + definition->len;
    if (bytes > CONTRACT_SET_MAX_BYTES || (!old && set->by_name.count >= max_count))
        return -E2BIG;
    AUTO(contract_freep) struct contract *contract = contract_new(name, definition, &hash);
    if (!contract || table_put(&set->by_name, name, contract) < 0)
        return -ENOMEM;
    set->bytes = bytes;
    contract->listing = old ? old->listing : 0;
    *ret = MOVE(contract);
    if (!old)
        return CONTRACT_ADDED;
    contract_free(old);
    return CONTRACT_REPLACED;
}

void contract_set_remove(struct contract_set *set, struct contract *contract)
{
    table_remove(&set->by_name, contract->name);
    set->bytes -= contract->definition.len;
    contract_free(contract);
}

#include "mcp/contract.h"

#include <errno.h>

#include "mcp/envelope.h"

/* Every contract, by the keyed hash of its definition's text. */
static struct table pool;

static void forget_compilation(struct contract *contract)
{
    schema_free(MOVE(contract->compiled));
    buf_free(&contract->why_invalid);
}

void contract_free(struct contract *contract)
{
    if (!contract || --contract->owners > 0)
        return;
    if (contract->pool_key)
        table_remove(&pool, TABLE_KEY(contract->pool_key));
    if (pool.count == 0)
        table_free(&pool);
    forget_compilation(contract);
    free(contract);
}

struct contract *contract_share(const struct contract *contract)
{
    struct contract *shared = (struct contract *)contract;

    shared->owners++;
    return shared;
}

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

/* The original's texts may lie anywhere, so long as its schema is inside its definition. */
static struct contract *copy_of(const struct contract *original)
{
    struct text name = original->name, definition = original->definition;
    struct text schema = original->input_schema;
    struct contract *contract = calloc(1, sizeof(*contract) + definition.len + name.len);
    if (!contract)
        return NULL;

    char *source = memcpy(contract->storage, definition.ptr, definition.len);
    contract->definition = (struct text){ source, definition.len };
    contract->name = (struct text){ memcpy(source + definition.len, name.ptr, name.len), name.len };
    contract->owners = 1;
    contract->hash = original->hash;
    contract->hints = original->hints;
    if (schema.len)
        contract->input_schema =
            (struct text){ source + (schema.ptr - definition.ptr), schema.len };
    return contract;
}

static int read_anew(const struct json_node *definition, struct contract **ret)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *name = json_member(definition, "name");
    const struct json_node *schema = json_member(definition, "inputSchema");
    struct contract borrowed = {
        .name = json_is(name, JSON_KIND_STRING) ? json_decode(name, &scratch) : TEXT(""),
        .definition = json_source(definition),
        .input_schema = schema && !json_is(schema, JSON_KIND_NULL) ? json_source(schema) : TEXT(""),
        .hints = hints_of(json_member(definition, "annotations")),
    };

    if (borrowed.name.len == 0 || borrowed.name.len > MCP_MAX_NAME)
        return -EINVAL;
    int r = hash_definition(definition, &borrowed.hash);
    if (r < 0)
        return r;
    *ret = copy_of(&borrowed);
    return *ret ? 0 : -ENOMEM;
}

int contract_read(const struct json_node *definition, struct contract **ret)
{
    uint64_t key = table_hash(json_source(definition)) | 1;
    const struct contract *pooled = table_get(&pool, TABLE_KEY(key));

    if (pooled && text_equal(pooled->definition, json_source(definition))) {
        *ret = contract_share(pooled);
        return 0;
    }
    int r = read_anew(definition, ret);
    if (r == 0 && !pooled && table_put(&pool, TABLE_KEY(key), *ret) == 0)
        (*ret)->pool_key = key;
    return r;
}

bool contract_awaits_compiling(const struct contract *contract, const struct mcp_limits *limits)
{
    return !contract->compiled && contract->why_invalid.len == 0 &&
           contract->input_schema.len <= limits->schema_bytes;
}

int contract_compile_schema(struct text input_schema, struct schema **ret, struct buf *why)
{
    static const struct schema_options options = { .dialect = SCHEMA_2020_12, .old_tuples = true };

    return schema_compile(input_schema, &options, ret, why);
}

void contract_adopt_schema(struct contract *contract, struct schema *compiled)
{
    forget_compilation(contract);
    contract->compiled = compiled;
    contract->excess = 0;
}

static int compile(struct contract *contract, const struct mcp_limits *limits)
{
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
    return contract_compile_schema(contract->input_schema, &contract->compiled, why);
}

const struct schema *contract_schema(struct contract *contract, const struct mcp_limits *limits,
                                     struct text *why)
{
    /* The limit can change with a reload. */
    size_t len = contract->input_schema.len, excess = len - MIN(len, limits->schema_bytes);
    if (excess != contract->excess) {
        forget_compilation(contract);
        contract->excess = excess;
    }
    /* A lack of memory may pass, so that failure alone is not remembered. */
    if (!contract->compiled && contract->why_invalid.len == 0 &&
        compile(contract, limits) == -ENOMEM)
        buf_clear(&contract->why_invalid);
    *why = contract->why_invalid.len ? buf_text(&contract->why_invalid) : TEXT("out of memory");
    return contract->compiled;
}

/* Pins keep a definition long after its servers have gone, and count only its text. */
static void leave_set(struct contract *contract)
{
    if (--contract->sets == 0)
        forget_compilation(contract);
    contract_free(contract);
}

void contract_set_free(struct contract_set *set)
{
    TABLE_EACH(entry, &set->by_name)
        leave_set(entry->value);
    table_free(&set->by_name);
    set->bytes = 0;
}

int contract_set_put(struct contract_set *set, const struct json_node *definition, size_t max_count,
                     struct contract **ret)
{
    AUTO(contract_freep) struct contract *contract = NULL;

    int r = contract_read(definition, &contract);
    if (r < 0)
        return r;
    struct contract *old = contract_set_get(set, contract->name);
    if (old && contract_equal(old, contract)) {
        *ret = old;
        return CONTRACT_SAME;
    }

    size_t bytes = set->bytes - (old ? old->definition.len : 0) + definition->len;
    if (bytes > CONTRACT_SET_MAX_BYTES || (!old && set->by_name.count >= max_count))
        return -E2BIG;
    if (table_put(&set->by_name, contract->name, contract) < 0)
        return -ENOMEM;
    set->bytes = bytes;
    contract->sets++;
    *ret = MOVE(contract);
    if (!old)
        return CONTRACT_ADDED;
    leave_set(old);
    return CONTRACT_REPLACED;
}

void contract_set_remove(struct contract_set *set, struct contract *contract)
{
    table_remove(&set->by_name, contract->name);
    set->bytes -= contract->definition.len;
    leave_set(contract);
}

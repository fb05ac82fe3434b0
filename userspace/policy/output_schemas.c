#include "policy/output_schemas.h"

#include <errno.h>

#include "policy/ledger.h"

#define MAX_SCHEMAS 4096
#define MAX_SOURCE_BYTES (4 * MIB)

static void output_schema_free(struct output_schema *schema)
{
    if (schema->compiled)
        schema_free(schema->compiled);
    free(schema);
}
DEFINE_AUTO(struct output_schema *, output_schema_free)

static void drop_oldest(struct output_schemas *schemas)
{
    struct table *table = &schemas->by_contract_hash;
    struct output_schema *schema = table_remove(table, key_of_entry(table->first));

    schemas->bytes -= schema->bytes;
    output_schema_free(schema);
}

/* Returns false only for a lack of memory, which may pass and so is not remembered. */
static bool compile(struct output_schema *schema, const struct contract *contract,
                    const struct mcp_limits *limits)
{
    static const struct schema_options options = { .dialect = SCHEMA_2020_12, .old_tuples = true };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf why = { 0 };
    struct json_failure failure;

    const struct json_node *root = json_scan(&doc, contract->definition, JSON_MAX_DEPTH, &failure);
    const struct json_node *source = json_member(root, "outputSchema");
    schema->is_declared = source && !json_is(source, JSON_KIND_NULL);
    if (!schema->is_declared || source->len > limits->schema_bytes)
        return root;
    schema->bytes = source->len;
    return schema_compile(json_source(source), &options, &schema->compiled, &why) != -ENOMEM;
}

const struct output_schema *output_schema_of(struct output_schemas *schemas,
                                             const struct contract *contract,
                                             const struct mcp_limits *limits)
{
    struct table *table = &schemas->by_contract_hash;
    const struct output_schema *known = table_get(table, text_of(contract->hash.text));
    if (known)
        return known;

    AUTO(output_schema_freep) struct output_schema *schema = calloc(1, sizeof(*schema));
    if (!schema || !compile(schema, contract, limits))
        return NULL;
    while (table->first &&
           (table->count == MAX_SCHEMAS || schemas->bytes + schema->bytes > MAX_SOURCE_BYTES))
        drop_oldest(schemas);
    if (table_put(table, text_of(contract->hash.text), schema) < 0)
        return NULL;
    schemas->bytes += schema->bytes;
    return MOVE(schema);
}

void output_schemas_free(struct output_schemas *schemas)
{
    while (schemas->by_contract_hash.first)
        drop_oldest(schemas);
    table_free(&schemas->by_contract_hash);
    *schemas = (struct output_schemas){ 0 };
}

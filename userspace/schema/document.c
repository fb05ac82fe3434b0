/* Schema documents, and the dialects that they declare. */
#include "schema/compiler.h"

#include "schema/uri.h"

#define MAX_DOCUMENTS 1024
#define MAX_META_SCHEMA_CHAIN 8

const struct json_node *schema_add_document(struct compiler *c, struct text uri, struct text source)
{
    struct document *document = schema_allocate(c, 1, sizeof(*document));
    struct json_failure failure;

    if (!document || !schema_keep_text(c, uri, &document->uri) ||
        !schema_keep_text(c, text_skip_bom(source), &source))
        return NULL;
    document->next = c->schema->documents;
    c->schema->documents = document;
    const struct json_node *root = json_scan(&document->json, source, MAX_SCHEMA_DEPTH, &failure);
    if (!root)
        schema_reject(c, NULL, "%s is not JSON: %s at byte %zu",
                      uri.len ? document->uri.ptr : "the schema", failure.reason, failure.offset);
    return schema_account(c, document->json.node_capacity * sizeof(*root)) ? root : NULL;
}

const struct json_node *schema_load_document(struct compiler *c, struct text uri)
{
    AUTO(buf_free) struct buf source = { 0 };
    const struct json_node *root = table_get(&c->documents_by_uri, uri);

    if (root || !c->options->load || uri.len == 0 || memchr(uri.ptr, '\0', uri.len))
        return root;
    if (c->documents_by_uri.count == MAX_DOCUMENTS) {
        schema_reject(c, NULL, "the schema refers to over %d documents", MAX_DOCUMENTS);
        return NULL;
    }
    if (!schema_keep_text(c, uri, &uri) ||
        c->options->load(c->options->context, uri.ptr, &source) < 0)
        return NULL;
    root = schema_add_document(c, uri, buf_text(&source));
    if (root && table_put(&c->documents_by_uri, uri, (void *)root) < 0)
        schema_out_of_memory(c);
    return c->error ? NULL : root;
}

/* Generators get the scheme wrong in both directions, and nothing is fetched, so either will do. */
static bool is_standard_dialect(struct text uri, struct dialect *dialect)
{
    static const char *const addresses[] = {
        [SCHEMA_2020_12] = "://json-schema.org/draft/2020-12/schema",
        [SCHEMA_2019_09] = "://json-schema.org/draft/2019-09/schema",
        [SCHEMA_DRAFT_07] = "://json-schema.org/draft-07/schema",
    };

    if (!text_starts_with(uri, TEXT("http")))
        return false;
    uri = text_skip(uri, strlen(text_starts_with(uri, TEXT("https")) ? "https" : "http"));
    for (size_t draft = 0; draft < ARRAY_SIZE(addresses); draft++) {
        if (text_is(uri, addresses[draft])) {
            *dialect = (struct dialect){ draft, VOCABULARY_ALL, false };
            return true;
        }
    }
    return false;
}

/* 0 for one that we lack, such as those that make `format` an assertion. */
static unsigned vocabulary_named(const struct json_node *uri)
{
#define IN_2019(name) "https://json-schema.org/draft/2019-09/vocab/" name
#define IN_2020(name) "https://json-schema.org/draft/2020-12/vocab/" name
    static const struct {
        const char *uri;
        unsigned vocabularies;
    } known[] = {
        { IN_2020("core"), VOCABULARY_CORE },
        { IN_2020("applicator"), VOCABULARY_APPLICATOR },
        { IN_2020("unevaluated"), VOCABULARY_UNEVALUATED },
        { IN_2020("validation"), VOCABULARY_VALIDATION },
        { IN_2020("meta-data"), VOCABULARY_CORE },
        { IN_2020("format-annotation"), VOCABULARY_CORE },
        { IN_2020("content"), VOCABULARY_CORE },
        { IN_2019("core"), VOCABULARY_CORE },
        { IN_2019("applicator"), VOCABULARY_APPLICATOR | VOCABULARY_UNEVALUATED },
        { IN_2019("validation"), VOCABULARY_VALIDATION },
        { IN_2019("meta-data"), VOCABULARY_CORE },
        { IN_2019("content"), VOCABULARY_CORE },
    };

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (json_decodes_to(uri, text_of(known[i].uri)))
            return known[i].vocabularies;
    return 0;
}

static bool read_vocabularies(struct compiler *c, const struct json_node *meta_schema,
                              struct dialect *dialect)
{
    const struct json_node *listed = json_member(meta_schema, "$vocabulary");

    dialect->vocabularies = VOCABULARY_ALL;
    if (!listed || dialect->draft == SCHEMA_DRAFT_07)
        return true;
    if (listed->kind != JSON_KIND_OBJECT)
        return schema_reject(c, listed, "expected an object");
    dialect->vocabularies = VOCABULARY_CORE;
    JSON_EACH_MEMBER(key, listed) {
        unsigned vocabularies = vocabulary_named(key);
        if (!vocabularies && !json_is(key + 1, JSON_KIND_FALSE))
            return schema_reject(c, key, "this vocabulary is required but not supported");
        dialect->vocabularies |= vocabularies;
    }
    return true;
}

static bool read_dialect(struct compiler *c, const struct json_node *name, unsigned depth,
                         struct dialect *dialect)
{
    struct text uri;

    if (!schema_keep_string(c, name, &uri))
        return false;
    schema_uri_take_fragment(&uri);
    if (is_standard_dialect(uri, dialect))
        return true;

    const struct json_node *meta_schema = schema_load_document(c, uri);
    const struct json_node *its_dialect = json_member(meta_schema, "$schema");
    if (!meta_schema || depth == MAX_META_SCHEMA_CHAIN)
        return schema_reject(c, name,
                             "unsupported dialect \"%.*s\"; use 2020-12, 2019-09 or draft-07",
                             TEXT_ARGS(text_clip(uri, MAX_QUOTED_BYTES)));
    return (!its_dialect || read_dialect(c, its_dialect, depth + 1, dialect)) &&
           read_vocabularies(c, meta_schema, dialect);
}

bool schema_read_dialect(struct compiler *c, const struct json_node *uri, struct dialect *dialect)
{
    dialect->old_tuples = false;
    return read_dialect(c, uri, 0, dialect);
}

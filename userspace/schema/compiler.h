/* The state of one compilation. Its functions return false or NULL on failure, having recorded
 * the first error and its explanation. */
#pragma once

#include "base/table.h"
#include "schema/program.h"

/* Nesting in a schema's text; each level of an instance takes at least two. */
#define MAX_SCHEMA_DEPTH 512
#define MAX_QUOTED_BYTES 200

struct compiler {
    struct schema *schema;
    const struct schema_options *options;
    int error;
    struct buf *why;
    struct subschema *queue, **queue_end;
    size_t program_bytes;
    struct table resources_by_uri;
    struct table documents_by_uri;
    struct table regexes_by_source;
    struct table notes;
    struct buf note_key, scratch;
};

/* What the compiler remembers about a node, or about a name under a node. */
enum note {
    NOTE_SUBSCHEMA,
    NOTE_RESOURCE,
    NOTE_ANCHOR,
    NOTE_DYNAMIC_ANCHOR,
    NOTE_CHILD,
    NOTE_CHILDREN_NOTED,
};

/* compiler.c */
PRINTF(3)
bool schema_reject(struct compiler *c, const struct json_node *where, const char *format, ...);
bool schema_out_of_memory(struct compiler *c);
bool schema_account(struct compiler *c, size_t bytes);
void *schema_allocate(struct compiler *c, size_t count, size_t size);
bool schema_keep_text(struct compiler *c, struct text text, struct text *ret);
bool schema_keep_string(struct compiler *c, const struct json_node *string, struct text *ret);
bool schema_put_note(struct compiler *c, enum note note, const struct json_node *node,
                     struct text name, const void *value);
void *schema_get_note(struct compiler *c, enum note note, const struct json_node *node,
                      struct text name);

/* The one subschema for `node`, queued for compiling if it is new. */
struct subschema *schema_subschema_at(struct compiler *c, const struct json_node *node,
                                      const struct resource *enclosing);

/* document.c */
const struct json_node *schema_add_document(struct compiler *c, struct text uri,
                                            struct text source);

/* NULL without an error if there is no such document, which each caller words in its own way. */
const struct json_node *schema_load_document(struct compiler *c, struct text uri);

/* Changes `dialect` to the one that `uri`, the value of a $schema, names. */
bool schema_read_dialect(struct compiler *c, const struct json_node *uri, struct dialect *dialect);

/* resource.c */
const struct resource *schema_index_document(struct compiler *c, struct text uri,
                                             const struct json_node *root, struct dialect dialect);

/* Finds the target of the reference `op`, and its anchor if the reference is dynamic. */
struct subschema *schema_resolve(struct compiler *c, const struct resource *base, struct op *op);

/* operations.c */
bool schema_compile_subschema(struct compiler *c, struct subschema *subschema);

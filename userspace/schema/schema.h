/* JSON Schema, compiled once and then run against scanned documents. */
#pragma once

#include "json/json.h"

enum schema_dialect {
    SCHEMA_2020_12,
    SCHEMA_2019_09,
    SCHEMA_DRAFT_07,
};

struct schema_options {
    enum schema_dialect dialect; /* where there is no $schema */
    /* Appends the document that `uri` names and returns 0, or returns a negative errno. Without
     * it, a reference to another document fails to compile. */
    int (*load)(void *context, const char *uri, struct buf *document);
    void *context;
    /* Where there is no $schema, an array under `items`, which 2020-12 would reject, means what it
     * did before then. */
    bool old_tuples;
    bool no_jit; /* interpret patterns, as happens anyway where executable memory is refused */
};

struct schema;

/* Copies what it needs from `source`; `options` may be NULL. On failure returns a negative errno
 * and explains in `why`. */
int schema_compile(struct text source, const struct schema_options *options, struct schema **ret,
                   struct buf *why);
void schema_free(struct schema *schema);
DEFINE_AUTO(struct schema *, schema_free)

/* Whether the root is an object with members, none of which is a keyword or an annotation. */
bool schema_has_no_known_keyword(const struct schema *schema);

enum schema_flags {
    /* Refuse members that no applicable subschema declares; docs/contracts.md has the rule. */
    SCHEMA_REFUSE_INVENTED = 1 << 0,
    /* A required property that has a `default` may be absent. */
    SCHEMA_DEFAULTS_SATISFY_REQUIRED = 1 << 1,
    /* Pass over invented members and those that `additionalProperties: false` or
     * `unevaluatedProperties: false` bans, and list them in `unknown`. The result is valid only if
     * the instance is valid without them. */
    SCHEMA_COLLECT_UNKNOWN = 1 << 2,
};

#define SCHEMA_DEFAULT_STEPS 20000000

/* Valid until the validator's next use. No text in it quotes a value of the instance. */
struct schema_result {
    bool valid;
    const char *rule;        /* static: "schema." and a keyword, "unknown_argument" or "budget" */
    struct text pointer;     /* to the fault; for a missing or unknown member, to that member */
    struct text reason;      /* "expected number, got string" */
    struct text mend;        /* what to send instead, in a sentence for the model */
    bool ran_short;          /* with more steps or memory, the result might be another */
    bool takes_no_arguments; /* an invented member of a top level that declares none */
    const struct json_node *const *unknown; /* keys, in document order */
    size_t unknown_count;
};

/* Working memory for one thread, reused so that a valid instance costs no allocation. */
struct schema_validator;
struct schema_validator *schema_validator_new(void);
void schema_validator_free(struct schema_validator *validator);
DEFINE_AUTO(struct schema_validator *, schema_validator_free)

/* A set of keywords whose failures are passed over. This is the set for a result's `rule`; it is
 * empty for those that no one keyword is behind. */
uint64_t schema_excuse_for(const char *rule);

/* As schema_validate(), but goes on past the `excuses`, to any other fault. An excuse holds only
 * where its rule would have been reported: it changes the outcome of no `not`, `if` or `contains`,
 * and opens no branch of an anyOf or oneOf but the one that the value was meant for. */
const struct schema_result *schema_validate_excusing(struct schema_validator *validator,
                                                     const struct schema *schema,
                                                     const struct json_node *instance,
                                                     unsigned flags, uint64_t max_steps,
                                                     uint64_t excuses);

/* Running out of steps or memory is an invalid result, with the rule "schema.budget". A
 * hostile schema can take up to 1 MiB of the calling thread's stack. */
const struct schema_result *schema_validate(struct schema_validator *validator,
                                            const struct schema *schema,
                                            const struct json_node *instance, unsigned flags,
                                            uint64_t max_steps);

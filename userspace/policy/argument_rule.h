/* The rules under one pointer of `arguments`, and what they share. Private to this folder. */
#pragma once

#include "policy/guard.h"
#include "schema/budget.h"
#include "schema/schema.h"

#define TYPE_BIT(kind) (1U << (kind))
#define TYPE_STRING TYPE_BIT(JSON_KIND_STRING)
#define TYPE_NUMBER TYPE_BIT(JSON_KIND_NUMBER)
#define TYPE_ARRAY TYPE_BIT(JSON_KIND_ARRAY)
#define TYPE_OBJECT TYPE_BIT(JSON_KIND_OBJECT)
#define TYPE_BOOLEAN (TYPE_BIT(JSON_KIND_FALSE) | TYPE_BIT(JSON_KIND_TRUE))
#define TYPE_ANY (~0U)

/* One run of a guard over a call's arguments. */
struct inspection {
    struct call *call;
    struct budget budget;
    unsigned line;                 /* of the rule being applied */
    const struct json_node *value; /* that it is applied to */
    struct text string;            /* the value decoded, if it is a string */
    struct buf value_scratch;
    struct buf key_scratch;
};

struct argument_rule {
    struct argument_rule *next;
    const struct argument_rule_kind *kind;
    void *data;
    unsigned types; /* that can pass; a reader may narrow the kind's, or leave 0 to drop the rule */
    unsigned line;
};

struct argument_rule_kind {
    const char *key;
    int (*read)(const struct field *field, struct argument_rule *rule);
    void (*check)(const void *data, struct inspection *inspection);
    /* As for a guard. Either may be NULL. */
    int (*verify)(const struct argument_rule *rule, const struct guard *guard,
                  struct policy *policy, struct policy_server *server);
    bool (*is_active)(const struct argument_rule *rule, const struct call *call);
    unsigned types;
    bool takes_member_names; /* under `**` it is shown those too, as strings */
};

/* Lists that end with a NULL key. */
extern const struct argument_rule_kind argument_path_rules[];
extern const struct argument_rule_kind argument_text_rules[];
extern const struct argument_rule_kind argument_url_rules[];
extern const struct argument_rule_kind argument_value_rules[];

void inspection_free(struct inspection *inspection);

static inline bool inspection_is_over(const struct inspection *inspection)
{
    return call_is_refused(inspection->call) || inspection->budget.exhausted;
}

/* Whether an objection under `rule` would change anything, and so is worth putting into words. */
bool inspection_heeds(const struct inspection *inspection, const char *rule);

/* Objects to the current value, or with `objection.pointer` to what lies that far below it. */
void inspection_object(struct inspection *inspection, struct objection objection);
void inspection_refuse(struct inspection *inspection, const char *rule, const char *reason,
                       const char *mend);

/* The same, with a mend that is `lead` and then the list. */
void inspection_refuse_listing(struct inspection *inspection, const char *rule, const char *reason,
                               const char *lead, const struct string_list *list);

/* False, from then on, once the budget has run out. */
bool inspection_spend(struct inspection *inspection, uint64_t steps);

/* Memory that lasts as long as the ruling, charged to the budget. NULL ends the inspection. */
char *inspection_alloc(struct inspection *inspection, size_t size);

/* These charge the budget, and are false once it has run out. */
bool inspection_glob_matches(struct inspection *inspection, const char *glob, struct text text);
bool inspection_any_glob_matches(struct inspection *inspection, const struct string_list *globs,
                                 struct text text);

/* Refuses the call if the budget has run out. */
void inspection_finish(struct inspection *inspection);

/* Gives the rule zeroed data. NULL, and logged, on failure. */
void *argument_rule_alloc(const struct field *field, struct argument_rule *rule, size_t size);

/* `mask` and `results`, as an entry has them once its presets are merged in. Private to this
 * folder. */
#pragma once

#include "detect/mask.h"
#include "policy/values.h"

/* The keys of `results` that take an action. */
enum result_check {
    RESULT_OUTPUT_SCHEMA,
    RESULT_HIDDEN_TEXT,
    RESULT_INSTRUCTIONS,
    RESULT_SAMPLING,
    RESULT_ELICITATION,
    RESULT_CHECKS,
};

/* 0 is unset, and a greater value is stricter. */
enum result_action {
    RESULT_ALLOW = 1,
    RESULT_RECORD,
    RESULT_DENY,
};

struct result_rules {
    struct mask_config mask;
    struct setting masking; /* 1 if there is a detector or a pattern */
    struct setting style;   /* an enum mask_style, plus one */
    struct setting withhold;
    struct setting max_size; /* in bytes */
    struct setting checks[RESULT_CHECKS];
    struct scanner *scanner; /* shared by the entries that mask alike */
};

/* Both take a struct policy_server. */
int read_mask(const struct field *field, void *server);
int read_results(const struct field *field, void *server);

/* Merges the presets' rules into an entry's own, which become NULL if they come to nothing. */
int result_rules_settle(struct policy *policy, struct policy_server *server);

/* Each ends with NULL, and is in the order of its enum. */
extern const char *const result_check_keys[];
extern const char *const result_action_words[];
extern const char *const mask_style_words[];

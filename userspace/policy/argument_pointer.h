/* A JSON Pointer with wildcards, and the rules for the values that it reaches. Private to this
 * folder. */
#pragma once

#include "policy/argument_rule.h"

enum step_kind {
    STEP_NAME,
    STEP_SUFFIX, /* `*name` */
    STEP_ANY,    /* `*` */
    STEP_DEEP,   /* `**` */
};

struct pointer_step {
    enum step_kind kind;
    struct text name;
    size_t index;     /* that the name spells, or SIZE_MAX */
    const char *rest; /* of the pointer as written, from this step on */
};

struct argument_pointer {
    struct argument_pointer *next;
    struct pointer_step *steps;
    size_t step_count;
    bool deep; /* it has a `**` */
    bool required;
    bool forbidden;
    bool nullable;
    struct argument_rule *rules;
    unsigned line;
};

/* Reads the field's name into `steps`. */
int argument_pointer_parse(const struct field *field, struct argument_pointer *pointer);

/* Reads the field's value into the rest. Without steps, the rules are for `arguments` itself. */
int argument_pointer_read_rules(const struct field *field, struct argument_pointer *pointer);

void argument_pointer_check(const struct argument_pointer *pointer, struct inspection *inspection);

/* Finds what a tool's definition says to the model behind its user's back. All of it takes linear
 * time, and describes what it found with a static noun phrase, or NULL for nothing. */
#pragma once

#include "json/json.h"

enum poison_kind {
    POISON_HIDDEN_TEXT,
    POISON_INSTRUCTIONS,
    POISON_KINDS,
};

struct poison {
    const char *what;
    const struct json_node *where; /* a string or a key */
};

/* The first of each kind among all strings and keys. Returns 0 or -ENOMEM. */
int poison_scan(const struct json_node *definition, struct poison found[POISON_KINDS]);

/* In a regular expression, control characters are ordinary. */
const char *poison_find_hidden(struct text text, bool is_regex);

const char *poison_find_instructions(struct text text);

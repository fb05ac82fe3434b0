/* Respells an ECMA-262 pattern so that PCRE2 gives it the same meaning. */
#pragma once

#include "base/buf.h"

/* The translation has a callout wherever matching can loop or branch. These figures bound the work
 * that PCRE2 can do from one callout to the next. */
struct pattern {
    struct buf pcre;
    size_t forced_repeats; /* the sum of the least counts in braces */
    size_t longest_class;  /* in bytes of the source */
    bool has_backreference;
};

/* `pattern` starts as all zeroes. Returns NULL, or static text that says what is wrong. */
const char *schema_pattern_translate(struct text source, struct pattern *pattern);

/* ECMA-262 patterns on PCRE2, with all matching charged to a budget. */
#pragma once

#include "base/buf.h"
#include "schema/budget.h"

struct regex;

/* Puts the compiled pattern at the head of `*list`, which owns it. On failure returns a negative
 * errno and explains in `why`. */
int schema_regex_compile(struct text source, bool use_jit, struct regex **list, struct buf *why);
void schema_regex_free_list(struct regex *list);
size_t schema_regex_bytes(const struct regex *regex);

/* Working memory for one thread. */
struct matcher;
struct matcher *schema_matcher_new(void);
void schema_matcher_free(struct matcher *matcher);

/* Whether `regex` matches anywhere in `subject`, which came from json_decode(). False also when
 * the budget runs out. */
bool schema_regex_search(const struct regex *regex, struct text subject, struct matcher *matcher,
                         struct budget *budget);

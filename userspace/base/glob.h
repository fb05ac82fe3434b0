/* Globs over whole strings: `*` is any run of bytes, `/` included, `?` is any one character, and a
 * backslash makes the next byte literal. */
#pragma once

#include "base/text.h"

/* Takes time in proportion to the product of the lengths, at worst. */
bool glob_matches(const char *glob, struct text text);

/* How many characters stand for themselves: the measure of how specific a glob is. */
size_t glob_literal_count(const char *glob);

/* Whether it has neither `*` nor `?`, so that it matches one string only. */
bool glob_is_literal(const char *glob);

/* Whether it is nothing but `*`. */
bool glob_matches_everything(const char *glob);

/* False if it ends in a backslash that escapes nothing. Such a glob matches nothing. */
bool glob_is_well_formed(const char *glob);

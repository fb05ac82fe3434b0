/* Shared by the files of this module only. */
#pragma once

#include "json/json.h"

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* -1 if `byte` is not a hexadecimal digit. */
static inline int hex_value(char byte)
{
    int letter = byte | 0x20;

    if (is_digit(byte))
        return byte - '0';
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

#define STRING_LOOKBEHIND 3

/* Skips what is well formed in a string, from the start of one character to the start of another or
 * the closing quote. Reads STRING_LOOKBEHIND bytes before `at`. Only if simd_enabled. */
const char *json_skip_string_blocks(const char *at, const char *end, bool *has_escape);

/* Finds a key that an earlier one of `object` equals, or NULL. Returns 0 or -ENOMEM. */
int json_find_repeated_key(struct json_doc *doc, const struct json_node *object,
                           const struct json_node **ret);

void json_add_canonical_string(struct buf *out, const struct json_node *string);
void json_add_canonical_number(struct buf *out, const struct json_node *number);

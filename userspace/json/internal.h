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

/* Finds a key that an earlier one of `object` equals, or NULL. Returns 0 or -ENOMEM. */
int json_find_repeated_key(struct json_doc *doc, const struct json_node *object,
                           const struct json_node **ret);

void json_add_canonical_string(struct buf *out, const struct json_node *string);
void json_add_canonical_number(struct buf *out, const struct json_node *number);

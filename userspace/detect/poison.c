#include "detect/poison.h"

#include <errno.h>

/* Only a key has a colon between itself and the next node. */
static bool is_regex(const struct json_node *string)
{
    const struct json_node *key = string - 1;

    return json_decodes_to(key, TEXT("pattern")) &&
           memchr(key->start, ':', string->start - key->start);
}

int poison_scan(const struct json_node *definition, struct poison found[POISON_KINDS])
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct poison *hidden = &found[POISON_HIDDEN_TEXT], *orders = &found[POISON_INSTRUCTIONS];

    *hidden = *orders = (struct poison){ 0 };
    for (const struct json_node *node = definition + 1; node < definition + definition->span;
         node++) {
        if (node->kind != JSON_KIND_STRING)
            continue;
        struct text text = json_decode(node, &scratch);
        if (scratch.failed)
            return -ENOMEM;
        if (!hidden->what)
            *hidden = (struct poison){ poison_find_hidden(text, is_regex(node)), node };
        if (!orders->what)
            *orders = (struct poison){ poison_find_instructions(text), node };
    }
    return 0;
}

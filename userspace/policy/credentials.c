#include "policy/credentials.h"

static bool mentions(struct text name, const char *word)
{
    size_t len = strlen(word);

    for (size_t i = 0; i + len <= name.len; i++)
        if (strncasecmp(name.ptr + i, word, len) == 0)
            return true;
    return false;
}

bool credentials_are_in(struct text name)
{
    static const char *const words[] = { "auth",   "key",      "token", "secret",
                                         "cookie", "password", "jwt",   "credential" };

    /* These change with each request, and say nothing of who sends it. */
    if (text_starts_with(name, TEXT("mcp-param-")) || mentions(name, "idempotency"))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (mentions(name, words[i]))
            return true;
    return false;
}

static void add_pair(struct buf *out, struct text name, struct text value)
{
    if (value.len == 0 || !credentials_are_in(name))
        return;
    buf_printf(out, "%zu %zu ", name.len, value.len);
    buf_add_text(out, name);
    buf_add_text(out, value);
}

static void add_from_query(struct buf *out, struct text target)
{
    const char *at = target.len ? memchr(target.ptr, '?', target.len) : NULL;

    while (at) {
        const char *name = at + 1, *end = target.ptr + target.len;
        at = memchr(name, '&', end - name);
        end = at ? at : end;
        const char *equals = memchr(name, '=', end - name);
        if (equals)
            add_pair(out, (struct text){ name, equals - name },
                     (struct text){ equals + 1, end - equals - 1 });
    }
}

void credentials_add(struct buf *out, const struct http_head *head)
{
    /* Load balancers set cookies too, so those count only where there is nothing better. */
    bool takes_cookies = http_value(head, "authorization").len == 0;

    for (size_t i = 0; i < head->field_count; i++)
        if (takes_cookies || !text_is(head->fields[i].name, "cookie"))
            add_pair(out, head->fields[i].name, head->fields[i].value);
    add_from_query(out, head->target);
}

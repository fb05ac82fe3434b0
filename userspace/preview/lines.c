#include "preview/lines.h"

#include <errno.h>

#include "base/table.h"

struct line_slot {
    const char *start; /* NULL if the slot is free */
    uint32_t len;
    uint32_t count;
};

struct text lines_take(struct text *rest)
{
    const char *end = rest->len ? memchr(rest->ptr, '\n', rest->len) : NULL;
    struct text line = { rest->ptr, end ? (size_t)(end + 1 - rest->ptr) : rest->len };

    *rest = text_skip(*rest, line.len);
    return line;
}

struct text line_body(struct text line)
{
    line.len -= line.len && line.ptr[line.len - 1] == '\n';
    return line;
}

bool text_take(struct text *text, const char *prefix)
{
    if (!text_starts_with(*text, text_of(prefix)))
        return false;
    *text = text_skip(*text, strlen(prefix));
    return true;
}

void lines_add_printable(struct buf *out, const char *prefix, struct text text)
{
    while (text.len) {
        struct text line = line_body(lines_take(&text));
        buf_add_string(out, prefix);
        for (const char *tab; line.len && (tab = memchr(line.ptr, '\t', line.len));) {
            buf_add_printable(out, (struct text){ line.ptr, tab - line.ptr });
            buf_add_string(out, "    ");
            line = text_skip(line, tab + 1 - line.ptr);
        }
        buf_add_printable(out, line);
        buf_add_char(out, '\n');
    }
}

static size_t count_lines(struct text text)
{
    size_t count = 0;

    for (; text.len; count++)
        lines_take(&text);
    return count;
}

static struct line_slot *find_slot(const struct line_bag *bag, struct text body)
{
    for (size_t i = table_hash(body) % bag->slot_count;; i = (i + 1) % bag->slot_count) {
        struct line_slot *slot = &bag->slots[i];
        if (!slot->start || text_equal((struct text){ slot->start, slot->len }, body))
            return slot;
    }
}

int line_bag_fill(struct line_bag *bag, struct text text)
{
    bag->left = count_lines(text);
    if (bag->left > LINE_BAG_MAX_LINES)
        return -EFBIG;
    bag->slot_count = 2 * bag->left + 1;
    bag->slots = calloc(bag->slot_count, sizeof(*bag->slots));
    if (!bag->slots)
        return -ENOMEM;
    while (text.len) {
        struct text body = line_body(lines_take(&text));
        struct line_slot *slot = find_slot(bag, body);
        *slot = (struct line_slot){ body.ptr, body.len, slot->count + 1 };
    }
    return 0;
}

void line_bag_free(struct line_bag *bag)
{
    free(bag->slots);
    *bag = (struct line_bag){ 0 };
}

bool line_bag_draw(struct line_bag *bag, struct text line)
{
    struct line_slot *slot = bag->left ? find_slot(bag, line_body(line)) : NULL;

    if (!slot || slot->count == 0)
        return false;
    slot->count--;
    bag->left--;
    return true;
}

static struct text take_last_line(struct text *text)
{
    const char *end = text->len > 1 ? memrchr(text->ptr, '\n', text->len - 1) : NULL;
    struct text line = text_skip(*text, end ? (size_t)(end + 1 - text->ptr) : 0);

    text->len -= line.len;
    return line;
}

/* Returns how many lines `take` found the same in both. */
static size_t drop_common(struct text *a, struct text *b, struct text (*take)(struct text *))
{
    size_t count = 0;

    for (struct text rest_a = *a, rest_b = *b; a->len && text_equal(take(&rest_a), take(&rest_b));
         count++) {
        *a = rest_a;
        *b = rest_b;
    }
    return count;
}

static void add_side(struct buf *out, const char *prefix, struct text text, size_t limit)
{
    struct text shown = text_clip(text, limit);

    lines_add_printable(out, prefix, shown);
    if (shown.len < text.len)
        buf_printf(out, "(and %zu more bytes)\n", text.len - shown.len);
}

void lines_add_difference(struct buf *out, struct text before, struct text after, size_t limit)
{
    size_t same = drop_common(&before, &after, lines_take);

    drop_common(&before, &after, take_last_line);
    if (before.len || after.len)
        buf_printf(out, "@@ line %zu\n", same + 1);
    add_side(out, "-", before, limit);
    add_side(out, "+", after, limit);
}

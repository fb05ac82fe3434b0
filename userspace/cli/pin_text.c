#include "cli/pin_text.h"

#include "detect/glyphs.h"
#include "detect/poison.h"

/* A definition with its members in order, so that two can be walked side by side. */
struct canonical {
    struct buf text;
    struct json_doc doc;
};

static void canonical_free(struct canonical *canonical)
{
    buf_free(&canonical->text);
    json_doc_free(&canonical->doc);
}

static const struct json_node *canonical_of(struct canonical *canonical,
                                            const struct contract *contract, struct buf *out)
{
    struct json_failure failure;
    const struct json_node *root =
        json_scan(&canonical->doc, contract->definition, JSON_MAX_DEPTH, &failure);

    if (root)
        json_add_canonical(&canonical->text, root);
    root = json_scan(&canonical->doc, buf_text(&canonical->text), JSON_MAX_DEPTH, &failure);
    out->failed |= !root;
    return root;
}

/* The canonical form spells a line end \u000a, which is hard on the eye. */
static void add_json(struct buf *out, struct text json)
{
    static const char *const short_forms[][2] = {
        { "\\u000a", "\\n" }, { "\\u000d", "\\r" }, { "\\u0009", "\\t" },
        { "\\\\", "\\\\" },   { "\\", "\\" },
    };

    for (const char *escape; (escape = memchr(json.ptr, '\\', json.len));) {
        size_t form = 0;
        glyphs_add_visible(out, (struct text){ json.ptr, escape - json.ptr });
        json = text_skip(json, escape - json.ptr);
        while (!text_starts_with(json, text_of(short_forms[form][0])))
            form++;
        buf_add_string(out, short_forms[form][1]);
        json = text_skip(json, strlen(short_forms[form][0]));
    }
    glyphs_add_visible(out, json);
}

static void add_line(struct buf *out, char sign, const struct buf *pointer,
                     const struct json_node *value)
{
    if (!value)
        return;
    buf_printf(out, "    %c ", sign);
    glyphs_add_visible(out, buf_text(pointer));
    buf_add_string(out, ": ");
    add_json(out, json_source(value));
    buf_add_char(out, '\n');
}

static void add_differences(struct buf *out, struct buf *pointer, const struct json_node *old,
                            const struct json_node *new);

static void add_member_differences(struct buf *out, struct buf *pointer,
                                   const struct json_node *old, const struct json_node *new)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *old_key = old + 1, *old_end = old + old->span;
    const struct json_node *new_key = new + 1, *new_end = new + new->span;
    size_t parent_len = pointer->len;

    while (old_key < old_end || new_key < new_end) {
        int order = old_key == old_end   ? 1
                    : new_key == new_end ? -1
                                         : json_compare_strings(old_key, new_key);
        json_add_pointer_step(pointer, json_decode(order <= 0 ? old_key : new_key, &scratch));
        add_differences(out, pointer, order <= 0 ? old_key + 1 : NULL,
                        order >= 0 ? new_key + 1 : NULL);
        buf_truncate(pointer, parent_len);
        old_key += order <= 0 ? 1 + old_key[1].span : 0;
        new_key += order >= 0 ? 1 + new_key[1].span : 0;
    }
}

static void add_differences(struct buf *out, struct buf *pointer, const struct json_node *old,
                            const struct json_node *new)
{
    if (old && new &&text_equal(json_source(old), json_source(new)))
        return;
    if (json_is(old, JSON_KIND_OBJECT) && json_is(new, JSON_KIND_OBJECT)) {
        add_member_differences(out, pointer, old, new);
        return;
    }
    add_line(out, '-', pointer, old);
    add_line(out, '+', pointer, new);
}

/* Tag characters spell ASCII, so what they say can be shown. */
static void add_tag_text(struct buf *out, const struct json_node *string)
{
    AUTO(buf_free) struct buf scratch = { 0 }, spelt = { 0 };

    for (struct text text = json_decode(string, &scratch); text.len;) {
        uint32_t c = glyph_take(&text);
        if (glyph_is_invisible(c) && glyph_to_ascii(c) != c)
            buf_add_char(&spelt, (char)glyph_to_ascii(c));
    }
    if (spelt.len == 0)
        return;
    buf_add_string(out, ", reading ");
    buf_add_json_string(out, buf_text(&spelt));
}

static void add_poison(struct buf *out, const struct json_node *definition)
{
    struct poison found[POISON_KINDS];

    out->failed |= poison_scan(definition, found) < 0;
    for (size_t kind = 0; kind < POISON_KINDS; kind++) {
        AUTO(buf_free) struct buf pointer = { 0 };
        if (!found[kind].what)
            continue;
        json_add_pointer(&pointer, definition, found[kind].where);
        buf_add_string(out, "    ! ");
        glyphs_add_visible(out, buf_text(&pointer));
        buf_printf(out, ": %s", found[kind].what);
        if (kind == POISON_HIDDEN_TEXT)
            add_tag_text(out, found[kind].where);
        buf_add_char(out, '\n');
    }
}

void pin_text_add_heading(struct buf *out, const char *label, const struct contract *contract)
{
    buf_printf(out, "  %s ", label);
    glyphs_add_visible(out, contract->name);
    buf_printf(out, " %.*s\n", PIN_SHORT_HASH_LEN, contract->hash.text);
}

void pin_text_add_change(struct buf *out, const char *label, const struct contract *old,
                         const struct contract *new)
{
    static const struct json_node nothing = {
        .start = "{}", .len = 2, .span = 1, .kind = JSON_KIND_OBJECT
    };
    AUTO(canonical_free) struct canonical old_form = { 0 }, new_form = { 0 };
    AUTO(buf_free) struct buf pointer = { 0 };
    const struct json_node *before = old ? canonical_of(&old_form, old, out) : &nothing;
    const struct json_node *after = canonical_of(&new_form, new, out);

    if (!before || !after)
        return;
    pin_text_add_heading(out, label, new);
    add_differences(out, &pointer, before, after);
    add_poison(out, after);
}

static void add_pretty(struct buf *out, const struct json_node *node, int indent)
{
    bool is_object = node->kind == JSON_KIND_OBJECT;
    const char *separator = is_object ? "{" : "[";

    if (node->span == 1) {
        add_json(out, json_source(node));
        return;
    }
    for (const struct json_node *child = node + 1; child < node + node->span;
         child += child->span) {
        buf_printf(out, "%s\n%*s", separator, indent + 2, "");
        if (is_object) {
            add_json(out, json_source(child++));
            buf_add_string(out, ": ");
        }
        add_pretty(out, child, indent + 2);
        separator = ",";
    }
    buf_printf(out, "\n%*s%c", indent, "", is_object ? '}' : ']');
}

static int compare_contracts(const void *left, const void *right)
{
    const struct contract *a = *(struct contract *const *)left,
                          *b = *(struct contract *const *)right;
    int order = memcmp(a->name.ptr, b->name.ptr, MIN(a->name.len, b->name.len));

    if (order == 0)
        order = (int)a->name.len - (int)b->name.len;
    return order ? order : strcmp(a->hash.text, b->hash.text);
}

void pin_text_add_export(struct buf *out, const struct versions *versions)
{
    AUTO(freep) struct contract **sorted = calloc(versions->count + 1, sizeof(*sorted));
    size_t count = 0;

    if (!sorted) {
        out->failed = true;
        return;
    }
    VERSIONS_EACH(contract, versions)
        sorted[count++] = contract;
    qsort(sorted, count, sizeof(*sorted), compare_contracts);
    buf_add_string(out, "{\n  \"tools\": [");
    for (size_t i = 0; i < count; i++) {
        AUTO(canonical_free) struct canonical canonical = { 0 };
        const struct json_node *root = canonical_of(&canonical, sorted[i], out);
        buf_add_string(out, i ? ",\n    " : "\n    ");
        if (root)
            add_pretty(out, root, 4);
    }
    buf_add_string(out, count ? "\n  ]\n}\n" : "]\n}\n");
}

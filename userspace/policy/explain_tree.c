#include "policy/explain_tree.h"

#include "policy/explain.h"
#include "policy/presets.h"

static void add_scalar(struct buf *out, const struct tree *scalar)
{
    if (scalar->kind == TREE_NULL)
        buf_add_string(out, "null");
    else if (scalar->plain && !strpbrk(scalar->text, ",[]{}"))
        buf_add_printable(out, text_of(scalar->text));
    else
        buf_add_json_string(out, text_of(scalar->text));
}

void explain_add_tree(struct buf *out, const struct tree *tree)
{
    if (tree->kind != TREE_SEQUENCE && tree->kind != TREE_MAPPING) {
        add_scalar(out, tree);
        return;
    }
    buf_add_char(out, tree->kind == TREE_MAPPING ? '{' : '[');
    for (const struct tree_item *item = tree->items; item; item = item->next) {
        if (item->key) {
            add_scalar(out, item->key);
            buf_add_string(out, ": ");
        }
        explain_add_tree(out, item->value);
        buf_add_string(out, item->next ? ", " : "");
    }
    buf_add_char(out, tree->kind == TREE_MAPPING ? '}' : ']');
}

static bool is_or_lists(const struct tree *tree, const char *word)
{
    for (const struct tree_item *item = tree->items; item; item = item->next)
        if (!item->key && strcmp(item->value->text, word) == 0)
            return true;
    return strcmp(tree->text, word) == 0;
}

bool explain_tree_has(const struct tree *tree, const char *key, const char *word)
{
    for (const struct tree_item *item = tree->items; item; item = item->next)
        if ((item->key && strcmp(item->key->text, key) == 0 && is_or_lists(item->value, word)) ||
            explain_tree_has(item->value, key, word))
            return true;
    return false;
}

static struct text description_of(const struct tree *preset)
{
    for (const struct tree_item *item = preset->items; item; item = item->next)
        if (item->key && strcmp(item->key->text, "description") == 0)
            return (struct text){ item->value->text, strcspn(item->value->text, "\n") };
    return (struct text){ 0 };
}

int explain_list_presets(struct buf *out)
{
    AUTO(arena_free) struct arena arena = { 0 };
    size_t width = 0;

    for (const struct preset_source *source = preset_sources; source->name; source++)
        width = MAX(width, strlen(source->name));
    for (const struct preset_source *source = preset_sources; source->name; source++) {
        const struct tree *root = NULL;
        int r = tree_parse(source->name, text_of(source->yaml), &arena, &root);
        if (r < 0)
            return r;
        struct text description = description_of(root);
        buf_printf(out, "%-*s  %.*s\n", (int)width, source->name, TEXT_ARGS(description));
    }
    return 0;
}

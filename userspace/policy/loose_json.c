#include "policy/loose_json.h"

#include <ctype.h>
#include <errno.h>

#include "mcp/contract.h"
#include "policy/yaml_tree.h"

/* Leaves room for the files that wrap a definition in a few more levels. */
#define MAX_NESTING (JSON_MAX_DEPTH - 8)

void loose_json_free(struct loose_json *json)
{
    json_doc_free(&json->doc);
    buf_free(&json->rewritten);
}

unsigned loose_json_line(const struct loose_json *json, const char *position)
{
    unsigned line = 1;

    for (const char *at = json->text.ptr; at < position; at++)
        line += *at == '\n';
    return line;
}

/* 0 if no comment starts here, or one that never ends. */
static size_t comment_length(const char *at)
{
    if (at[0] == '#' || (at[0] == '/' && at[1] == '/'))
        return strcspn(at, "\r\n");
    const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
    return end ? (size_t)(end + 2 - at) : 0;
}

static char *skip_string(char *quote)
{
    char *at = quote + 1;

    while (*at && *at != '"')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return *at ? at + 1 : at;
}

static void blank_comments_and_last_commas(char *at)
{
    char *comma = NULL, last = '[';

    while (*at) {
        size_t len = comment_length(at);
        if (len || isspace((uint8_t)*at)) {
            for (const char *end = at + MAX(len, 1); at < end; at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (*at == '/')
            return;
        if (comma && (*at == ']' || *at == '}'))
            *comma = ' ';
        comma = *at == ',' && last != '[' && last != '{' ? at : NULL;
        last = *at;
        at = *at == '"' ? skip_string(at) : at + 1;
    }
}

/* YAML would read most broken JSON, as something else, so it is not tried on what opens as JSON. */
static bool is_yaml(const char *blanked)
{
    const char *start = blanked + strspn(blanked, " \n");
    char first_inside = start[strspn(start, "[{ \n")];

    if (*start == '[' || *start == '{')
        return isalpha((uint8_t)first_inside) || first_inside == '\'' || first_inside == '&';
    return *start && *start != '/';
}

static bool is_json_number(struct loose_json *json, const char *text)
{
    struct json_failure failure;
    return json_is(json_scan(&json->doc, text_of(text), 1, &failure), JSON_KIND_NUMBER);
}

/* Such as 0x10, 010, +1, .5 and .inf, on which YAML's versions and readers disagree. */
static bool is_other_number(const char *text)
{
    const char *digits = text + (*text == '+' || *text == '-');
    char *end;

    if (strcasecmp(digits, ".inf") == 0 || strcasecmp(digits, ".nan") == 0)
        return true;
    strtod(text, &end);
    return !*end && isdigit((uint8_t)digits[*digits == '.']);
}

static int add_scalar(struct loose_json *json, const struct tree *tree)
{
    static const char *const booleans[] = { "true", "True", "TRUE", "false", "False", "FALSE" };

    for (size_t i = 0; tree->plain && i < ARRAY_SIZE(booleans); i++) {
        if (strcmp(tree->text, booleans[i]) == 0) {
            buf_add_string(&json->rewritten, booleans[i - i % 3]);
            return 0;
        }
    }
    if (tree->plain && is_json_number(json, tree->text))
        buf_add_string(&json->rewritten, tree->text);
    else if (tree->plain && is_other_number(tree->text))
        return tree_error(json->path, tree->line,
                          "write %.40s as JSON spells numbers, or quote it if it is a string",
                          tree->text);
    else
        buf_add_json_string(&json->rewritten, text_of(tree->text));
    return 0;
}

static int add_tree(struct loose_json *json, const struct tree *tree, unsigned depth,
                    unsigned *line)
{
    struct buf *out = &json->rewritten;

    /* Aliases can make far more of a file than its own size and depth. */
    if (out->len > CONTRACT_SET_MAX_BYTES || depth > MAX_NESTING)
        return tree_error(json->path, tree->line, "too large with its aliases expanded");
    for (; *line < tree->line; ++*line)
        buf_add_char(out, '\n');
    if (tree->kind == TREE_SCALAR)
        return add_scalar(json, tree);
    if (tree->kind == TREE_NULL) {
        buf_add_string(out, "null");
        return 0;
    }
    buf_add_char(out, tree->kind == TREE_MAPPING ? '{' : '[');
    for (const struct tree_item *item = tree->items; item; item = item->next) {
        if (item->key) {
            buf_add_json_string(out, text_of(item->key->text));
            buf_add_char(out, ':');
        }
        int r = add_tree(json, item->value, depth + 1, line);
        if (r < 0)
            return r;
        buf_add_string(out, item->next ? "," : "");
    }
    buf_add_char(out, tree->kind == TREE_MAPPING ? '}' : ']');
    return 0;
}

static int rewrite(struct loose_json *json, struct text source)
{
    AUTO(arena_free) struct arena arena = { 0 };
    const struct tree *tree;
    unsigned line = 1;

    buf_add_text(&json->rewritten, source);
    if (json->rewritten.failed)
        return 0;
    blank_comments_and_last_commas(json->rewritten.ptr);
    if (!is_yaml(json->rewritten.ptr))
        return 0;
    buf_clear(&json->rewritten);
    int r = tree_parse(json->path, source, &arena, &tree);
    return r < 0 ? r : add_tree(json, tree, 0, &line);
}

const struct json_node *loose_json_read(struct loose_json *json, const char *path,
                                        struct text source)
{
    struct json_failure failure;

    json->path = path;
    json->text = text_skip_bom(source);
    const struct json_node *root = json_scan(&json->doc, json->text, MAX_NESTING, &failure);
    if (root || rewrite(json, json->text) < 0)
        return root;
    if (json->rewritten.failed) {
        tree_error(path, 0, "out of memory");
        return NULL;
    }
    json->text = buf_text(&json->rewritten);
    root = json_scan(&json->doc, json->text, MAX_NESTING, &failure);
    if (!root)
        tree_error(path, loose_json_line(json, json->text.ptr + failure.offset),
                   "cannot be read as JSON: %s", failure.reason);
    return root;
}

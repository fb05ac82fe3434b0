#include "policy/values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/glob.h"
#include "base/spelling.h"
#include "base/timespec.h"

struct field field_of_item(const struct field *parent, const struct tree_item *item)
{
    struct field field = *parent;

    field.name = item->key ? item->key->text : parent->name;
    field.line = item->key ? item->key->line : item->value->line;
    field.value = item->value;
    return field;
}

int field_expect(const struct field *field, enum tree_kind kind)
{
    static const char *const kinds[] = {
        [TREE_NULL] = "nothing",
        [TREE_SCALAR] = "a single value",
        [TREE_SEQUENCE] = "a list",
        [TREE_MAPPING] = "a mapping",
    };

    if (field->value->kind == kind)
        return 0;
    return field_error(field, "'%s' takes %s, but has %s", field->name, kinds[kind],
                       kinds[field->value->kind]);
}

static void add_choice(struct buf *choices, const char *choice)
{
    buf_printf(choices, "%s%s", choices->len ? ", " : "", choice);
}

static int report_unknown_key(const struct field *member, const char *parent,
                              const struct key *keys)
{
    AUTO(buf_free) struct buf choices = { 0 };
    struct spelling spelling = { .wrong = text_of(member->name) };

    for (; keys->name; keys++) {
        spelling_consider(&spelling, text_of(keys->name));
        add_choice(&choices, keys->name);
    }
    return field_error(member, "unknown key '%s' in '%s'; the nearest is '%s' (valid: %s)",
                       member->name, parent, spelling.nearest.ptr, buf_string(&choices));
}

static int read_member(const struct field *member, const char *parent, const struct key *keys,
                       void *target)
{
    for (const struct key *key = keys; key->name; key++)
        if (strcmp(key->name, member->name) == 0)
            return key->read(member, target);
    return report_unknown_key(member, parent, keys);
}

int field_read_mapping(const struct field *field, const struct key *keys, void *target)
{
    int r = field_expect(field, TREE_MAPPING);

    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        r = read_member(&member, field->name, keys, target);
    }
    return r;
}

int field_read_word(const struct field *field, const char *const *words, struct setting *ret)
{
    AUTO(buf_free) struct buf choices = { 0 };
    struct spelling spelling = { .wrong = text_of(field->value->text) };

    for (unsigned i = 0; words[i]; i++) {
        if (text_is(spelling.wrong, words[i])) {
            *ret = (struct setting){ i + 1, field->line, field->preset };
            return 0;
        }
        spelling_consider(&spelling, text_of(words[i]));
        add_choice(&choices, words[i]);
    }
    if (field->value->kind != TREE_SCALAR)
        return field_error(field, "'%s' takes one of: %s", field->name, buf_string(&choices));
    return field_error(field, "unknown value '%s' for '%s'; the nearest is '%s' (valid: %s)",
                       field->value->text, field->name, spelling.nearest.ptr, buf_string(&choices));
}

/* Returns what follows the digits, or NULL. A leading zero is refused: to some YAML parsers it
 * means octal. */
static const char *parse_decimal(const char *text, uint64_t *ret)
{
    char *rest;

    if (!isdigit((uint8_t)text[0]) || (text[0] == '0' && isdigit((uint8_t)text[1])))
        return NULL;
    errno = 0;
    *ret = strtoull(text, &rest, 10);
    return errno ? NULL : rest;
}

int field_read_number(const struct field *field, uint64_t min, uint64_t max, uint64_t *ret)
{
    uint64_t number = 0;
    const char *rest = parse_decimal(field->value->text, &number);

    if (!rest || *rest || number < min || number > max)
        return field_error(field, "'%s' takes a whole number from %" PRIu64 " to %" PRIu64,
                           field->name, min, max);
    *ret = number;
    return 0;
}

static size_t unit_bytes(const char *name)
{
    static const struct {
        const char *name;
        size_t bytes;
    } units[] = { { "", 1 },     { "B", 1 },     { "KiB", KIB },
                  { "Ki", KIB }, { "MiB", MIB }, { "Mi", MIB } };

    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (strcmp(name, units[i].name) == 0)
            return units[i].bytes;
    return 0;
}

int field_read_size(const struct field *field, size_t max, size_t *ret)
{
    uint64_t number = 0;
    const char *rest = parse_decimal(field->value->text, &number);
    size_t unit = rest ? unit_bytes(rest + strspn(rest, " ")) : 0;

    if (unit == 0 || number == 0 || number > max / unit)
        return field_error(field,
                           "'%s' takes a size from 1 byte to %zuMiB, such as 4096, 512KiB or 16MiB",
                           field->name, max / MIB);
    *ret = number * unit;
    return 0;
}

int field_check_glob(const struct field *field, const char *glob)
{
    size_t len = strlen(glob);

    if (len == 0)
        return field_error(field, "an empty glob can never match; \"*\" matches everything");
    if (!glob_is_well_formed(glob))
        return field_error(field, "the glob '%s' ends in a lone backslash and can never match",
                           glob);
    if (glob[len - 1] == '\n')
        return field_error(field, "the glob ends in a line break; write it on one line, in quotes");
    return 0;
}

int field_read_bool(const struct field *field, bool *ret)
{
    static const char *const words[] = { "false", "true", NULL };
    struct setting word = { 0 };

    /* YAML has True and TRUE as well. */
    *ret = strcasecmp(field->value->text, "true") == 0;
    if (*ret || strcasecmp(field->value->text, "false") == 0)
        return 0;
    return field_read_word(field, words, &word);
}

int field_read_duration(const struct field *field, uint64_t *ns)
{
    if (parse_duration(field->value->text, ns))
        return 0;
    return field_error(field, "'%s' takes a duration, such as 500ms, 30s, 10m, 2h or 7d",
                       field->name);
}

int field_read_strings(const struct field *field, struct string_list *ret)
{
    const struct tree_item only = { .value = field->value };
    bool is_list = field->value->kind == TREE_SEQUENCE;

    ret->count = 0;
    ret->items = arena_alloc(field->arena, is_list ? field->value->count : 1, sizeof(*ret->items));
    if (!ret->items)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = is_list ? field->value->items : &only; item;
         item = item->next) {
        if (item->value->kind != TREE_SCALAR)
            return field_error(field, "'%s' takes a single value, or a list of them", field->name);
        ret->items[ret->count++] = item->value->text;
    }
    return 0;
}

int field_read_globs(const struct field *field, struct string_list *ret)
{
    int r = field_read_strings(field, ret);

    if (r == 0 && ret->count == 0)
        return field_error(field, "'%s' is empty, and so can never match", field->name);
    for (size_t i = 0; r == 0 && i < ret->count; i++)
        r = field_check_glob(field, ret->items[i]);
    return r;
}

int field_read_file(const struct field *field, const char *name, size_t limit, const char **path,
                    struct text *content)
{
    AUTO(buf_free) struct buf joined = { 0 };
    const char *slash = name[0] == '/' ? NULL : strrchr(field->path, '/');

    buf_printf(&joined, "%.*s%s", slash ? (int)(slash + 1 - field->path) : 0, field->path, name);
    const char *kept = arena_copy(field->arena, buf_text(&joined));
    if (!kept || joined.failed)
        return field_error(field, "out of memory");
    if (path)
        *path = kept;
    int r = policy_files_read(field->policy->files, kept, limit, content);
    return r < 0 ? field_error(field, "cannot read %s: %s", kept, strerror(-r)) : 0;
}

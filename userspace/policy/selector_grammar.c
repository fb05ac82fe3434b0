#include "policy/values.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-.*?"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

static const char *const place_names[PLACE_KEYS] = {
    [PLACE_IMAGE] = "image",         [PLACE_CONTAINER] = "container",
    [PLACE_NAMESPACE] = "namespace", [PLACE_POD] = "pod",
    [PLACE_OWNER] = "owner",         [PLACE_SERVICE_ACCOUNT] = "service_account",
    [PLACE_NODE] = "node",
};

static int read_glob(const struct field *field, const char **ret)
{
    int r = field_expect(field, TREE_SCALAR);
    if (r < 0)
        return r;
    *ret = field->value->text;
    return field_check_glob(field, *ret);
}

static int read_cmdline(const struct field *field, void *selector)
{
    return read_glob(field, &((struct selector *)selector)->cmdline);
}

static int read_exe(const struct field *field, void *selector)
{
    const char *glob = field->value->text;

    int r = read_glob(field, &((struct selector *)selector)->exe);
    if (r < 0 || strchr("/*?", glob[0]))
        return r;
    return field_error(field, "'%s' can never match, since 'exe' is a whole path; try \"*/%s\"",
                       glob, glob);
}

static int read_uid(const struct field *field, void *target)
{
    struct selector *selector = target;
    uint64_t uid = 0;

    int r = field_read_number(field, 0, UINT32_MAX - 1, &uid);
    selector->has_uid = true;
    selector->uid = (uid_t)uid;
    return r;
}

bool selector_place_can_match(enum place_key key, const char *glob)
{
    if (key == PLACE_NAMESPACE || key == PLACE_POD || key == PLACE_SERVICE_ACCOUNT)
        return !glob[strspn(glob, NAME_CHARACTERS)];
    return key != PLACE_OWNER || strchr(glob, '/') || glob[0] == '*';
}

static int check_place(const struct field *field, enum place_key key, const char *glob)
{
    if (selector_place_can_match(key, glob))
        return 0;
    if (key == PLACE_OWNER)
        return field_error(field, "'%s' can never match, since an owner is KIND/NAME; try \"*/%s\"",
                           glob, glob);
    return field_error(field,
                       "'%s' can never match: a %s is named with lower-case letters, digits, "
                       "dashes and dots",
                       glob, field->name);
}

static int read_place(const struct field *field, void *selector)
{
    enum place_key key = 0;

    while (key < PLACE_NODE && strcmp(place_names[key], field->name) != 0)
        key++;
    struct string_list *globs = &((struct selector *)selector)->places[key];
    int r = field_read_globs(field, globs);
    for (size_t i = 0; r == 0 && i < globs->count; i++)
        r = check_place(field, key, globs->items[i]);
    return r;
}

static int read_label(const struct field *field, struct label_condition *label)
{
    label->name = field->name;
    if (!*label->name || label->name[strspn(label->name, LABEL_CHARACTERS)])
        return field_error(field, "'%s' can never match: it is not the name of a label",
                           field->name);
    return field_read_globs(field, &label->globs);
}

static int read_labels(const struct field *field, void *target)
{
    struct selector *selector = target;

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    if (field->value->count == 0)
        return field_error(field, "'labels' is empty; name a label, or leave it out");
    selector->labels = arena_alloc(field->arena, field->value->count, sizeof(*selector->labels));
    if (!selector->labels)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        r = read_label(&member, &selector->labels[selector->label_count++]);
    }
    return r;
}

static int read_with(const struct field *field, const struct key *keys, struct selector *selector)
{
    selector->line = field->line;
    selector->source = field->value;
    int r = field_read_mapping(field, keys, selector);
    if (r == 0 && field->value->count == 0)
        return field_error(field, "'%s' is empty; give cmdline, exe or uid, or leave it out",
                           field->name);
    return r;
}

int read_selector(const struct field *field, struct selector *selector)
{
    static const struct key keys[] = {
        { "cmdline", read_cmdline }, { "exe", read_exe },
        { "uid", read_uid },         { "image", read_place },
        { "container", read_place }, { "namespace", read_place },
        { "pod", read_place },       { "owner", read_place },
        { "labels", read_labels },   { "service_account", read_place },
        { "node", read_place },      { NULL, NULL },
    };

    return read_with(field, keys, selector);
}

int read_process_selector(const struct field *field, struct selector *selector)
{
    static const struct key keys[] = {
        { "cmdline", read_cmdline }, { "exe", read_exe }, { "uid", read_uid }, { NULL, NULL }
    };

    return read_with(field, keys, selector);
}

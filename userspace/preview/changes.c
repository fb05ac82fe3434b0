#include "preview/changes.h"

#include <errno.h>

#include "base/directory.h"
#include "policy/preview_rules.h"

static int compare_changes(const void *a, const void *b)
{
    return strcmp((*(struct change *const *)a)->path, (*(struct change *const *)b)->path);
}

void changes_sort(struct changes *changes)
{
    if (changes->count)
        qsort(changes->items, changes->count, sizeof(*changes->items), compare_changes);
}

static const struct change *find(const struct changes *changes, const char *path)
{
    const struct change *key = &(struct change){ .path = path };
    struct change **found =
        bsearch(&key, changes->items, changes->count, sizeof(*changes->items), compare_changes);

    return found ? *found : NULL;
}

bool changes_moved_away(const struct changes *changes, const struct change *change)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i]->origin == change && changes->items[i] != change)
            return true;
    return false;
}

void changes_add_json(struct buf *out, const struct changes *changes)
{
    buf_add_char(out, '[');
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        buf_printf(out, "%s{\"path\":", i ? "," : "");
        buf_add_json_string(out, text_of(change->path));
        buf_printf(out, ",\"before\":\"%s\",\"after\":\"%s\"}", change->before_print.text,
                   change->after_print.text);
    }
    buf_add_char(out, ']');
}

static bool read_side(const struct json_node *node, struct fingerprint *print, struct entry *entry)
{
    if (!json_is(node, JSON_KIND_STRING) || node->escaped || node->len > sizeof(print->text))
        return false;
    snprintf(print->text, sizeof(print->text), "%.*s", (int)node->len - 2, node->start + 1);
    return entry_from_fingerprint(print, entry);
}

static int read_change(const struct json_node *object, struct arena *arena, struct change *change)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *path = json_member(object, "path");
    char clean[REPOSITORY_MAX_PATH];

    if (!json_is(path, JSON_KIND_STRING) || path_tidy(json_decode(path, &scratch), clean) < 0 ||
        !clean[0] ||
        !read_side(json_member(object, "before"), &change->before_print, &change->before) ||
        !read_side(json_member(object, "after"), &change->after_print, &change->after))
        return -EINVAL;
    if (change_makes(change) && change->after.kind != ENTRY_FILE &&
        change->after.kind != ENTRY_DIRECTORY)
        return -EINVAL;
    change->path = arena_copy(arena, text_of(clean));
    return change->path ? 0 : -ENOMEM;
}

int changes_from_json(const struct json_node *array, struct arena *arena, struct changes *ret)
{
    if (!json_is(array, JSON_KIND_ARRAY) || array->count > PREVIEW_MAX_FILES)
        return -EINVAL;
    struct change *all = arena_alloc(arena, array->count + 1, sizeof(*all));
    struct change **items = arena_alloc(arena, array->count + 1, sizeof(*items));
    size_t count = 0;
    if (!all || !items)
        return -ENOMEM;
    JSON_EACH_ELEMENT(element, array) {
        int r = read_change(element, arena, &all[count]);
        if (r < 0)
            return r;
        if (count && strcmp(all[count - 1].path, all[count].path) >= 0)
            return -EINVAL;
        items[count] = &all[count];
        count++;
    }
    *ret = (struct changes){ items, count };
    return 0;
}

/* Then the parent's own fingerprint says all that there is to say. */
static bool has_new_parent(const struct changes *changes, const char *path)
{
    const char *slash = strrchr(path, '/');
    char name[REPOSITORY_MAX_PATH];

    snprintf(name, sizeof(name), "%.*s", slash ? (int)(slash - path) : 0, path);
    const struct change *parent = find(changes, name);
    return parent && parent->before.kind != ENTRY_DIRECTORY;
}

/* A directory that is to go must hold nothing that the preview did not see. */
static int verify_listing(const struct changes *changes, int root, const char *directory)
{
    AUTO(buf_free) struct buf names = { 0 };
    char path[REPOSITORY_MAX_PATH + NAME_MAX + 1];

    int r = path_list(root, directory, &names);
    DIRECTORY_EACH(name, &names) {
        snprintf(path, sizeof(path), "%s/%s", directory, name);
        if (!find(changes, path))
            return -ESTALE;
    }
    return r;
}

static int verify(const struct changes *changes, int root, const struct change *change)
{
    struct fingerprint now;

    if (has_new_parent(changes, change->path))
        return 0;
    int r = path_fingerprint(root, change->path, &now);
    if (r < 0)
        return r == -ENOTDIR || r == -EFBIG || r == -EXDEV ? -ESTALE : r;
    if (!fingerprint_equal(&now, &change->before_print))
        return -ESTALE;
    if (change->before.kind == ENTRY_DIRECTORY && change_removes(change))
        return verify_listing(changes, root, change->path);
    return 0;
}

int changes_verify(const struct changes *changes, int root, const char **path)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < changes->count; i++) {
        *path = changes->items[i]->path;
        r = verify(changes, root, changes->items[i]);
    }
    return r;
}

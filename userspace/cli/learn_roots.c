#include "cli/learn_roots.h"

static bool ends_component(struct text path, size_t at)
{
    return at == path.len || path.ptr[at] == '/';
}

static bool is_plain(struct text path)
{
    for (size_t at = 0; at < path.len; at++) {
        size_t end = at + 1;
        while (end < path.len && path.ptr[end] == '.')
            end++;
        if (path.ptr[at] == '/' && end - at <= 3 && ends_component(path, end))
            return path.len == 1;
    }
    return text_starts_with(path, TEXT("/")) || text_is(path, "~") ||
           text_starts_with(path, TEXT("~/"));
}

/* How many components a shared root must have. /home/ann and /var/lib are too much to grant only
 * because two directories in them were used. */
static size_t least_depth(struct text path)
{
    static const char *const crowded[] = {
        "/home/", "/Users/", "/var/", "/usr/", "/run/", "/proc/"
    };

    for (size_t i = 0; i < ARRAY_SIZE(crowded); i++)
        if (text_starts_with(path, text_of(crowded[i])))
            return 3;
    return 2;
}

static struct text group_of(struct text path)
{
    size_t depth = least_depth(path);

    for (size_t at = 1; at < path.len; at++)
        if (path.ptr[at] == '/' && --depth == 0)
            return (struct text){ path.ptr, at };
    return path;
}

static size_t common_ancestor_len(struct text a, struct text b)
{
    size_t len = 0;

    while (len < MIN(a.len, b.len) && a.ptr[len] == b.ptr[len])
        len++;
    while (len && !(ends_component(a, len) && ends_component(b, len)))
        len--;
    return len;
}

bool learn_roots_add(struct learn_usage *usage, struct table *roots, struct text directory)
{
    if (directory.len > 1 && directory.ptr[directory.len - 1] == '/')
        directory.len--;
    if (!is_plain(directory) || memchr(directory.ptr, '*', directory.len))
        return false;
    struct text *root = learn_usage_slot(usage, roots, group_of(directory), sizeof(*root));
    if (!root)
        return false;
    if (root->ptr)
        root->len = common_ancestor_len(*root, directory);
    else
        *root = (struct text){ arena_copy(&usage->memory, directory), directory.len };
    return root->ptr;
}

bool learn_roots_cover(const struct table *roots, struct text root)
{
    for (size_t at = 0; at < root.len; at++) {
        if (root.ptr[at] != '/' || root.len == 1)
            continue;
        struct text ancestor = { root.ptr, MAX(at, 1) };
        const struct text *other = table_get(roots, ancestor);
        if (other && other->len == ancestor.len)
            return true;
    }
    return false;
}

#include "schema/names.h"

#include <stdlib.h>

/* Length comes first because it nearly always settles the matter without reading a byte. */
static int compare(struct text a, struct text b)
{
    if (a.len != b.len)
        return a.len < b.len ? -1 : 1;
    return a.len ? memcmp(a.ptr, b.ptr, a.len) : 0;
}

static int compare_entries(const void *a, const void *b)
{
    return compare(**(const struct text *const *)a, **(const struct text *const *)b);
}

static void sort(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        names->sorted[i] = &names->list[i];
    qsort(names->sorted, names->count, sizeof(*names->sorted), compare_entries);
}

void schema_names_index(struct names *names)
{
    size_t kept = 0;

    sort(names);
    for (size_t i = names->count; i > 1; i--)
        if (text_equal(*names->sorted[i - 1], *names->sorted[i - 2]))
            names->list[names->sorted[i - 1] - names->list].ptr = NULL;
    for (size_t i = 0; i < names->count; i++)
        if (names->list[i].ptr)
            names->list[kept++] = names->list[i];
    if (kept < names->count) {
        names->count = kept;
        sort(names);
    }
}

size_t schema_names_find(const struct names *names, struct text name)
{
    size_t low = 0, high = names->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = compare(name, *names->sorted[middle]);
        if (order == 0)
            return (size_t)(names->sorted[middle] - names->list);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NAME_ABSENT;
}

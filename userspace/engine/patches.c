#include "engine/patches.h"

struct patch {
    uint64_t position;
    size_t len;
    size_t offset; /* in `bytes`, unless there is a filler */
    char filler;
};

static void add(struct patches *patches, struct patch patch)
{
    buf_add(&patches->list, &patch, sizeof(patch));
    patches->end = MAX(patches->end, patch.position + patch.len);
}

void patches_replace(struct patches *patches, uint64_t position, struct text bytes)
{
    add(patches, (struct patch){ position, bytes.len, patches->bytes.len, 0 });
    buf_add_text(&patches->bytes, bytes);
}

void patches_fill(struct patches *patches, uint64_t position, size_t len, char byte)
{
    add(patches, (struct patch){ position, len, 0, byte });
}

size_t patches_render(const struct patches *patches, size_t mark, struct text read,
                      uint64_t position, struct buf *out)
{
    const struct patch *list = (const struct patch *)patches->list.ptr;
    size_t count = patches->list.len / sizeof(*list);
    uint64_t from = UINT64_MAX, to = 0, end = position + read.len;

    out->failed |= patches->list.failed || patches->bytes.failed;
    for (size_t i = mark / sizeof(*list); i < count; i++) {
        if (list[i].position >= end || list[i].position + list[i].len <= position)
            continue;
        from = MIN(from, MAX(list[i].position, position));
        to = MAX(to, MIN(list[i].position + list[i].len, end));
    }
    if (from >= to)
        return 0;
    buf_add(out, read.ptr + (from - position), to - from);
    for (size_t i = 0; i < count && !out->failed; i++) {
        uint64_t start = MAX(list[i].position, from);
        uint64_t stop = MIN(list[i].position + list[i].len, to);
        if (start < stop && list[i].filler)
            memset(out->ptr + (start - from), list[i].filler, stop - start);
        else if (start < stop)
            memcpy(out->ptr + (start - from),
                   patches->bytes.ptr + list[i].offset + (start - list[i].position), stop - start);
    }
    return from - position;
}

void patches_consume(struct patches *patches, uint64_t position)
{
    if (patches->end && position >= patches->end)
        patches_free(patches);
}

void patches_free(struct patches *patches)
{
    buf_free(&patches->list);
    buf_free(&patches->bytes);
    patches->end = 0;
}

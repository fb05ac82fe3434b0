/* What diff.c and diff_hunks.c share. */
#pragma once

#include "preview/draft.h"
#include "preview/lines.h"

struct diff_reader {
    struct draft *draft;
    struct text rest;
    size_t line; /* the number of the one last taken */
};

#define diff_malformed(reader, what)                                                               \
    refuse((reader)->draft->outcome, REFUSAL_MALFORMED, "line %zu of the diff: %s",                \
           (reader)->line, what)

static inline bool diff_is_at(const struct diff_reader *reader, const char *prefix)
{
    return text_starts_with(reader->rest, text_of(prefix));
}

/* Without its LF. */
static inline struct text diff_take_line(struct diff_reader *reader)
{
    reader->line++;
    return line_body(lines_take(&reader->rest));
}

/* Takes all the hunks that come next, and adds what they make of `content` to `out`. */
int diff_apply_hunks(struct diff_reader *reader, const char *path, struct text content,
                     struct buf *out);

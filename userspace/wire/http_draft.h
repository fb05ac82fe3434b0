/* Collects the fields of a head, and checks them. All zeroes is an empty draft. A function that
 * returns a string returns NULL, or the reason why the head is unacceptable. */
#pragma once

#include "base/buf.h"
#include "wire/http_head.h"

#define HTTP_NO_MEMORY "out of memory"
#define HTTP_HEAD_TOO_LARGE "the head is too large"

struct http_draft {
    struct buf fields; /* names and values in turn, each ending in NUL */
    unsigned field_count;
    unsigned pseudo_seen; /* a bit for each kind */
    bool has_regular;
};

/* A head, with room for its fields. */
struct http_finished {
    struct http_head head;
    struct http_field fields[HTTP_MAX_FIELDS];
};

/* The start line is given as HTTP/2's pseudo-fields, whatever the version. */
const char *http_draft_add(struct http_draft *draft, struct text name, struct text value);

/* The head borrows from the draft. */
const char *http_draft_request(const struct http_draft *draft, enum http_version version,
                               struct http_finished *ret);
const char *http_draft_response(const struct http_draft *draft, enum http_version version,
                                struct http_finished *ret);

/* Keeps only as much memory as an ordinary head needs. */
void http_draft_clear(struct http_draft *draft);

/* A buffer that is empty is also small, so it does not count. */
static inline size_t http_held(const struct buf *buf)
{
    return buf->len ? buf->capacity : 0;
}

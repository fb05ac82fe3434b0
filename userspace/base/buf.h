/* A growing byte buffer; all zeroes is an empty one. A failed allocation sets `failed` and turns
 * later additions into no-ops, so a writer checks once, at the end. */
#pragma once

#include "base/macro.h"
#include "base/text.h"

struct buf {
    char *ptr; /* NUL-terminated unless NULL */
    size_t len;
    size_t capacity;
    bool failed;
};

void buf_free(struct buf *buf);

/* Empties the buffer and forgets a failure. Keeps the memory unless it has grown large. */
void buf_clear(struct buf *buf);

/* Lengthens the buffer by `len` bytes for the caller to fill. NULL on failure. */
char *buf_extend(struct buf *buf, size_t len);

void buf_truncate(struct buf *buf, size_t len);
void buf_drop_front(struct buf *buf, size_t len);
void buf_add(struct buf *buf, const void *bytes, size_t len);
void buf_add_char(struct buf *buf, char byte);
void buf_add_uint(struct buf *buf, uint64_t number);
PRINTF(2) void buf_printf(struct buf *buf, const char *format, ...);

/* Adds `text` with controls, direction overrides and bad UTF-8 written as escapes, so that it
 * cannot steer a terminal or forge a log line. */
void buf_add_printable(struct buf *buf, struct text text);

/* Adds `text` as a quoted JSON string. Bad UTF-8 becomes U+FFFD. */
void buf_add_json_string(struct buf *buf, struct text text);

static inline void buf_add_text(struct buf *buf, struct text text)
{
    buf_add(buf, text.ptr, text.len);
}

static inline void buf_add_string(struct buf *buf, const char *string)
{
    buf_add(buf, string, strlen(string));
}

static inline struct text buf_text(const struct buf *buf)
{
    return (struct text){ buf->ptr, buf->len };
}

static inline const char *buf_string(const struct buf *buf)
{
    return buf->ptr ? buf->ptr : "";
}

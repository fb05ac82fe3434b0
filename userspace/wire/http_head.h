/* The head of an HTTP request or response, the same for every version. */
#pragma once

#include "base/macro.h"
#include "base/text.h"

#define HTTP_MAX_HEAD_BYTES (80 * KIB)
#define HTTP_MAX_FIELDS 256

enum http_version {
    HTTP_1_0,
    HTTP_1_1,
    HTTP_2,
};

struct http_field {
    struct text name;  /* in lower case */
    struct text value; /* without white space around it */
};

struct http_head {
    enum http_version version;
    struct text method;
    struct text target; /* as sent, with its query; in HTTP/1 it may be a whole URL */
    unsigned status;    /* of a response */
    /* In order, repeats included. Of HTTP/2's pseudo-fields only `:authority` is here, as `host`.
     */
    const struct http_field *fields;
    size_t field_count;
};

/* The first field of that name after `previous`, which may be NULL. NULL if there is none. */
const struct http_field *http_find(const struct http_head *head, const char *name,
                                   const struct http_field *previous);

#define HTTP_EACH_FIELD(field, head, name)                                                         \
    for (const struct http_field *(field) = NULL; ((field) = http_find(head, name, field));)

/* The first value, or nothing. */
struct text http_value(const struct http_head *head, const char *name);

/* Whether any such field has `part` in it, in any case. */
bool http_mentions(const struct http_head *head, const char *name, const char *part);

/* One allocation, for free(), of `*size` bytes. NULL if memory has run out. */
struct http_head *http_head_copy(const struct http_head *head, size_t *size);

static inline const char *http_version_name(enum http_version version)
{
    return version == HTTP_2 ? "2" : version == HTTP_1_1 ? "1.1" : "1.0";
}

/* Finds the scheme and host of a URL, from its text alone: nothing is resolved or contacted. */
#pragma once

#include "detect/url_host.h"

#define URL_MAX_SCHEME 32

struct url {
    char scheme[URL_MAX_SCHEME]; /* in lower case; empty if there is none */
    struct url_host host;
};

/* NULL if all parsers would agree on the scheme and host. Otherwise a static reason, and `url` has
 * a browser's reading, as far as there is one. */
const char *url_parse(struct text text, struct url *url);

/* Whether some parser might find a cloud's metadata service in `text`, which need not be a URL. */
bool url_may_name_metadata(struct text text);

/* Writes at most `text.len` bytes, and returns how many. A stray `%` stays. */
size_t url_percent_decode(struct text text, char *out);

/* The HTTP request that `check` pretends its calls came in. */
#pragma once

#include "export/report.h"
#include "policy/http_request.h"

/* All zeroes is stdio. It points into itself once used, so do not copy it. */
struct pretend_http {
    struct http_field fields[HTTP_MAX_FIELDS];
    struct http_head head;
    struct peer peer;
    struct http_request request;
};

/* Each takes an option's value, which must last, and logs what is wrong with it. */
int pretend_http_add_header(struct pretend_http *http, char *line);
int pretend_http_set_peer(struct pretend_http *http, const char *text);

/* NULL if neither was called. */
static inline const struct http_request *pretend_http_request(const struct pretend_http *http)
{
    return http->request.head ? &http->request : NULL;
}

void pretend_http_describe(const struct pretend_http *http, const struct remote *remote,
                           struct report_source *source);

/* What every user of libcurl needs. Each function returns whether it worked. */
#pragma once

#include <curl/curl.h>

#include "base/buf.h"

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)

/* A response's body. One over `limit` ends its transfer with CURLE_WRITE_ERROR. */
struct transfer_body {
    struct buf bytes;
    size_t limit;
};

/* Speaks only HTTP and HTTPS, names callgate, and is safe on any thread. */
bool transfer_prepare(CURL *curl, const char *url);

/* These borrow their last argument for as long as the handle uses it. */
bool transfer_collect(CURL *curl, struct transfer_body *body);
bool transfer_set_pem(CURL *curl, CURLoption option, struct text pem);

/* Leaves the list whole on failure. */
bool transfer_add_header(struct curl_slist **headers, const char *line);

/* The first line of an HTTP/1 message, given without its line end. */
#pragma once

#include "wire/http_head.h"

struct http1_line {
    enum http_version version;
    struct text method;
    struct text target;
    struct text status;
};

/* Any token is a method. */
bool http1_parse_request_line(struct text line, struct http1_line *ret);

/* Looks no further than the byte after the status. */
bool http1_parse_status_line(struct text line, struct http1_line *ret);

bool http1_is_registered_method(struct text method);

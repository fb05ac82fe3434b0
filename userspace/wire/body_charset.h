/* How far a request's declared charset lets us trust our reading of its bytes. */
#pragma once

#include "wire/http_head.h"

/* From best to worst. */
enum body_charset {
    BODY_CHARSET_UTF8,           /* or ASCII, or none */
    BODY_CHARSET_ASCII_SUPERSET, /* brackets are where we see them, but strings differ */
    BODY_CHARSET_FOREIGN,        /* any bytes might be JSON */
};

/* The worst that any server could make of the Content-Type fields. */
enum body_charset body_charset_of(const struct http_head *head);

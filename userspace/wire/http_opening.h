/* Tells from the first bytes of a connection what it speaks. All zeroes is one at offset 0. */
#pragma once

#include "base/buf.h"

enum http_opening_kind {
    HTTP_OPENING_UNKNOWN,
    HTTP_OPENING_1, /* or near enough to it that some server might run it */
    HTTP_OPENING_2,
    HTTP_OPENING_FOREIGN,
    HTTP_OPENING_BROKEN, /* see `fault` */
};

struct http_opening {
    uint64_t offset; /* of the next byte */
    struct buf line; /* the last bytes taken, without a PROXY header and leading white space */
    const char *fault;

    uint32_t last_spaces; /* the last four that were skipped */
    size_t proxy_left;    /* of a binary PROXY header */
    bool in_proxy_signature;
    bool had_proxy;
    bool has_word;
    bool word_ended;
    bool word_is_odd; /* no method has such characters */
    bool had_cr;
    bool mentions_http;
};

/* Takes from `input` until it knows. The protocol's own bytes are `line`, then what is left. */
enum http_opening_kind http_opening_feed(struct http_opening *opening, struct text *input);

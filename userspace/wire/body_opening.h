/* Tells from the first bytes of a request's decoded body what a server might take it for. */
#pragma once

#include "wire/body_charset.h"

enum opening_kind {
    OPENING_UNDECIDED,
    OPENING_VALUE, /* this byte is its bracket */
    OPENING_OTHER,
    OPENING_WRONG_CHARSET,
    OPENING_REQUEST_LINE,
    OPENING_DISGUISE,
};

struct opening {
    enum body_charset charset;
    bool json_expected; /* by its label, or for want of one */
    bool form_as_json;  /* labelled as both */
    uint8_t zeroes;     /* in a row */
    bool wide;          /* it has had bytes that only UTF-16 or UTF-32 would explain */
    uint8_t part;
    uint8_t word_len;
    char word[20]; /* the character, method or comment mark that has begun */
};

void opening_begin(struct opening *opening, const struct http_head *head);

/* Call it until it decides. */
enum opening_kind opening_feed(struct opening *opening, char byte);

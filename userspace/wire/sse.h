/* Reads a stream of server-sent events. Any split of the input yields the same events. */
#pragma once

#include "wire/answers_draft.h"

/* As much of a field's name or an event's type as tells it from those that we know. */
struct sse_word {
    uint8_t len;
    char bytes[11];
};

/* All zeroes is the start of a stream. */
struct sse {
    uint8_t part;  /* of the line */
    uint8_t field; /* that the line sets */
    bool past_first_line;
    bool after_cr;
    bool has_data;
    struct sse_word name;
    struct sse_word type;
};

/* Gathers each event's data in `draft`, and delivers those of `message` and `endpoint` events. */
void sse_feed(struct sse *sse, struct text input, struct answers_draft *draft);

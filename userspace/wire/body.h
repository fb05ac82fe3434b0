/* Decides from its content, whatever its label says, whether a request's body could be a message to
 * some server, and if so finds the byte at which a streaming parser would act on it. Any split of
 * the input gives the same outcome. Offsets count the bytes that were fed. */
#pragma once

#include "base/buf.h"
#include "wire/framer.h"
#include "wire/http_head.h"

#define BODY_INFLATE_MARGIN (64 * KIB)

enum body_state {
    BODY_UNDECIDED, /* nothing but white space and the like so far */
    BODY_OPEN,      /* a JSON object or array has begun */
    BODY_CLOSED,    /* and ended, or the body has; so far only white space follows */
    BODY_OTHER,     /* no server would take it for JSON: the rest need not be fed */
    BODY_FAULTY,    /* some server might, and we cannot read it as that server would */
};

enum body_fault {
    /* A Content-Encoding that we do not decode, or data that does not decode, inflates beyond the
     * bound, or may carry its value on in a second stream. */
    BODY_FAULT_ENCODING,
    BODY_FAULT_CHARSET,
    BODY_FAULT_SMUGGLING, /* it is an HTTP request itself, to a server that leaves bodies unread */
    BODY_FAULT_TRAILING,  /* more follows the value */
    BODY_FAULT_DISGUISE,  /* a comment or the like comes first, or it is labelled form and JSON */
    BODY_FAULT_MEMORY,
};

struct body {
    enum body_state state;
    enum body_fault fault;
    bool encoded; /* so `value` is not what was fed, and `start` is 0 */
    uint64_t fed;
    uint64_t start;           /* of the value */
    struct frame_hints hints; /* of the value, as far as it has come */
    size_t value_len;
    struct buf value; /* empty if `value_len` is over the limit, or after body_drop_value() */
    struct body_reader *reader;
};

/* `limit` caps the value that is kept, and with BODY_INFLATE_MARGIN what is ever inflated. */
void body_begin(struct body *body, const struct http_head *head, size_t limit);
void body_free(struct body *body);

/* Returns how much it took: all of `bytes`, unless the state became BODY_CLOSED at an earlier
 * byte. Feed the rest then, to find BODY_FAULT_TRAILING. An encoded body closes only once its
 * compressed stream has ended too. */
size_t body_feed(struct body *body, struct text bytes);

/* No more will come: BODY_OPEN becomes BODY_CLOSED, and BODY_UNDECIDED becomes BODY_OTHER; an
 * encoded body that is cut short becomes BODY_FAULTY. */
void body_end(struct body *body);

/* Frees the value and keeps no more of it. All else goes on as before. */
void body_drop_value(struct body *body);

/* Bytes that it holds, an inflater's included. */
size_t body_memory(const struct body *body);

/* For an encoded body that is BODY_CLOSED after `len` bytes: writes `json` in the same encoding as
 * exactly `len` bytes. The spaces before its last byte may be left out. False if it cannot fit. */
bool body_encode(const struct body *body, struct text json, char *out, size_t len);

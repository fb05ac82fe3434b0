/* Finds the messages in a stdio stream. It keeps no bytes and does no I/O, and any split of the
 * input yields the same frames.
 *
 * Servers disagree about where a message ends: some act when the value closes, some at LF, some at
 * CR too. A frame therefore ends at whichever comes first, and no server finds a message in the
 * stream that is not a frame here. */
#pragma once

#include "base/text.h"

#define WIRE_MAX_ID 1024 /* bytes of a request's id as written */

/* What can be made out of a message without parsing it, for when parsing fails. */
struct frame_hints {
    bool trailing;    /* it follows another frame on the same line */
    bool has_jsonrpc; /* its top level has these keys, in any case */
    bool has_method;
    uint16_t id_len; /* 0: no single, well-formed id */
    char id[WIRE_MAX_ID];
};

/* A whole frame. `bytes` is empty if there were too many to keep. */
struct frame {
    struct text bytes;
    size_t len;
    const struct frame_hints *hints;
};

/* All zeroes is the start of a stream. */
struct framer {
    struct frame_hints hints; /* of the open frame, or the one that just ended */
    size_t len;               /* likewise */
    bool open;
    /* Set it to see the stream as the most forgiving streaming parser would: frames are objects,
     * which may span lines, and all else is skipped. */
    bool lenient;
    /* Set it for an HTTP body: objects and arrays may span lines, and an array has the keys of the
     * objects directly in it. */
    bool whole_values;
    bool spans_lines; /* the frame does */

    bool line_used;
    bool ends_with_line; /* not a container, so only the end of the line ends it */
    bool is_batch;       /* an array whose objects are followed */
    bool in_string;
    bool after_backslash;
    uint8_t bom_len;
    uint8_t member; /* where in a top-level member we are */
    uint8_t key_len;
    bool id_seen;
    char key[48];
    uint64_t depth;
};

struct framer_step {
    size_t skipped; /* white space, line ends and byte order marks before the frame */
    size_t taken;   /* bytes after those that belong to the frame */
    bool ended;
};

/* Consumes `skipped + taken` bytes: all of `input`, or up to the end of a frame. */
struct framer_step framer_feed(struct framer *framer, struct text input);

/* The hints so far, without an id that is still arriving. */
void framer_copy_hints(const struct framer *framer, struct frame_hints *hints);

/* Ends the stream. Returns whether that ended a frame. */
bool framer_finish(struct framer *framer);

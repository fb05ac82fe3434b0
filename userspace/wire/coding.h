/* HTTP's content codings: which one a message has, and undoing it as the bytes come. */
#pragma once

#include "wire/http_head.h"

enum coding {
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_ZLIB,        /* what HTTP calls `deflate` */
    CODING_RAW_DEFLATE, /* what some send under that name */
    CODING_BROTLI,
    CODING_ZSTD,
    CODING_UNKNOWN, /* or several */
};

enum coding coding_of(const struct http_head *head);

enum coding_status {
    CODING_WANTS_INPUT,
    CODING_HAS_MORE, /* step again, even with no input left */
    CODING_ENDED,    /* a further step begins another gzip member or zstd frame, or is corrupt */
    CODING_CORRUPT,
    CODING_NO_MEMORY,
};

struct coding_step {
    enum coding_status status;
    size_t taken;
    size_t written; /* these bytes are good whatever the status */
};

struct coding_decoder;

/* For any coding but identity and unknown. NULL if memory has run out. */
struct coding_decoder *coding_decoder_new(enum coding coding);
void coding_decoder_free(struct coding_decoder *decoder);

struct coding_step coding_decode(struct coding_decoder *decoder, struct text input, char *out,
                                 size_t room);

/* Its window included, which is at most 32 KiB for deflate, 8 MiB for zstd and 16 MiB for brotli.
 * 0 for NULL. */
size_t coding_decoder_memory(const struct coding_decoder *decoder);

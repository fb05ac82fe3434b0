/* HTTP/2: turns the frames of both directions into exchanges. */
#pragma once

#include "wire/http2_reader.h"
#include "wire/http_exchanges.h"

struct http2 {
    struct http_exchanges *exchanges;
    struct http2_reader client;
    struct http2_reader server;
    uint32_t last_stream; /* the highest that the client has opened */
    bool has_written;
    bool is_lost;
};

/* The preface is next to be read. An exchange that is open is the stream 1 of an upgrade. */
void http2_init(struct http2 *http, struct http_exchanges *exchanges, uint64_t read_offset);
void http2_release(struct http2 *http);

/* These are as in http.h. */
void http2_read(struct http2 *http, struct text bytes);
bool http2_write(struct http2 *http, struct text bytes, uint64_t offset);
void http2_skip_read(struct http2 *http, uint64_t len);

/* Gives up on the server's direction for good. */
void http2_lose_responses(struct http2 *http);

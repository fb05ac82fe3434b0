/* HTTP/1: decides how each message is framed, and pairs responses with requests. */
#pragma once

#include "wire/http1_reader.h"
#include "wire/http_exchanges.h"

#define HTTP1_WATCHED_BYTES sizeof("transfer-encoding:")

struct http1 {
    struct http_exchanges *exchanges;
    struct http1_reader requests;
    struct http1_reader responses;
    uint64_t request_id;
    uint64_t response_id; /* 0 unless a final response to a request is under way */
    bool has_written;
    bool is_lost;
    bool was_lost;
    bool is_upgraded; /* to HTTP/2, which goes on at both readers' offsets */

    /* For a body that the server may take for further requests: how its last line begins. */
    bool watches_body;
    uint8_t watched_len;
    char watched[HTTP1_WATCHED_BYTES];
};

void http1_init(struct http1 *http, struct http_exchanges *exchanges, uint64_t read_offset);
void http1_release(struct http1 *http);

/* These are as in http.h. After an upgrade, `bytes` is left with what is HTTP/2. */
void http1_read(struct http1 *http, struct text bytes);
bool http1_write(struct http1 *http, struct text *bytes, uint64_t offset);
uint64_t http1_body_ahead(const struct http1 *http);
void http1_skip_read(struct http1 *http, uint64_t len);

/* The connection has ended, and with it a response that had no other end. */
void http1_close(struct http1 *http);

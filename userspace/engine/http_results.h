/* The rules on results, for a connection. A write is decoded first, so that the masker gets each
 * body in one piece however many chunks or frames the write cuts it into. */
#pragma once

#include "engine/requests.h"

/* One write. */
struct outflow {
    struct text bytes;
    uint64_t position;
    uint64_t time_ns;
    struct piece *piece; /* NULL unless it is held */
    struct request *to_sift;
    size_t mark; /* of the changes that have yet to be made */
    bool failed;
};

bool http_results_wanted(const struct request *request);

/* While the write is being decoded. */
void http_results_note_head(struct request *request, const struct http_head *head);
void http_results_note_data(struct request *request, uint64_t position, size_t len);
void http_results_note_stray(void *connection, struct text bytes, uint64_t position);

/* Then masks it, and if it is held lets it go. */
void http_results_sift(struct connection *connection, struct outflow *outflow);

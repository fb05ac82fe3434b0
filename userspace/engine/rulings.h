/* Has a connection's requests judged, and carries the rulings out. */
#pragma once

#include "engine/requests.h"

/* Judges those that are ready. Returns false if the piece must be put off. */
bool rulings_take_ready(struct connection *connection, struct piece *piece, bool may_wait);

/* For a fault that leaves no request to be told from the next. Where the entry enforces, nothing
 * from `position` on reaches the server; elsewhere we look for the next request. */
void rulings_refuse_connection(struct connection *connection, struct piece *piece,
                               const struct wire_fault *fault, uint64_t position);

void rulings_report(struct request *request, const struct decision *decision, uint64_t since_ns);

/* Follows what a server writes on a connection, to learn its sessions and its contracts. */
#pragma once

#include "engine/requests.h"

void responses_take_write(struct feed *feed, const struct event *event, struct text bytes);

void responses_take_offer(struct connection *connection, struct piece *piece);

/* For struct http_handler. */
void responses_on_head(void *context, void *exchange, const struct http_head *head);
void responses_on_data(void *context, void *exchange, struct text bytes, uint64_t position);
void responses_on_end(void *context, void *exchange);

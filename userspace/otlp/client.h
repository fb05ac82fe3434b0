/* One attempt at an export request, in any of OTLP's three protocols. */
#pragma once

#include "otlp/config.h"
#include "otlp/reply.h"

/* Asked ten times a second during a request. */
typedef bool otlp_abandon_fn(void *context);

struct otlp_client;

/* Initialises libcurl, so do not fork afterwards. Borrows `target`. Logs the cause of a failure. */
int otlp_client_new(const struct otlp_target *target, otlp_abandon_fn *abandon, void *context,
                    struct otlp_client **ret);
void otlp_client_free(struct otlp_client *client);

/* `request` is protobuf whatever the protocol. A `timeout_ms` of 0 is unlimited. */
struct otlp_reply otlp_client_post(struct otlp_client *client, struct text request,
                                   uint64_t timeout_ms);

/* Posts JSON to decision services, many at once, on a thread of its own. */
#pragma once

#include "base/buf.h"

struct service_client;

/* Needs no privilege. Its thread starts with the first request. NULL if memory has run out. */
struct service_client *service_client_new(void);
void service_client_free(struct service_client *client);
DEFINE_AUTO(struct service_client *, service_client_free)

/* Copies what it needs and never waits. Returns 0, and then exactly one outcome with this `tag`
 * follows within the timeout; or a negative errno, such as -EBUSY with too many under way. */
int service_client_post(struct service_client *client, uint64_t tag, const char *url,
                        unsigned timeout_ms, struct text body);

/* Readable while there is an outcome to take. */
int service_client_fd(const struct service_client *client);

/* False if there is none. With `*error` 0, `answer` is the body of a 200 response; otherwise it
 * says what went wrong. */
bool service_client_take(struct service_client *client, uint64_t *tag, int *error,
                         struct buf *answer);

/* Fetches the inventories of many agents at once. */
#pragma once

#include "audit/fleet.h"

struct agents_options {
    struct text token; /* sent to these agents only: no proxy is used and no redirect followed */
    const char *ca_file;
    uint64_t timeout_ns; /* for each */
    unsigned parallel;
    bool all_addresses; /* a host name stands for an agent at each of its addresses */
};

/* Why this cannot be an agent's URL, or NULL. The scheme and the path /inventory are optional. */
const char *agents_check_url(const char *url);

/* Adds a source for each agent, whether or not it answers. The URLs must pass that check. */
void agents_fetch(struct fleet *fleet, const char *const *urls, size_t count,
                  const struct agents_options *options);

/* Adds `url` without the parts that may be secret: user, password, query and fragment. */
void buf_add_public_url(struct buf *out, const char *url);

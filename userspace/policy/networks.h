/* Lists of addresses and CIDR blocks that a peer may be in. Private to this folder. */
#pragma once

#include "policy/values.h"
#include "workload/peer.h"

struct networks {
    struct network *items;
    size_t count;
};

/* One or more, of which the word `unix` stands for any peer on a Unix socket. */
int networks_read(const struct field *field, struct networks *ret);

bool networks_have(const struct networks *networks, const struct peer *peer);

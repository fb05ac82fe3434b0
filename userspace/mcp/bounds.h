/* The bounds on what one server or client may cost. The policy's `limits` section sets them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mcp_limits {
    size_t message_bytes;
    unsigned nesting;
    size_t schema_bytes;
    size_t tools;
    uint64_t steps;
};

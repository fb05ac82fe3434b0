/* The descriptor that records go to, and when it has room for more. Others may share it, so it is
 * never made non-blocking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum outlet_kind {
    OUTLET_FILE,
    OUTLET_STREAM,
    /* Stderr, which a server may write to as well. If nobody reads it and we filled it, the server
     * would hang in its next write, so at least half is left to the server. */
    OUTLET_SHARED_PIPE,
    OUTLET_SHARED_SOCKET,
};

struct outlet {
    int fd; /* borrowed */
    enum outlet_kind kind;
};

struct outlet outlet_of(int fd, bool spare_stderr);

/* Whether to write `len` bytes now; also true if that would fail at once. Otherwise it has waited,
 * the longer the more attempts there have been, and for a tenth of a second at most. */
bool outlet_wait(const struct outlet *outlet, size_t len, unsigned attempt);

/* Whether a short write would go out without waiting, though it may take more than our share. */
bool outlet_is_writable(const struct outlet *outlet);

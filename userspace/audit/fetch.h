/* Asks a live server for its tool definitions, as an MCP client that calls no tool. */
#pragma once

#include "base/buf.h"

struct fetched {
    struct buf tools; /* a JSON array, from every page */
    struct buf protocol_version;
    struct buf name; /* as the server gives it; may be empty */
};

struct fetch_options {
    uint64_t timeout_ns;        /* for the whole exchange */
    const char *const *headers; /* "Name: value", for a URL */
    size_t header_count;
    const char *ca_file; /* or NULL */
};

/* Each returns 0, or a negative errno with the cause in `why`. The command is ended afterwards. */
int fetch_from_command(char *const *command, const struct fetch_options *options,
                       struct fetched *ret, struct buf *why);
int fetch_from_url(const char *url, const struct fetch_options *options, struct fetched *ret,
                   struct buf *why);

void fetched_free(struct fetched *fetched);

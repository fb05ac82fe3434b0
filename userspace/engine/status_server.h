/* One server, as a JSON object; docs/status.md has its members. */
#pragma once

#include "engine/roster.h"

enum document {
    DOCUMENT_STATUS,    /* the servers that run */
    DOCUMENT_SURVEY,    /* those that have ended too, and what `top` and --enforce-ready need */
    DOCUMENT_INVENTORY, /* all servers and their tools, fit to leave the node */
};

void status_add_server(struct buf *out, enum document document, const struct roster_server *server);

/* Each adds a comma and a member. Empty text is left out. */
void status_add_text(struct buf *out, const char *name, struct text value);
void status_add_count(struct buf *out, const char *name, uint64_t count);
void status_add_flag(struct buf *out, const char *name, bool value);
void status_add_time(struct buf *out, const char *name, uint64_t time_unix_ns);

/* Adds a workload's name, which comes from a command line, without what may be a credential. */
void status_add_scrubbed(struct buf *out, struct text workload);

/* Writes what one gate has to say of its servers: one line of JSON, in steps so short that verdicts
 * need not wait for it, and in memory that does not grow with their tools. */
#pragma once

#include "engine/status_server.h"

/* Set `document`, and zero the rest. */
struct status_writer {
    enum document document;
    struct buf out; /* its owner may take from the front */

    unsigned part;
    struct roster_walk walk;
    size_t server_count;
    uint64_t grades_due_ns;
    bool awaits_grade;
    struct table editions; /* still to be written, by key */
    size_t tool, offset;   /* in the first of those */
};

enum status_progress {
    STATUS_MORE,
    STATUS_WAITING, /* for a grade, and not for long */
    STATUS_DONE,
};

enum status_progress status_step(struct engine *engine, struct status_writer *writer);
void status_writer_free(struct status_writer *writer);

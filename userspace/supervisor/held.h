/* What we do to a process on the engine's word. Each needs a hold from the table that only the
 * probes write, and touches nothing but that hold's buffer or descriptor. */
#pragma once

#include "supervisor/context.h"

/* -ESTALE unless that table has the ticket. */
int held_copy(const struct holds *holds, uint64_t ticket, struct hold *ret);

/* -ESTALE unless `ticket` is held now, and -ETIME unless it will be for long enough to act on it.
 */
int held_find(const struct probes *probes, uint64_t ticket, struct hold *ret);

static inline size_t held_len(const struct hold *hold)
{
    return hold->buffer.len - hold->skip;
}

/* Copies held_len() bytes. */
int held_read(const struct hold *hold, char *bytes);

int held_kill(struct supervisor *supervisor, const struct hold *hold);

/* Ends it unjudged. A closed server gets none of its bytes. */
void held_abandon(struct supervisor *supervisor, const struct hold *hold);

/* -ERANGE if the bytes would not lie within what was read. */
int held_rewrite(const struct hold *hold, size_t offset, struct text bytes);

/* Has the server read no more from the held connection. It can still write. */
void held_hang_up(struct supervisor *supervisor, const struct hold *hold);

/* Copies what waits to be read, without taking it, and returns its length; see link_peek(). */
int held_peek(struct supervisor *supervisor, const struct hold *hold, size_t known_len,
              char backlog[LINK_PEEK_BYTES]);

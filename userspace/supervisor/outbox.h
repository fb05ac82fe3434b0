/* Writes the answers to refused calls on the server's own stdout, between two of its lines. */
#pragma once

#include "supervisor/context.h"

/* Sends now if the moment is right, and otherwise from outbox_flush(). */
void outbox_post(struct supervisor *supervisor, const struct hold *hold, struct text replies);

/* Returns how long to wait before calling it again, or UINT64_MAX if nothing is left. */
uint64_t outbox_flush(struct supervisor *supervisor);

void outbox_note_closed(struct supervisor *supervisor, uint32_t stream, bool mid_line);
void outbox_free(struct supervisor *supervisor);

/* The files in STATE/spool, which gates share. A file has two locks. The process that claimed it
 * holds one, which no child inherits. Whoever may write holds the other, so that a new gate can
 * claim a killed one's file while that one's engine is still finishing. */
#pragma once

#include "otlp/spool.h"

/* Claims a file NAME.NUMBER that no running gate has, and moves into it, up to `limit` bytes, what
 * other gates have left. Returns its descriptor. */
int spool_files_claim(const char *state_path, const char *name, uint64_t limit);

/* Takes the writer's lock, and loads the spool. -EWOULDBLOCK while another has that lock. */
int spool_files_begin(struct spool *spool);

/* Copies what another build's probes know into ours. */
#pragma once

#include "supervisor/context.h"
#include "supervisor/remains.h"

/* Makes our ids start beyond theirs, so that streams and connections keep theirs. */
void heirlooms_reserve_ids(struct probes *probes, const struct remains *remains);

/* Returns whether the process is closed, and so is now followed by our probes too. */
bool heirlooms_take_process(struct probes *probes, const struct remains *remains, pid_t pid);

/* The reads of plaintext that are under way, whose beginning our probes never saw. */
void heirlooms_take_ssl_calls(struct probes *probes, const struct remains *remains);

/* Returns the ticket of a parked hold of ours that stands for theirs, or 0 if there is no room. No
 * thread waits on it, so it is for us to end. */
uint64_t heirlooms_take_hold(struct probes *probes, const struct remains *remains,
                             const struct hold *theirs);
void heirlooms_end_hold(struct probes *probes, uint64_t ticket);

/* Changes a repository all at once or not at all. The caller holds the repository's lock.
 *
 * New files are first written into REPOSITORY_JOURNAL, and then exchanged with the old ones, so
 * nothing is lost until the store says "applied". While it says "applying", whoever comes next puts
 * the old files back. Each step can be told from the disk, and so undoing can itself be cut short.
 */
#pragma once

#include "preview/outcome.h"
#include "preview/proposals.h"

/* Both return 0 or REFUSED. */
int journal_land(const struct repository *repository, int store, const struct proposal *proposal,
                 struct preview_outcome *outcome);

/* Clears up after a landing that was cut short, if there was one. `store` may be -1. */
int journal_recover(const struct repository *repository, int store,
                    struct preview_outcome *outcome);

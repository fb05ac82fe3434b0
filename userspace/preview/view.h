/* Runs the operator's commands, each on a fresh overlay of the repository that has the changes. */
#pragma once

#include "preview/changes.h"
#include "preview/outcome.h"

/* Stops at the first that fails, and returns REFUSED. */
int view_run_commands(const struct preview_rules *rules, const struct repository *repository,
                      const struct changes *changes, struct preview_outcome *outcome);

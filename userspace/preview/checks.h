/* The checks on what a change contains: its size, licences and secrets. */
#pragma once

#include "preview/changes.h"
#include "preview/outcome.h"

/* Reports every failure, and then returns REFUSED. */
int checks_run(const struct preview_rules *rules, const struct changes *changes,
               struct preview_outcome *outcome);

/* Reads an agent's inventory into a fleet. */
#pragma once

#include "audit/fleet.h"

#define MERGE_MAX_BYTES (128 * MIB)

/* Takes all that can be read, and notes in `source` what cannot. */
void merge_inventory(struct fleet *fleet, struct source *source, struct text inventory);

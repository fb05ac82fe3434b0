/* Takes a connection's reads: finds its footing, decodes, and decides what may pass unseen. */
#pragma once

#include "engine/connection.h"

/* As in struct feed_kind. */
bool intake_judge(struct feed *feed, struct piece *piece, enum patience patience);

/* Turns what the probes could not see or hold into records. */
#pragma once

#include "engine/channel.h"

/* One record for each loss counter that has grown. */
void gaps_report_losses(struct engine *engine);

void gaps_report_uncovered(struct channel *channel, unsigned what);

struct gap {
    const char *kind;
    const char *reason;
};

/* NULL unless `what` is an enum uncovered. */
const struct gap *gap_of_uncovered(unsigned what);
const struct gap *gap_of_loss(enum loss loss);

/* Tells the probes which pods are outside the selection. One that they are not told of is let go by
 * the engine, after a first look. */
#pragma once

#include "supervisor/probes.h"
#include "workload/atlas.h"

/* All zeroes to start with. */
struct spared_pods {
    bool has_begun;
    uint32_t editions[ATLAS_PODS];
    char uids[ATLAS_PODS][POD_UID_SIZE]; /* that the probes have, or empty */
};

/* For the processes that are in no pod. */
void spared_pods_set_outsiders(const struct atlas *atlas, struct probes *probes);

void spared_pods_follow(struct spared_pods *spared, const struct atlas *atlas,
                        struct probes *probes);

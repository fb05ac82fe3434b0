/* Where a process runs: its container and pod. Plain data of a fixed size, like struct identity. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

#define CONTAINER_ID_SIZE 65
#define POD_UID_SIZE 37
#define POD_LABELS_SIZE 2048
#define POD_OWNER_SIZE 286 /* "Kind/name" */
#define PLACEMENT_HOME_SIZE (64 + POD_OWNER_SIZE)

enum unknown_facts {
    UNKNOWN_POD = 1 << 0, /* its name, namespace, owner, service account and labels */
    UNKNOWN_CONTAINER = 1 << 1,
    UNKNOWN_IMAGE = 1 << 2,
    UNKNOWN_LABELS = 1 << 3,    /* those that did not fit */
    UNKNOWN_SELECTION = 1 << 4, /* whether the agent concerns itself with the pod */
};

/* What is not known is empty. All zeroes is a process outside any container. */
struct placement {
    char runtime[16]; /* "containerd", "cri-o", "docker" or "podman" */
    char container_id[CONTAINER_ID_SIZE];
    char container[64]; /* its name */
    char image[256];
    char pod_uid[POD_UID_SIZE];
    char pod[254];
    char namespace[64];
    char owner_kind[32]; /* of the pod's workload: "Deployment", "StatefulSet", ... */
    char owner[254];
    char service_account[254];
    char labels[POD_LABELS_SIZE]; /* "key=value\n" for each */

    uint8_t unknown;  /* a set of unknown_facts: what it has, but we have not been told */
    bool spared;      /* it is outside the agent's selection */
    bool awaited;     /* its pod or its container may yet be named */
    bool found_by_id; /* so `container` and `image` are final */

    /* What atlas_complete() last read. */
    uint32_t slot; /* counts from 1 */
    uint32_t edition;
};

static inline bool placement_exists(const struct placement *placement)
{
    return placement->container_id[0] || placement->pod_uid[0];
}

/* For struct report_source. */
static inline const struct placement *placement_if_any(const struct placement *placement)
{
    return placement_exists(placement) ? placement : NULL;
}

/* Writes "Deployment/files", or nothing if there is no owner. */
void placement_format_owner(const struct placement *placement, char out[POD_OWNER_SIZE]);

/* Writes what the replicas of a pod share and other pods do not, such as "shop/Deployment/files".
 * Outside a pod that is nothing. */
void placement_format_home(const struct placement *placement, char out[PLACEMENT_HOME_SIZE]);

/* Finds the value of a label. False if the pod has none of that name, as far as we know. */
bool placement_find_label(const struct placement *placement, const char *name, struct text *ret);

/* An image's name without its tag and digest. */
struct text image_repository(struct text image);

/* $NODE_NAME if that is set, and otherwise the host's name. */
#define NODE_NAME_SIZE 256
void node_name(char out[NODE_NAME_SIZE]);

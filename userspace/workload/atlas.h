/* The pods of this node, in memory that the watcher writes and the supervisor and the engine read.
 * Readers never wait, and take nothing in it on trust: neither a count nor the end of a string. */
#pragma once

#include "workload/placement.h"

#define ATLAS_PODS 1024
#define POD_CONTAINERS 32

struct container_plate {
    char name[sizeof(((struct placement *)0)->container)];
    char image[sizeof(((struct placement *)0)->image)];
    char id[CONTAINER_ID_SIZE];
    char last_id[CONTAINER_ID_SIZE]; /* before its latest restart */
    uint8_t finished;                /* an init container that has done its work */
};

/* What we keep of a pod. */
struct nameplate {
    char uid[POD_UID_SIZE]; /* as in its cgroup's name */
    char name[sizeof(((struct placement *)0)->pod)];
    char namespace[sizeof(((struct placement *)0)->namespace)];
    char owner_kind[sizeof(((struct placement *)0)->owner_kind)];
    char owner[sizeof(((struct placement *)0)->owner)];
    char service_account[sizeof(((struct placement *)0)->service_account)];
    char labels[POD_LABELS_SIZE];
    uint8_t labels_cut;
    uint8_t containers_cut;
    uint8_t spared;
    uint8_t container_count;
    struct container_plate containers[POD_CONTAINERS];
};

enum atlas_health {
    ATLAS_STARTING,
    ATLAS_CURRENT,
    ATLAS_STALE, /* the watch is down */
};

enum atlas_loss {
    ATLAS_LOSS_FULL,
    ATLAS_LOSS_UNREADABLE,
    ATLAS_LOSSES,
};

#define ATLAS_TROUBLE_SIZE 400

struct atlas {
    uint64_t generation; /* rises after each change to a nameplate */
    uint32_t health;     /* enum atlas_health */
    uint32_t losses[ATLAS_LOSSES];
    char trouble[ATLAS_TROUBLE_SIZE]; /* why it is stale */
    uint8_t is_selective;             /* some pods may be spared */
    uint8_t spares_outsiders;         /* as is all that is in no pod */

    /* A slot has two plates, and its edition says which is current. The other is the one that is
     * written, so a writer that stalls or dies hides nothing. Edition 0 is an empty slot. */
    uint32_t editions[ATLAS_PODS];
    /* A pod that has gone stays until its slot is needed, since its processes can outlast it. */
    uint64_t gone_ns[ATLAS_PODS];
    struct nameplate plates[ATLAS_PODS][2];
};

static inline uint64_t atlas_generation(const struct atlas *atlas)
{
    return atlas ? __atomic_load_n(&atlas->generation, __ATOMIC_ACQUIRE) : 0;
}

static inline enum atlas_health atlas_health(const struct atlas *atlas)
{
    return __atomic_load_n(&atlas->health, __ATOMIC_ACQUIRE);
}

static inline uint32_t atlas_edition(const struct atlas *atlas, size_t slot)
{
    return __atomic_load_n(&atlas->editions[slot], __ATOMIC_ACQUIRE);
}

/* Returns the slot's edition, or 0 if it is empty. */
uint32_t atlas_read(const struct atlas *atlas, size_t slot, struct nameplate *ret);

/* Adds what the atlas knows to a placement that cgroup_path_parse() began, or brings that up to
 * date. `atlas` may be NULL. Returns whether any fact changed. */
bool atlas_complete(const struct atlas *atlas, struct placement *placement);

/* For the one writer. `plate` must have been zeroed before it was filled in. Returns the slot, or
 * -ENOSPC. */
int atlas_put(struct atlas *atlas, const struct nameplate *plate, bool gone);
void atlas_note_gone(struct atlas *atlas, size_t slot);

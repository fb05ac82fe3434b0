#include "workload/atlas.h"

#include <errno.h>

#include "base/clock.h"
#include "base/macro.h"

#define MAX_READ_ATTEMPTS 8

#define TERMINATE(field) ((field)[sizeof(field) - 1] = '\0')
#define COPY(to, from) memcpy(to, from, MIN(sizeof(to), sizeof(from)))

/* The unused part is left alone, so that its pages are never touched. */
static size_t size_with(size_t container_count)
{
    return offsetof(struct nameplate, containers) +
           MIN(container_count, POD_CONTAINERS) * sizeof(struct container_plate);
}

static void terminate_strings(struct nameplate *plate)
{
    TERMINATE(plate->uid);
    TERMINATE(plate->name);
    TERMINATE(plate->namespace);
    TERMINATE(plate->owner_kind);
    TERMINATE(plate->owner);
    TERMINATE(plate->service_account);
    TERMINATE(plate->labels);
    for (size_t i = 0; i < plate->container_count; i++) {
        TERMINATE(plate->containers[i].name);
        TERMINATE(plate->containers[i].image);
        TERMINATE(plate->containers[i].id);
        TERMINATE(plate->containers[i].last_id);
    }
}

uint32_t atlas_read(const struct atlas *atlas, size_t slot, struct nameplate *ret)
{
    for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
        uint32_t edition = atlas_edition(atlas, slot);
        if (!edition)
            break;
        const struct nameplate *plate = &atlas->plates[slot][edition % 2];
        uint8_t count = __atomic_load_n(&plate->container_count, __ATOMIC_RELAXED);

        memcpy(ret, plate, size_with(count));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (edition != atlas_edition(atlas, slot))
            continue;
        ret->container_count = MIN(count, POD_CONTAINERS);
        terminate_strings(ret);
        return edition;
    }
    return 0;
}

/* Completing */

static const struct container_plate *find_container(const struct nameplate *plate, const char *id)
{
    for (size_t i = 0; *id && i < MIN(plate->container_count, POD_CONTAINERS); i++) {
        const struct container_plate *container = &plate->containers[i];
        if (strncmp(container->id, id, CONTAINER_ID_SIZE) == 0 ||
            strncmp(container->last_id, id, CONTAINER_ID_SIZE) == 0)
            return container;
    }
    return NULL;
}

/* From inside our own pod's cgroup namespace, its other containers show no uid. */
static bool describes(const struct nameplate *plate, const struct placement *placement)
{
    return placement->pod_uid[0] ? strncmp(plate->uid, placement->pod_uid, POD_UID_SIZE) == 0
                                 : find_container(plate, placement->container_id) != NULL;
}

static bool find_plate(const struct atlas *atlas, struct placement *placement,
                       struct nameplate *ret)
{
    /* Slots are filled in order and never emptied. */
    for (uint32_t slot = 0, edition; slot < ATLAS_PODS && (edition = atlas_edition(atlas, slot));
         slot++) {
        if (describes(&atlas->plates[slot][edition % 2], placement) &&
            (edition = atlas_read(atlas, slot, ret)) && describes(ret, placement)) {
            placement->slot = slot + 1;
            placement->edition = edition;
            return true;
        }
    }
    return false;
}

/* A container runs for a second or more before its id is in the pod's status. Until then we know
 * only what all the containers that could be running have in common. */
static void guess_container(const struct nameplate *plate, struct placement *placement)
{
    const struct container_plate *first = NULL;
    unsigned unknown = plate->containers_cut ? UNKNOWN_CONTAINER | UNKNOWN_IMAGE : 0;

    for (size_t i = 0; i < plate->container_count; i++) {
        const struct container_plate *container = &plate->containers[i];
        if (container->finished)
            continue;
        if (first)
            unknown |=
                UNKNOWN_CONTAINER | (strcmp(first->image, container->image) ? UNKNOWN_IMAGE : 0);
        else
            first = container;
    }
    memset(placement->container, 0, sizeof(placement->container));
    memset(placement->image, 0, sizeof(placement->image));
    if (first && !(unknown & UNKNOWN_CONTAINER))
        COPY(placement->container, first->name);
    if (first && !(unknown & UNKNOWN_IMAGE))
        COPY(placement->image, first->image);
    placement->unknown |= first ? unknown : UNKNOWN_CONTAINER | UNKNOWN_IMAGE;
}

static void take_plate(const struct nameplate *plate, struct placement *placement)
{
    const struct container_plate *container = find_container(plate, placement->container_id);

    COPY(placement->pod_uid, plate->uid);
    COPY(placement->pod, plate->name);
    COPY(placement->namespace, plate->namespace);
    COPY(placement->owner_kind, plate->owner_kind);
    COPY(placement->owner, plate->owner);
    COPY(placement->service_account, plate->service_account);
    COPY(placement->labels, plate->labels);
    placement->spared = plate->spared;
    placement->unknown = plate->labels_cut ? UNKNOWN_LABELS : 0;
    if (container && !placement->found_by_id) {
        COPY(placement->container, container->name);
        COPY(placement->image, container->image);
        placement->found_by_id = true;
    } else if (placement->container_id[0] && !placement->found_by_id) {
        guess_container(plate, placement);
    }
    placement->awaited = placement->unknown & (UNKNOWN_CONTAINER | UNKNOWN_IMAGE);
}

bool atlas_complete(const struct atlas *atlas, struct placement *placement)
{
    struct nameplate plate;

    if (!atlas ||
        (placement->slot && placement->edition == atlas_edition(atlas, placement->slot - 1)))
        return false;

    const struct placement before = *placement;
    if (placement_exists(placement) && find_plate(atlas, placement, &plate)) {
        take_plate(&plate, placement);
    } else if (!placement->pod_uid[0]) {
        placement->spared = atlas->spares_outsiders;
    } else if (placement->unknown & UNKNOWN_POD) {
        placement->unknown |= atlas->is_selective ? UNKNOWN_SELECTION : 0;
        placement->awaited = true;
    }
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it is all bytes up to there */
    return memcmp(&before, placement, offsetof(struct placement, found_by_id)) != 0;
}

/* Writing */

static const struct nameplate *current_plate(const struct atlas *atlas, size_t slot)
{
    return &atlas->plates[slot][atlas->editions[slot] % 2];
}

/* The pod's own, else an empty one, else that of the pod that has been gone the longest. */
static int find_slot(const struct atlas *atlas, const char *uid)
{
    int oldest = -ENOSPC;

    for (int slot = 0; slot < ATLAS_PODS; slot++) {
        if (!atlas->editions[slot] || strcmp(current_plate(atlas, slot)->uid, uid) == 0)
            return slot;
        if (atlas->gone_ns[slot] && (oldest < 0 || atlas->gone_ns[slot] < atlas->gone_ns[oldest]))
            oldest = slot;
    }
    return oldest;
}

int atlas_put(struct atlas *atlas, const struct nameplate *plate, bool gone)
{
    size_t size = size_with(plate->container_count);
    int slot = find_slot(atlas, plate->uid);
    if (slot < 0)
        return slot;

    atlas->gone_ns[slot] = gone ? monotonic_ns() : 0;
    /* Most changes to a pod are to things that we do not keep. */
    if (atlas->editions[slot] && memcmp(current_plate(atlas, slot), plate, size) == 0)
        return slot;

    uint32_t edition = atlas->editions[slot] + 1 ?: 2;
    memcpy(&atlas->plates[slot][edition % 2], plate, size);
    __atomic_store_n(&atlas->editions[slot], edition, __ATOMIC_RELEASE);
    __atomic_add_fetch(&atlas->generation, 1, __ATOMIC_SEQ_CST);
    return slot;
}

void atlas_note_gone(struct atlas *atlas, size_t slot)
{
    if (atlas->editions[slot] && !atlas->gone_ns[slot])
        atlas->gone_ns[slot] = monotonic_ns();
}

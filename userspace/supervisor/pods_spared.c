#include "supervisor/pods_spared.h"

#include <bpf/bpf.h>

#include "bpf/pod_key.h"
#include "gate.skel.h"
#include "workload/cgroup_path.h"

_Static_assert(GATE_SPARED_PODS > 2 * ATLAS_PODS, "each pod has two spellings");

static void set_key(struct probes *probes, const struct pod_key *key, bool spared)
{
    int map = bpf_map__fd(probes->bpf->maps.spared_pods);

    if (spared)
        bpf_map_update_elem(map, key, &(uint8_t){ 1 }, BPF_ANY);
    else
        bpf_map_delete_elem(map, key);
}

/* As the cgroupfs driver spells it, and as systemd's does. */
static void set_pod(struct probes *probes, const char *uid, bool spared)
{
    struct pod_key key = { 0 };

    snprintf(key.name, sizeof(key.name), "pod%s", uid);
    set_key(probes, &key, spared);
    for (char *dash; (dash = strchr(key.name, '-'));)
        *dash = '_';
    set_key(probes, &key, spared);
}

/* The probes see only cgroup v2. Beside v1, a pod may look to them like no pod. */
void spared_pods_set_outsiders(const struct atlas *atlas, struct probes *probes)
{
    set_key(probes, &(struct pod_key){ 0 }, atlas->spares_outsiders && cgroup_path_is_unified());
}

/* Probes that outlived an earlier agent still have its pods. */
static void forget_all(const struct atlas *atlas, struct probes *probes)
{
    int map = bpf_map__fd(probes->bpf->maps.spared_pods);
    struct pod_key key;

    for (size_t i = 0; i < GATE_SPARED_PODS && bpf_map_get_next_key(map, NULL, &key) == 0; i++)
        set_key(probes, &key, false);
    spared_pods_set_outsiders(atlas, probes);
}

void spared_pods_follow(struct spared_pods *spared, const struct atlas *atlas,
                        struct probes *probes)
{
    struct nameplate plate;

    if (!spared->has_begun)
        forget_all(atlas, probes);
    spared->has_begun = true;
    for (size_t slot = 0; slot < ATLAS_PODS; slot++) {
        char *uid = spared->uids[slot];
        uint32_t edition = atlas_edition(atlas, slot) == spared->editions[slot]
                               ? 0
                               : atlas_read(atlas, slot, &plate);
        if (!edition)
            continue;
        spared->editions[slot] = edition;
        if (*uid && (!plate.spared || strcmp(uid, plate.uid) != 0))
            set_pod(probes, uid, false);
        snprintf(uid, POD_UID_SIZE, "%s", plate.spared ? plate.uid : "");
        if (*uid)
            set_pod(probes, uid, true);
    }
}

#include "supervisor/effects_ruleset.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "detect/url_host.h"
#include "gate.skel.h"

#define OPEN_TRIES 16

struct ruleset {
    struct probes *probes;
    uint32_t id;
    struct ruleset_file *files;
    size_t file_count;
    struct destination *destinations;
    size_t destination_count;
};

static int files_map(const struct probes *probes)
{
    return bpf_map__fd(probes->bpf->maps.listed_files);
}

static int destinations_map(const struct probes *probes)
{
    return bpf_map__fd(probes->bpf->maps.destinations);
}

static int open_in_root(int root_fd, const char *path)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC,
                            .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    int r = -EAGAIN; /* a rename anywhere can cause it */

    for (int i = 0; i < OPEN_TRIES && r == -EAGAIN; i++) {
        long fd = syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        r = fd < 0 ? -errno : (int)fd;
    }
    return r;
}

static int add_file(struct ruleset *ruleset, enum effect_kind kind, int root_fd, const char *path)
{
    struct ruleset_file *file = &ruleset->files[ruleset->file_count];
    struct probes *probes = ruleset->probes;
    uint32_t granted = 0;

    file->fd = open_in_root(root_fd, path);
    if (file->fd < 0) {
        log_warning("effects: '%s' lists %s, which allows nothing: %s", effect_name(kind), path,
                    strerror(-file->fd));
        return 0;
    }
    ruleset->file_count++;
    if (!probes_command(probes, COMMAND_DESCRIBE, file->fd, 0, 0, 0))
        return -EIO;
    file->key = (struct listed_file){ probes->bpf->bss->described.inode, ruleset->id };
    /* Starting a program reads it, and few programs write a file without reading. */
    file->granted = EFFECT_BIT(kind) | EFFECT_BIT(EFFECT_READ);
    bpf_map_lookup_elem(files_map(probes), &file->key, &granted);
    granted |= file->granted;
    return bpf_map_update_elem(files_map(probes), &file->key, &granted, BPF_ANY);
}

static int add_destination(struct ruleset *ruleset, struct destination destination)
{
    destination.ruleset = ruleset->id;
    ruleset->destinations[ruleset->destination_count++] = destination;
    return bpf_map_update_elem(destinations_map(ruleset->probes), &destination,
                               &(struct reach){ 0 }, BPF_ANY);
}

int ruleset_new(struct probes *probes, uint32_t id, const struct effect_rules *rules, int root_fd,
                struct ruleset **ret)
{
    AUTO(ruleset_freep) struct ruleset *ruleset = calloc(1, sizeof(*ruleset));
    size_t room = 1;
    int r = 0;

    if (!ruleset)
        return -ENOMEM;
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        room += rules->lists[kind].count;
    *ruleset = (struct ruleset){ .probes = probes,
                                 .id = id,
                                 .files = calloc(room, sizeof(*ruleset->files)),
                                 .destinations = calloc(room, sizeof(*ruleset->destinations)) };
    if (!ruleset->files || !ruleset->destinations)
        return -ENOMEM;

    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        for (size_t i = 0; r == 0 && i < rules->lists[kind].count; i++)
            r = kind == EFFECT_CONNECT
                    ? add_destination(ruleset, rules->destinations[i])
                    : add_file(ruleset, kind, root_fd, rules->lists[kind].items[i]);
    if (r == 0)
        *ret = MOVE(ruleset);
    return r;
}

void ruleset_free(struct ruleset *ruleset)
{
    if (!ruleset)
        return;
    for (size_t i = 0; i < ruleset->file_count; i++) {
        bpf_map_delete_elem(files_map(ruleset->probes), &ruleset->files[i].key);
        close(ruleset->files[i].fd);
    }
    for (size_t i = 0; i < ruleset->destination_count; i++)
        bpf_map_delete_elem(destinations_map(ruleset->probes), &ruleset->destinations[i]);
    free(ruleset->files);
    free(ruleset->destinations);
    free(ruleset);
}

const struct ruleset_file *ruleset_file_at(const struct ruleset *ruleset, size_t index)
{
    return index < ruleset->file_count ? &ruleset->files[index] : NULL;
}

int ruleset_define_public(struct probes *probes)
{
    struct url_block block;
    int r = 0;

    for (size_t i = 0; r == 0 && url_block_at(i, &block); i++) {
        struct destination key = { .prefix_bits = DESTINATION_HEAD_BITS + block.bits,
                                   .space = block.is_ipv4 ? SPACE_IPV4 : SPACE_IPV6 };
        struct reach reach = { block.reach == URL_PUBLIC, (uint8_t)block.ipv4_offset };
        memcpy(key.address, block.address, sizeof(key.address));
        r = bpf_map_update_elem(destinations_map(probes), &key, &reach, BPF_ANY);
    }
    return r;
}

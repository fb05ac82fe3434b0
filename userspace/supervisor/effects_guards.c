#include "supervisor/effects_guards.h"

#include <errno.h>
#include <fcntl.h>

#include "base/macro.h"
#include "gate.skel.h"

static void detach_all(struct bpf_link **links, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bpf_link__destroy(MOVE(links[i]));
}

/* To the cgroup, or without one to the hooks that their sections name. */
static int attach_all(const struct guard_set *set, int cgroup_fd, struct bpf_link **links,
                      size_t room)
{
    struct bpf_program *program;
    size_t count = 0;

    bpf_object__for_each_program(program, set->bpf->obj)
    {
        if (!bpf_program__autoload(program))
            continue;
        errno = E2BIG;
        struct bpf_link *link = count == room   ? NULL
                                : cgroup_fd < 0 ? bpf_program__attach(program)
                                                : bpf_program__attach_cgroup(program, cgroup_fd);
        if (!link) {
            int error = -errno;
            detach_all(links, count);
            return error;
        }
        links[count++] = link;
    }
    return 0;
}

static bool file_guards_fire(const struct probes *probes)
{
    AUTO(closep) int fd = open("/", O_RDONLY | O_CLOEXEC);
    return __atomic_load_n(&probes->bpf->bss->file_guards_fire, __ATOMIC_RELAXED);
}

int guards_cover_files(struct guards *guards, struct probes *probes)
{
    struct guard_set *set = &guards->files;

    if (set->bpf || set->error)
        return set->error;
    set->error = probes_load_optional(probes, "lsm/", &set->bpf);
    if (set->error == 0)
        set->error = attach_all(set, -1, guards->file_links, GUARD_FILE_HOOKS);
    if (set->error == 0 && !file_guards_fire(probes)) {
        detach_all(guards->file_links, GUARD_FILE_HOOKS);
        set->error = -ENODEV;
    }
    return set->error;
}

int guards_cover_sockets(struct guards *guards, struct probes *probes, int cgroup_fd,
                         struct socket_links *ret)
{
    struct guard_set *set = &guards->sockets;

    if (!set->bpf && !set->error)
        set->error = probes_load_optional(probes, "cgroup/", &set->bpf);
    return set->error ?: attach_all(set, cgroup_fd, ret->links, GUARD_SOCKET_HOOKS);
}

void socket_links_free(struct socket_links *links)
{
    detach_all(links->links, GUARD_SOCKET_HOOKS);
}

void guards_free(struct guards *guards)
{
    detach_all(guards->file_links, GUARD_FILE_HOOKS);
    gate_bpf__destroy(guards->sockets.bpf);
    gate_bpf__destroy(guards->files.bpf);
    *guards = (struct guards){ 0 };
}

#include "supervisor/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/file.h"

/* The part of union bpf_attr that makes such a link. */
struct multi_link_attributes {
    uint32_t program_fd, target_fd, attach_type, flags;
    uint64_t path, offsets, reference_counters, cookies;
    uint32_t count, uprobe_flags, pid, padding;
};

int uprobes_add(struct uprobes *uprobes, uint64_t offset, uint64_t cookie)
{
    for (size_t i = 0; i < uprobes->count; i++)
        if (uprobes->offsets[i] == offset)
            return 0;
    if (uprobes->count == UPROBES_MAX)
        return -E2BIG;
    uprobes->offsets[uprobes->count] = offset;
    uprobes->cookies[uprobes->count++] = cookie;
    return 0;
}

/* Linux 6.6 has such links, but until 6.12 they miss threads or linger in forked children. */
bool uprobes_share_links(void)
{
    struct utsname system;
    char *rest;

    if (uname(&system) < 0)
        return false;
    unsigned long major = strtoul(system.release, &rest, 10);
    return major > 6 || (major == 6 && *rest && strtoul(rest + 1, NULL, 10) >= 12);
}

static int attach_together(const struct uprobes *uprobes, int program_fd, pid_t tid,
                           const char *path)
{
    struct multi_link_attributes attributes = {
        .program_fd = program_fd,
        .attach_type = UPROBES_ATTACH_TYPE_MULTI,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)uprobes->offsets,
        .cookies = (uintptr_t)uprobes->cookies,
        .count = uprobes->count,
        .pid = tid,
    };
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

    return fd < 0 ? -errno : fd;
}

static int attach_one(uint64_t offset, uint64_t cookie, int program_fd, pid_t tid, const char *path)
{
    AUTO(buf_free) struct buf type = { 0 };

    int r = file_read("/sys/bus/event_source/devices/uprobe/type", 4 * KIB, &type);
    if (r < 0)
        return r;
    struct perf_event_attr attributes = { .size = sizeof(attributes),
                                          .type = strtoul(buf_string(&type), NULL, 10),
                                          .uprobe_path = (uintptr_t)path,
                                          .probe_offset = offset };
    /* The link keeps the event. */
    AUTO(closep)
    int event = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
    return bpf_link_create(program_fd, event, BPF_PERF_EVENT, &options);
}

int uprobes_attach(const struct uprobes *uprobes, int program_fd, pid_t tid, const char *path,
                   struct links *links)
{
    bool together = uprobes_share_links();

    for (size_t i = 0; i < uprobes->count; i += together ? uprobes->count : 1) {
        if (links->count == UPROBES_MAX)
            return -E2BIG;
        int fd = together
                     ? attach_together(uprobes, program_fd, tid, path)
                     : attach_one(uprobes->offsets[i], uprobes->cookies[i], program_fd, tid, path);
        if (fd < 0)
            return fd;
        links->fds[links->count++] = fd;
    }
    return 0;
}

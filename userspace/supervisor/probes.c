#include "supervisor/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/table.h"
#include "engine/slots.h"
#include "gate.skel.h"
#include "supervisor/uprobes.h"

__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level,
                                                            const char *format, va_list arguments)
{
    AUTO(freep) char *message = NULL;

    if (!log_verbose || level == LIBBPF_DEBUG)
        return 0;
    if (vasprintf(&message, format, arguments) < 0) {
        message = NULL;
        return 0;
    }
    char *rest = message;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            log_debug("%s", line);
    return 0;
}

static int on_notice(void *context, void *data, size_t size)
{
    struct probes *probes = context;

    if (size >= sizeof(struct notice))
        probes->on_notice(probes->context, data);
    return 0;
}

static void *map_singleton(const struct bpf_map *map, size_t size, int protection)
{
    void *memory = mmap(NULL, size, protection, MAP_SHARED, bpf_map__fd(map), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int explain_load_failure(int error)
{
    if (error == -EPERM)
        return log_errno(error, "the kernel will not load BPF programs for this process; a user "
                                "namespace, seccomp filter or security module can forbid it");
    return log_errno(error, "the kernel rejected the probes, which need Linux 6.1 or later with "
                            "syscall tracepoints and uprobes (--verbose has the details)");
}

static int open_maps(struct probes *probes, const int *cgroup_fds, uint32_t cgroup_count)
{
    struct gate_bpf *bpf = probes->bpf;

    for (uint32_t i = 0; i < cgroup_count; i++)
        if (bpf_map_update_elem(bpf_map__fd(bpf->maps.cgroups), &i, &cgroup_fds[i], BPF_ANY) < 0)
            return -errno;
    probes->reply = &bpf->bss->reply;
    probes->settings = &bpf->bss->settings;
    probes->ring_fd = bpf_map__fd(bpf->maps.events);
    probes->notices_fd = bpf_map__fd(bpf->maps.notices);
    probes->board = map_singleton(bpf->maps.board, sizeof(struct board), PROT_READ | PROT_WRITE);
    probes->holds = map_singleton(bpf->maps.holds, sizeof(struct holds), PROT_READ);
    if (!probes->board || !probes->holds)
        return -errno;
    probes->notices = ring_buffer__new(probes->notices_fd, on_notice, probes, NULL);
    if (!probes->notices || !probes_command(probes, COMMAND_CALIBRATE, 0, 0, 0, 0))
        return -errno;
    return 0;
}

static struct bpf_program *program_of(const struct gate_bpf *bpf, enum uprobe which)
{
    struct bpf_program *programs[UPROBE_KINDS] = {
        [UPROBE_GATE] = bpf->progs.gate,
        [UPROBE_CONFIRM] = bpf->progs.confirm,
        [UPROBE_SSL_ENTRY] = bpf->progs.ssl_entry,
        [UPROBE_SSL_RETURN] = bpf->progs.ssl_return,
        [UPROBE_GO_ENTRY] = bpf->progs.go_entry,
        [UPROBE_GO_RETURN] = bpf->progs.go_return,
        [UPROBE_GO_CONFIRM] = bpf->progs.go_confirm,
        [UPROBE_WRITE] = bpf->progs.write_gate,
        [UPROBE_GO_WRITE] = bpf->progs.go_write_gate,
    };
    return programs[which];
}

int probes_load(struct probes *probes, const struct gate_scope *scope, const int *cgroup_fds)
{
    libbpf_set_print(log_libbpf);
    probes->bpf = gate_bpf__open();
    if (!probes->bpf)
        return log_errno(-errno, "cannot open the embedded probes");

    probes->bpf->rodata->scope = *scope;
    /* A kernel without this tracepoint has no io_uring to miss. */
    bpf_program__set_autoload(probes->bpf->progs.on_io_uring_file,
                              libbpf_find_vmlinux_btf_id("io_uring_file_get", BPF_TRACE_RAW_TP) >
                                  0);
    for (enum uprobe which = 0; which < UPROBE_KINDS && uprobes_share_links(); which++)
        bpf_program__set_expected_attach_type(program_of(probes->bpf, which),
                                              UPROBES_ATTACH_TYPE_MULTI);
    int r = gate_bpf__load(probes->bpf);
    if (r < 0)
        return explain_load_failure(r);
    r = open_maps(probes, cgroup_fds, scope->cgroup_count);
    return r < 0 ? log_errno(r, "cannot set up the probes' maps") : 0;
}

int probes_load_optional(const struct probes *probes, const char *prefix, struct gate_bpf **ret)
{
    struct gate_bpf *copy = gate_bpf__open();
    int r = 0;

    if (!copy)
        return -errno;
    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(copy->obj, program));)
        bpf_program__set_autoload(
            program, strncmp(bpf_program__section_name(program), prefix, strlen(prefix)) == 0);
    for (struct bpf_map *map = NULL, *first = NULL;
         r == 0 && (map = bpf_object__next_map(copy->obj, map));) {
        first = bpf_object__next_map(probes->bpf->obj, first);
        r = bpf_map__reuse_fd(map, bpf_map__fd(first));
    }
    if (r == 0)
        r = bpf_object__load(copy->obj);
    if (r < 0)
        gate_bpf__destroy(copy);
    else
        *ret = copy;
    return r;
}

int probes_attach(struct probes *probes)
{
    struct gate_bpf *bpf = probes->bpf;
    /* Whatever ends something is in place before what begins it. */
    const struct {
        struct bpf_program *program;
        struct bpf_link **link;
    } order[] = {
        { bpf->progs.on_task_exit, &bpf->links.on_task_exit },
        { bpf->progs.on_exec, &bpf->links.on_exec },
        { bpf->progs.on_fork, &bpf->links.on_fork },
        { bpf->progs.on_io_uring_file, &bpf->links.on_io_uring_file },
        { bpf->progs.on_sys_exit, &bpf->links.on_sys_exit },
        { bpf->progs.on_sys_enter, &bpf->links.on_sys_enter },
    };

    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        if (!bpf_program__autoload(order[i].program))
            continue;
        *order[i].link = bpf_program__attach(order[i].program);
        if (!*order[i].link)
            return log_errno(-errno, "cannot attach %s",
                             bpf_program__section_name(order[i].program));
    }
    return 0;
}

void probes_disarm(struct probes *probes)
{
    if (probes->reply)
        __atomic_store_n(&probes->bpf->bss->disarmed, true, __ATOMIC_SEQ_CST);
}

bool probes_are_disarmed(const struct probes *probes)
{
    return __atomic_load_n(&probes->bpf->bss->disarmed, __ATOMIC_RELAXED);
}

void probes_free(struct probes *probes)
{
    ring_buffer__free(probes->notices);
    if (probes->board)
        munmap(probes->board, sizeof(*probes->board));
    if (probes->holds)
        munmap((void *)probes->holds, sizeof(*probes->holds));
    gate_bpf__destroy(probes->bpf);
    *probes = (struct probes){ 0 };
}

void probes_take_notices(struct probes *probes)
{
    ring_buffer__consume(probes->notices);
}

void probes_count_misses(struct probes *probes)
{
    uint64_t misses = 0;

    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(probes->bpf->obj, program));) {
        struct bpf_prog_info info = { 0 };
        uint32_t len = sizeof(info);
        if (bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &len) == 0)
            misses += info.recursion_misses;
    }
    if (misses > probes->misses_counted) {
        board_count_loss(probes->board, LOSS_PROBE_MISSED, misses - probes->misses_counted);
        probes->misses_counted = misses;
    }
}

uint32_t probes_command(struct probes *probes, enum command command, uint64_t a, uint64_t b,
                        uint64_t c, uint64_t d)
{
    uint64_t arguments[] = { command, a, b, c, d };
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

    int r = bpf_prog_test_run_opts(bpf_program__fd(probes->bpf->progs.command), &run);
    return r < 0 ? 0 : run.retval;
}

bool probes_is_file(struct probes *probes, int fd, const struct file_id *file)
{
    return probes_command(probes, COMMAND_DESCRIBE, fd, 0, 0, 0) &&
           memcmp(&probes->bpf->bss->described, file, sizeof(*file)) == 0;
}

int probes_get_stream(const struct probes *probes, uint32_t id, struct stream *ret)
{
    return bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.streams), &id, ret);
}

int probes_get_process(const struct probes *probes, pid_t pid, struct process *ret)
{
    return bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.processes), &pid, ret);
}

bool probes_next_process(const struct probes *probes, pid_t *pid)
{
    return bpf_map_get_next_key(bpf_map__fd(probes->bpf->maps.processes), *pid ? pid : NULL, pid) ==
           0;
}

uint32_t probes_site_flags(const struct probes *probes, struct site_key site)
{
    uint32_t flags;
    return bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.sites), &site, &flags) == 0 ? flags
                                                                                         : 0;
}

int probes_add_site_flags(struct probes *probes, struct site_key site, uint32_t flags)
{
    flags |= probes_site_flags(probes, site);
    return bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.sites), &site, &flags, BPF_ANY);
}

void probes_forget_site(struct probes *probes, struct site_key site)
{
    bpf_map_delete_elem(bpf_map__fd(probes->bpf->maps.sites), &site);
}

int probes_program_fd(const struct probes *probes, enum uprobe which)
{
    return bpf_program__fd(program_of(probes->bpf, which));
}

uint64_t probes_add_write_shape(const struct probes *probes, const struct write_shape *shape)
{
    uint64_t cookie = table_hash(TABLE_KEY(*shape)) | 1;
    int r = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.write_shapes), &cookie, shape,
                                BPF_NOEXIST);

    return r == 0 || r == -EEXIST ? cookie : 0;
}

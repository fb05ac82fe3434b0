#include "supervisor/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/table.h"
#include "engine/slots.h"
#include "gate.skel.h"
#include "supervisor/bpffs.h"
#include "supervisor/remains.h"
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
    probes->charter = (struct charter *)&bpf->data_charter->charter;
    probes->charter->pid_namespace = own_pid_namespace();
    probes->ring_fd = bpf_map__fd(bpf->maps.events);
    probes->notices_fd = bpf_map__fd(bpf->maps.notices);
    probes->board = map_singleton(bpf->maps.board, sizeof(struct board), PROT_READ | PROT_WRITE);
    probes->holds = map_singleton(bpf->maps.holds, sizeof(struct holds), PROT_READ | PROT_WRITE);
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

struct tracepoint {
    struct bpf_program *program;
    struct bpf_link **link;
};

/* In the order of attaching: whatever ends something is in place before what begins it. */
static struct tracepoint tracepoint_at(struct gate_bpf *bpf, size_t index)
{
    const struct tracepoint order[PROBES_TRACEPOINTS] = {
        { bpf->progs.on_task_exit, &bpf->links.on_task_exit },
        { bpf->progs.on_exec, &bpf->links.on_exec },
        { bpf->progs.on_fork, &bpf->links.on_fork },
        { bpf->progs.on_io_uring_file, &bpf->links.on_io_uring_file },
        { bpf->progs.on_sys_exit, &bpf->links.on_sys_exit },
        { bpf->progs.on_sys_enter, &bpf->links.on_sys_enter },
    };
    return order[index];
}

struct pin_name {
    char text[64];
};

/* The file system allows no dots. */
static struct pin_name pin_name(const char *name, const char *suffix)
{
    struct pin_name pin;

    snprintf(pin.text, sizeof(pin.text), "%s%s", name, suffix);
    for (char *dot; (dot = strchr(pin.text, '.'));)
        *dot = '_';
    return pin;
}

static int inherit(struct probes *probes, int directory)
{
    struct bpf_map *map;

    probes->attached = true;
    bpf_object__for_each_map(map, probes->bpf->obj)
    {
        AUTO(closep) int fd = bpffs_get(directory, pin_name(bpf_map__name(map), "").text);
        int r = fd < 0 ? fd : bpf_map__reuse_fd(map, fd);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < PROBES_TRACEPOINTS; i++) {
        struct bpf_program *program = tracepoint_at(probes->bpf, i).program;
        const char *name = bpf_program__name(program);
        if (!bpf_program__autoload(program))
            continue;
        bpf_program__set_autoload(program, false);
        probes->link_fds[i] = bpffs_get(directory, pin_name(name, ".link").text);
        probes->program_fds[i] = bpffs_get(directory, name);
        if (probes->link_fds[i] < 0 || probes->program_fds[i] < 0)
            return -ENOENT;
    }
    return 0;
}

int probes_pin(const struct probes *probes, int directory)
{
    struct bpf_map *map;
    int r = 0;

    bpf_object__for_each_map(map, probes->bpf->obj)
    {
        r = r ?: bpffs_pin(directory, pin_name(bpf_map__name(map), "").text, bpf_map__fd(map));
    }
    for (size_t i = 0; r == 0 && i < PROBES_TRACEPOINTS; i++) {
        struct tracepoint tracepoint = tracepoint_at(probes->bpf, i);
        const char *name = bpf_program__name(tracepoint.program);
        int link_fd = *tracepoint.link ? bpf_link__fd(*tracepoint.link) : probes->link_fds[i];
        if (link_fd > 0)
            r = bpffs_pin(directory, pin_name(name, ".link").text, link_fd)
                    ?: bpffs_pin(directory, name,
                                 probes->program_fds[i] ?: bpf_program__fd(tracepoint.program));
    }
    return r;
}

struct text probes_object(void)
{
    struct text object;

    object.ptr = gate_bpf__elf_bytes(&object.len);
    return object;
}

static uint64_t misses_of(int program_fd)
{
    struct bpf_prog_info info = { 0 };
    uint32_t len = sizeof(info);

    return bpf_obj_get_info_by_fd(program_fd, &info, &len) == 0 ? info.recursion_misses : 0;
}

static uint64_t all_misses(const struct probes *probes)
{
    uint64_t misses = 0;

    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(probes->bpf->obj, program));)
        if (bpf_program__autoload(program))
            misses += misses_of(bpf_program__fd(program));
    for (size_t i = 0; i < PROBES_TRACEPOINTS; i++)
        if (probes->program_fds[i] > 0)
            misses += misses_of(probes->program_fds[i]);
    return misses;
}

int probes_load(struct probes *probes, const struct gate_scope *scope, const int *cgroup_fds,
                int pins_fd)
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
    int r = pins_fd < 0 ? 0 : inherit(probes, pins_fd);
    if (r < 0)
        return log_errno(r, "cannot take over the pinned probes, which 'callgate cleanup' removes");
    r = gate_bpf__load(probes->bpf);
    if (r < 0)
        return explain_load_failure(r);
    probes->misses_counted = all_misses(probes);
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
    for (size_t i = 0; !probes->attached && i < PROBES_TRACEPOINTS; i++) {
        struct tracepoint tracepoint = tracepoint_at(probes->bpf, i);
        if (!bpf_program__autoload(tracepoint.program))
            continue;
        *tracepoint.link = bpf_program__attach(tracepoint.program);
        if (!*tracepoint.link)
            return log_errno(-errno, "cannot attach %s",
                             bpf_program__section_name(tracepoint.program));
    }
    probes->attached = true;
    return 0;
}

void probes_set_attendance(struct probes *probes, enum attendance attendance)
{
    if (probes->charter)
        __atomic_store_n(&probes->charter->attendance, attendance, __ATOMIC_SEQ_CST);
}

enum attendance probes_attendance(const struct probes *probes)
{
    return __atomic_load_n(&probes->charter->attendance, __ATOMIC_RELAXED);
}

void probes_free(struct probes *probes)
{
    ring_buffer__free(probes->notices);
    if (probes->board)
        munmap(probes->board, sizeof(*probes->board));
    if (probes->holds)
        munmap(probes->holds, sizeof(*probes->holds));
    for (size_t i = 0; i < PROBES_TRACEPOINTS; i++) {
        if (probes->link_fds[i] > 0)
            close(probes->link_fds[i]);
        if (probes->program_fds[i] > 0)
            close(probes->program_fds[i]);
    }
    gate_bpf__destroy(probes->bpf);
    *probes = (struct probes){ 0 };
}

void probes_take_notices(struct probes *probes)
{
    ring_buffer__consume(probes->notices);
}

void probes_count_misses(struct probes *probes)
{
    uint64_t misses = all_misses(probes);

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

int probes_get_opening(const struct probes *probes, uint32_t connection, struct opening *ret)
{
    return bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.openings), &connection, ret);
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

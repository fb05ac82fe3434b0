#include "supervisor/remains.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "supervisor/bpffs.h"
#include "workload/identity.h"

#define VERDICTS_BYTES (GATE_SLOTS * sizeof(__u64))
#define ENGINE_FLUSH_MS 2000
#define ENGINE_DEATH_MS 10000

static void *map_pinned(int directory, const char *name, size_t size)
{
    AUTO(closep) int fd = bpffs_get(directory, name);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static int open_parts(struct remains *remains)
{
    int directory = remains->directory_fd;

    remains->charter = map_pinned(directory, "_data_charter", sizeof(struct charter));
    if (!remains->charter)
        return -ENOENT;
    if (remains->charter->format != HANDOVER_FORMAT)
        return -EPROTO;
    remains->verdicts = map_pinned(directory, "board", VERDICTS_BYTES);
    remains->holds = map_pinned(directory, "holds", sizeof(struct holds));
    remains->streams_fd = bpffs_get(directory, "streams");
    remains->processes_fd = bpffs_get(directory, "processes");
    remains->contacts_fd = bpffs_get(directory, "contacts");
    remains->openings_fd = bpffs_get(directory, "openings");
    remains->threads_fd = bpffs_get(directory, "threads");
    return remains->verdicts && remains->holds && remains->streams_fd >= 0 &&
                   remains->processes_fd >= 0 && remains->contacts_fd >= 0 &&
                   remains->openings_fd >= 0 && remains->threads_fd >= 0
               ? 0
               : -ENOENT;
}

int remains_open(int parent, const char *name, struct remains *ret)
{
    *ret = (struct remains){ .directory_fd = directory_open(parent, name),
                             .streams_fd = -1,
                             .processes_fd = -1,
                             .contacts_fd = -1,
                             .openings_fd = -1,
                             .threads_fd = -1 };
    int r = ret->directory_fd < 0 ? ret->directory_fd : open_parts(ret);

    if (r < 0)
        remains_close(ret);
    return r;
}

void remains_close(struct remains *remains)
{
    int *fds[] = { &remains->directory_fd, &remains->streams_fd,  &remains->processes_fd,
                   &remains->contacts_fd,  &remains->openings_fd, &remains->threads_fd };

    if (remains->charter)
        munmap(MOVE(remains->charter), sizeof(struct charter));
    if (remains->verdicts)
        munmap(MOVE(remains->verdicts), VERDICTS_BYTES);
    if (remains->holds)
        munmap(MOVE(remains->holds), sizeof(struct holds));
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        closep(fds[i]);
}

uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

bool remains_are_idle(const struct remains *remains)
{
    uint32_t pid;
    return bpf_map_get_next_key(remains->processes_fd, NULL, &pid) == -ENOENT;
}

void remains_end_engine(const struct remains *remains)
{
    pid_t pid = (pid_t)remains->charter->engine_pid;
    AUTO(closep) int pidfd = pid ? pidfd_open(pid, 0) : -1;
    struct pollfd end = { .fd = pidfd, .events = POLLIN };
    struct identity engine;

    if (pidfd < 0 || remains->charter->pid_namespace != own_pid_namespace() ||
        identity_read_stat(pid, &engine) < 0 ||
        engine.start_ticks != remains->charter->engine_start_ticks ||
        poll(&end, 1, ENGINE_FLUSH_MS) > 0)
        return;
    pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
    poll(&end, 1, ENGINE_DEATH_MS);
}

static int continue_launcher(UNUSED void *context, void *data, UNUSED size_t size)
{
    const struct notice *notice = data;

    if (notice->kind == NOTICE_MIRROR)
        kill((pid_t)notice->pid, SIGCONT);
    return 0;
}

static void continue_launchers(const struct remains *remains)
{
    AUTO(closep) int fd = bpffs_get(remains->directory_fd, "notices");
    struct ring_buffer *notices =
        fd < 0 ? NULL : ring_buffer__new(fd, continue_launcher, NULL, NULL);

    if (notices)
        ring_buffer__consume(notices);
    ring_buffer__free(notices);
}

/* One that waits for its TLS probes is in neither the holds nor the contacts. */
static void continue_tls_servers(const struct remains *remains)
{
    struct process process;
    struct stream host;
    pid_t pid = 0;

    for (size_t seen = 0; seen < GATE_PROCESSES &&
                          bpf_map_get_next_key(remains->processes_fd, pid ? &pid : NULL, &pid) == 0;
         seen++)
        if (bpf_map_lookup_elem(remains->processes_fd, &pid, &process) == 0 &&
            process.tls != TLS_UNSEEN &&
            bpf_map_lookup_elem(remains->streams_fd, &process.host, &host) == 0 &&
            host.closure != CLOSURE_OPEN)
            kill(pid, SIGCONT);
}

static void add_waiting(const struct remains *remains, struct buf *pids)
{
    struct first_contact contact;
    uint32_t key = 0;

    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        const struct hold *hold = &remains->holds->slots[slot];
        if (__atomic_load_n(&hold->deadline_ns, __ATOMIC_ACQUIRE) &&
            !(hold->flags & EVENT_INHERITED))
            buf_add(pids, &hold->pid, sizeof(hold->pid));
    }
    for (size_t seen = 0; seen < GATE_SLOTS &&
                          bpf_map_get_next_key(remains->contacts_fd, key ? &key : NULL, &key) == 0;
         seen++)
        if (bpf_map_lookup_elem(remains->contacts_fd, &key, &contact) == 0 && contact.read.ticket)
            buf_add(pids, &contact.read.pid, sizeof(contact.read.pid));
}

int remains_let_go(struct remains *remains)
{
    AUTO(buf_free) struct buf pids = { 0 };

    if (remains->charter->pid_namespace != own_pid_namespace())
        return remains_are_idle(remains) ? 0 : -EXDEV;
    remains_end_engine(remains);
    __atomic_store_n(&remains->charter->attendance, DISARMED, __ATOMIC_SEQ_CST);
    /* All of them first, since continuing one thread ends the holds of the others. */
    add_waiting(remains, &pids);
    size_t count = pids.len / sizeof(pid_t);
    for (size_t i = 0; i < count; i++)
        kill(((const pid_t *)pids.ptr)[i], SIGCONT);
    continue_tls_servers(remains);
    continue_launchers(remains);
    return (int)count;
}

int remains_remove(int parent, const char *name)
{
    /* In one step, so that nobody takes over half of them. */
    directory_remove(parent, REMAINS_UNFINISHED);
    return directory_remove(parent, renameat(parent, name, parent, REMAINS_UNFINISHED) == 0
                                        ? REMAINS_UNFINISHED
                                        : name);
}

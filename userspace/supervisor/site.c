#include "supervisor/site.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/macro.h"
#include "supervisor/instruction.h"

/* The mapped file itself: a path could name another file by now, or in our mount namespace. */
struct location {
    char path[80];
    uint64_t offset;
};

static int locate(pid_t tid, uint64_t address, struct location *ret)
{
    AUTO(freep) char *line = NULL;
    size_t capacity = 0;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/maps", tid);
    AUTO(fclosep) FILE *maps = fopen(path, "re");
    if (!maps)
        return errno == ENOENT ? -ESRCH : -errno;
    while (getline(&line, &capacity, maps) > 0) {
        char *rest; /* "from-to rwxp offset ..." */
        uint64_t from = strtoull(line, &rest, 16);
        uint64_t to = strtoull(rest + 1, &rest, 16);
        if (address < from || address >= to)
            continue;
        /* The kernel accepts a uprobe on code that is writable or shared, but never inserts it. */
        if (strncmp(rest, " r-xp ", 6) != 0 && strncmp(rest, " --xp ", 6) != 0)
            return -ENOTSUP;
        ret->offset = address - from + strtoull(rest + 6, NULL, 16);
        snprintf(ret->path, sizeof(ret->path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, from,
                 to);
        return 0;
    }
    return -ESRCH;
}

/* From the file, since the process's memory may have somebody's breakpoint in it. */
static int find_successors(pid_t tid, uint64_t address, struct successors *ret)
{
    struct location location = { 0 };
    char code[INSTRUCTION_MAX_BYTES];

    int r = locate(tid, address, &location);
    if (r < 0)
        return r;
    AUTO(closep) int fd = open(location.path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : pread(fd, code, sizeof(code), (off_t)location.offset);
    if (len < 0)
        return -errno;
    return instruction_successors((struct text){ code, len }, address, ret);
}

static int attach(const struct probes *probes, struct site *site, enum site_flags kind,
                  uint64_t address)
{
    struct location location = { 0 };

    int r = locate(site->tid, address, &location);
    if (r == 0)
        r = probes_attach_uprobe(probes, kind, site->tid, location.path, location.offset,
                                 &site->links[site->link_count]);
    if (r == 0)
        site->link_count++;
    return r;
}

int site_attach(const struct probes *probes, struct site *site)
{
    struct successors next = { 0 };

    int r = find_successors(site->tid, site->address, &next);
    if (r < 0)
        return r;
    site->returns = next.returns;
    if (next.returns)
        next.addresses[next.count++] = site->caller;

    /* The gate goes last: no thread may park before the probe that backs it up is there. */
    for (size_t i = 0; r == 0 && i < next.count; i++)
        r = attach(probes, site, SITE_CONFIRM, next.addresses[i]);
    if (r == 0 && !site->has_gate)
        r = attach(probes, site, SITE_GATE, site->address);
    return r;
}

static int never_called(int number)
{
    return number + 1;
}

int site_try(const struct probes *probes, struct bpf_link **ret)
{
    struct site site = { .tid = getpid() };
    int r = attach(probes, &site, SITE_CONFIRM, (uintptr_t)never_called);

    if (r == 0)
        *ret = site.links[0];
    return r;
}

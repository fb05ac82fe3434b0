#include "supervisor/site.h"

#include <errno.h>
#include <fcntl.h>

#include "base/macro.h"
#include "supervisor/cheap_probes.h"
#include "supervisor/instruction.h"
#include "supervisor/mappings.h"
#include "supervisor/tls_probes.h"
#include "supervisor/write_probes.h"

/* From the file, since the process's memory may have somebody's breakpoint in it. Fills in where
 * the gate goes, and the probes that confirm it. */
static int find_places(pid_t tid, uint64_t address, uint64_t *gate, struct successors *ret)
{
    struct location location = { 0 };
    char code[INSTRUCTION_MAX_BYTES];
    struct cheap_probes cheap;

    int r = mappings_locate(tid, address, &location);
    if (r < 0)
        return r;
    AUTO(closep) int fd = open(location.path, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : pread(fd, code, sizeof(code), (off_t)location.offset);
    if (len < 0)
        return -errno;
    *gate = address;
    if (!cheap_probes_find(fd, location.offset, true, &cheap))
        return instruction_successors((struct text){ code, len }, address, ret);

    uint64_t base = address - location.offset;
    *gate = base + cheap.gate;
    *ret =
        (struct successors){ .count = 2,
                             .addresses = { base + cheap.confirms[0], base + cheap.confirms[1] } };
    return 0;
}

int site_add_probes(struct site *site, enum uprobe which, const struct uprobes *uprobes,
                    const char *path)
{
    return uprobes_attach(uprobes, probes_program_fd(site->probes, which), site->tid, path,
                          &site->links);
}

static int attach(struct site *site, enum uprobe which, uint64_t address)
{
    struct location location = { 0 };

    int r = mappings_locate(site->tid, address, &location);
    if (r < 0)
        return r;
    return site_add_probes(site, which,
                           &(struct uprobes){ .offsets = { location.offset }, .count = 1 },
                           location.path);
}

static int attach_after_read(struct site *site)
{
    struct successors next = { 0 };
    uint64_t gate = 0;

    int r = find_places(site->tid, site->address, &gate, &next);
    if (r < 0)
        return r;
    site->returns = next.returns;
    if (next.returns)
        next.addresses[next.count++] = site->caller;

    /* The gate goes last: no thread may park before the probe that backs it up is there. */
    for (size_t i = 0; r == 0 && i < next.count; i++)
        r = attach(site, UPROBE_CONFIRM, next.addresses[i]);
    if (r == 0 && !site->has_gate)
        r = attach(site, UPROBE_GATE, gate);
    return r;
}

int site_attach(struct site *site)
{
    switch (site->kind) {
    case CONTACT_READ:
        return attach_after_read(site);
    case CONTACT_CALLER:
        return attach(site, UPROBE_CONFIRM, site->caller);
    case CONTACT_GO_CALLER:
        return attach(site, UPROBE_GO_CONFIRM, site->caller);
    case CONTACT_WRITES:
        return write_probes_attach(site);
    default:
        return tls_probes_attach(site);
    }
}

static int never_called(int number)
{
    return number + 1;
}

int site_try(const struct probes *probes)
{
    struct site site = { .probes = probes, .tid = getpid() };
    int r = attach(&site, UPROBE_CONFIRM, (uintptr_t)never_called);

    return r < 0 ? r : site.links.fds[0];
}

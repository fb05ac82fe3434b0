#include "supervisor/write_probes.h"

#include <errno.h>

#include "base/macro.h"
#include "supervisor/cheap_probes.h"
#include "supervisor/mappings.h"
#include "supervisor/write_sites.h"

static struct write_operand operand_of(const struct write_value *value)
{
    return (struct write_operand){ .constant = value->constant,
                                   .register_offset = value->register_offset,
                                   .has_register = value->has_register,
                                   .is_int = value->is_int };
}

static int attach_sites(struct site *site, int fd, const char *path,
                        const struct write_sites *found, bool is_go)
{
    struct uprobes gates = { 0 }, confirms = { 0 };
    int r = 0;

    for (const struct write_site *write = found->sites;
         r == 0 && write < found->sites + found->count; write++) {
        if (write->is_go != is_go)
            continue;
        const struct write_shape shape = {
            { operand_of(&write->number), operand_of(&write->arguments[0]),
              operand_of(&write->arguments[1]), operand_of(&write->arguments[2]) }
        };
        uint64_t cookie = probes_add_write_shape(site->probes, &shape);
        struct cheap_probes places;
        if (is_go || !cheap_probes_find(fd, write->gate, false, &places))
            places = (struct cheap_probes){ write->gate, { write->confirm, write->confirm } };
        r = cookie ? uprobes_add(&gates, places.gate, cookie) : -ENOSPC;
        for (size_t i = 0; r == 0 && i < ARRAY_SIZE(places.confirms); i++)
            r = uprobes_add(&confirms, places.confirms[i], 0);
    }
    /* The gates go last: no thread may park before the probe that backs it up is there. */
    if (r == 0)
        r = site_add_probes(site, is_go ? UPROBE_GO_CONFIRM : UPROBE_CONFIRM, &confirms, path);
    return r < 0 ? r : site_add_probes(site, is_go ? UPROBE_GO_WRITE : UPROBE_WRITE, &gates, path);
}

static int attach_file(void *context, int fd, const char *path)
{
    struct write_sites found;

    /* Few files write by themselves, and a write that passes no probe is reported. */
    if (write_sites_read(fd, &found) < 0)
        return 0;
    int r = attach_sites(context, fd, path, &found, false);
    return r < 0 ? r : attach_sites(context, fd, path, &found, true);
}

int write_probes_attach(struct site *site)
{
    int r = mappings_each_file(site->tid, attach_file, site);
    return r == 0 && site->links.count == 0 ? -ENOENT : r;
}

#include "supervisor/tls_probes.h"

#include <errno.h>
#include <fcntl.h>

#include "base/macro.h"
#include "supervisor/mappings.h"
#include "supervisor/tls_library.h"

#define MAX_FILES 1024

static const unsigned hooks[TLS_FUNCTIONS] = {
    [TLS_SSL_READ] = HOOK_READ,
    [TLS_SSL_READ_EX] = HOOK_READ | HOOK_COUNTS_APART,
    [TLS_SSL_PEEK] = HOOK_READ | HOOK_PEEKS,
    [TLS_SSL_PEEK_EX] = HOOK_READ | HOOK_PEEKS | HOOK_COUNTS_APART,
    [TLS_SSL_WRITE] = HOOK_WRITE,
    [TLS_SSL_WRITE_EX] = HOOK_WRITE | HOOK_COUNTS_APART,
    [TLS_SSL_FREE] = HOOK_CLOSE,
    [TLS_SSL_CLEAR] = HOOK_CLOSE,
    [TLS_SSL_GET_CIPHERS] = HOOK_HELLO,
    [TLS_GO_READ] = HOOK_READ,
    [TLS_GO_WRITE] = HOOK_WRITE,
    [TLS_GO_CLOSE] = HOOK_CLOSE,
    [TLS_GO_HELLO_12] = HOOK_HELLO,
    [TLS_GO_HELLO_13] = HOOK_HELLO,
};

static int attach_function(const struct probes *probes, struct site *site, struct location location,
                           const struct tls_library *library, enum tls_function_id id)
{
    const struct tls_function *function = &library->functions[id];
    uint64_t cookie = HOOK_COOKIE(hooks[id], library->server_flag_offset);
    bool is_go = id >= TLS_GO_READ;
    int r = 0;

    location.offset = function->entry;
    if (id != TLS_GO_READ)
        r = site_add_probe(probes, site, is_go ? UPROBE_GO_ENTRY : UPROBE_SSL_ENTRY, cookie,
                           &location);
    for (size_t i = 0; r == 0 && i < function->return_count; i++) {
        location.offset = function->returns[i];
        r = site_add_probe(probes, site, is_go ? UPROBE_GO_RETURN : UPROBE_SSL_RETURN, cookie,
                           &location);
    }
    site->has_witness |= hooks[id] & HOOK_HELLO;
    return r;
}

static int attach_file(const struct probes *probes, struct site *site,
                       const struct location *location)
{
    AUTO(closep) int fd = open(location->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct tls_library library;

    /* A file that cannot be read is seldom the library, and if it is, no witness will come. */
    int r = fd < 0 ? -ENOENT : tls_library_read(fd, &library, &site->why);
    if (r < 0)
        return -ENOENT;
    /* Reads go last, so that a request that is seen has its response seen too. */
    for (int id = TLS_FUNCTIONS - 1; r == 0 && id >= 0; id--)
        if (library.functions[id].entry)
            r = attach_function(probes, site, *location, &library, id);
    return r;
}

int tls_probes_attach(const struct probes *probes, struct site *site)
{
    AUTO(mappings_close) struct mappings mappings = { 0 };
    struct mapping mapping;
    uint64_t inodes[MAX_FILES];
    size_t count = 0;

    int r = mappings_open(&mappings, site->tid);
    while (r == 0 && count < MAX_FILES && mappings_next(&mappings, &mapping)) {
        size_t seen = 0;
        while (seen < count && inodes[seen] != mapping.inode)
            seen++;
        if (!mapping.can_be_probed || seen < count)
            continue;
        inodes[count++] = mapping.inode;
        r = attach_file(probes, site, &mapping.location);
        if (r == -ENOENT)
            r = 0;
    }
    return r == 0 && site->link_count == 0 ? -ENOENT : r;
}

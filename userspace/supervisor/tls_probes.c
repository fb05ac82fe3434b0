#include "supervisor/tls_probes.h"

#include <errno.h>

#include "supervisor/mappings.h"
#include "supervisor/tls_library.h"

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

/* Entries go first, since a return that follows none counts as a read that was missed. */
static int attach_functions(struct site *site, const char *path, const struct tls_library *library,
                            bool is_go)
{
    struct uprobes entries = { 0 }, returns = { 0 };
    int r = 0;

    for (enum tls_function_id id = 0; r == 0 && id < TLS_FUNCTIONS; id++) {
        const struct tls_function *function = &library->functions[id];
        uint64_t cookie = HOOK_COOKIE(hooks[id], library->server_flag_offset);
        if (!function->entry || is_go != (id >= TLS_GO_READ))
            continue;
        site->has_witness |= hooks[id] & HOOK_HELLO;
        if (id != TLS_GO_READ)
            r = uprobes_add(&entries, function->entry, cookie);
        for (size_t i = 0; r == 0 && i < function->return_count; i++)
            r = uprobes_add(&returns, function->returns[i], cookie);
    }
    if (r == 0)
        r = site_add_probes(site, is_go ? UPROBE_GO_ENTRY : UPROBE_SSL_ENTRY, &entries, path);
    return r < 0 ? r
                 : site_add_probes(site, is_go ? UPROBE_GO_RETURN : UPROBE_SSL_RETURN, &returns,
                                   path);
}

static int attach_file(void *context, int fd, const char *path)
{
    struct site *site = context;
    struct tls_library library;
    const char *why = NULL;

    if (tls_library_read(fd, &library, &why) < 0) {
        site->why = why ? why : site->why;
        return 0;
    }
    int r = attach_functions(site, path, &library, false);
    return r < 0 ? r : attach_functions(site, path, &library, true);
}

int tls_probes_attach(struct site *site)
{
    int r = mappings_each_file(site->tid, attach_file, site);
    return r == 0 && site->links.count == 0 ? -ENOENT : r;
}

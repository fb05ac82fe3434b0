/* Attaches programs to instructions of one process. A link is a descriptor, and closing it detaches
 * them. Both are slow, and may be done on any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define UPROBES_MAX 128
#define UPROBES_ATTACH_TYPE_MULTI 48 /* newer than the headers that we build with */

struct uprobes {
    uint64_t offsets[UPROBES_MAX];
    uint64_t cookies[UPROBES_MAX];
    size_t count;
};

/* Does nothing if that offset is there already. Returns 0 or -E2BIG. */
int uprobes_add(struct uprobes *uprobes, uint64_t offset, uint64_t cookie);

/* Whether one link can hold many probes, which spares a wait for the kernel at the end of each.
 * Programs must then be loaded with UPROBES_ATTACH_TYPE_MULTI. */
bool uprobes_share_links(void);

struct links {
    int fds[UPROBES_MAX];
    size_t count;
};

/* Adds to `links`, even on failure. */
int uprobes_attach(const struct uprobes *uprobes, int program_fd, pid_t tid, const char *path,
                   struct links *links);

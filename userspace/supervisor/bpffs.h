/* The BPF file system, where probes outlive their process. Failures are negative errnos. */
#pragma once

#include <stdbool.h>

#include "base/directory.h"

#define BPFFS_OPTION_HELP                                                                          \
    "  --bpffs DIR     where probes are pinned for on_failure: closed (default:\n"                 \
    "                  $CALLGATE_BPFFS, or /sys/fs/bpf)\n"

/* `option` is --bpffs, or NULL. */
const char *bpffs_path(const char *option);

/* Opens our directory there. With `create`, makes it, and mounts the file system if need be. */
int bpffs_open(const char *path, bool create);

int bpffs_pin(int directory, const char *name, int object_fd);
int bpffs_get(int directory, const char *name);

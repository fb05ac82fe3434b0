/* What the names of a process's cgroups say of its container and pod. */
#pragma once

#include "workload/placement.h"

/* Takes the text of /proc/PID/cgroup, of either version and from any cgroup namespace. Sets the
 * runtime and the ids, and marks the rest of what such a process has as unknown. */
void cgroup_path_parse(struct text memberships, struct placement *ret);

/* The same for a live process, with what container_files.h adds. One that cannot be read counts as
 * outside any container. */
void cgroup_path_read(pid_t pid, struct placement *ret);

/* Whether this node has cgroup v2 and no other. */
bool cgroup_path_is_unified(void);

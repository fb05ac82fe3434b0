/* A container's name and image, from the files that Docker and Podman keep when they run as root.
 * Their sockets would tell the same, but whoever can read those owns the node. */
#pragma once

#include "workload/placement.h"

/* For a placement that cgroup_path_parse() began. What cannot be read stays unknown. */
void container_files_complete(struct placement *placement);

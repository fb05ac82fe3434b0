/* Where a process runs: its container and pod. Plain data of a fixed size, like struct identity. */
#pragma once

/* What is not known is empty. */
struct placement {
    char runtime[16]; /* "containerd", "cri-o", "docker" or "podman" */
    char container_id[65];
    char container[64]; /* its name */
    char image[256];
    char pod_uid[37];
    char pod[254];
    char namespace[64];
    char owner_kind[32]; /* of the pod's workload: "Deployment", "StatefulSet", ... */
    char owner[254];
    char service_account[254];
};

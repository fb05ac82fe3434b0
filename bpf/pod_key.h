/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* How the supervisor names a pod to the probes. */
#pragma once

#define GATE_SPARED_PODS 4096U
#define POD_NAME_LEN 39
#define STATIC_POD_NAME_LEN 35

/* "pod" and its uid, as its cgroup spells that, and then zeroes. All zeroes is no pod. */
struct pod_key {
    char name[POD_NAME_LEN + 1];
} __attribute__((aligned(8)));

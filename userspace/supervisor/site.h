/* Places the probes where a process returns from a read. Slow; meant for a worker thread. */
#pragma once

#include "supervisor/probes.h"

#define SITE_MAX_LINKS 3

struct site {
    /* Given. */
    pid_t tid;
    uint64_t address;
    uint64_t caller;
    bool has_gate; /* on a return, so that only this caller's probe is missing */

    /* Found. Links are the caller's to detach, even after a failure. */
    bool returns;
    struct bpf_link *links[SITE_MAX_LINKS];
    size_t link_count;
};

int site_attach(const struct probes *probes, struct site *site);

/* Attaches one harmless probe to our own code, to learn whether we can. */
int site_try(const struct probes *probes, struct bpf_link **ret);

/* Places the probes that a contact asks for. Slow; meant for a worker thread. */
#pragma once

#include "supervisor/probes.h"
#include "supervisor/uprobes.h"

struct site {
    /* Given. */
    const struct probes *probes;
    enum contact_kind kind;
    pid_t tid;
    uint64_t address;
    uint64_t caller;
    bool has_gate; /* on a return, so that only this caller's probe is missing */

    /* Found. Links are the caller's to close, even after a failure. */
    bool returns;
    bool has_witness; /* a probe will tell when the TLS library serves a client */
    const char *why;  /* static: what is wrong with that library */
    struct links links;
};

int site_attach(struct site *site);

int site_add_probes(struct site *site, enum uprobe which, const struct uprobes *uprobes,
                    const char *path);

/* Attaches one harmless probe to our own code, to learn whether we can. Returns its link. */
int site_try(const struct probes *probes);

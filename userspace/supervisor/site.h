/* Places the probes that a contact asks for. Slow; meant for a worker thread. */
#pragma once

#include "supervisor/probes.h"

#define SITE_MAX_LINKS 128

struct site {
    /* Given. */
    enum contact_kind kind;
    pid_t tid;
    uint64_t address;
    uint64_t caller;
    bool has_gate; /* on a return, so that only this caller's probe is missing */

    /* Found. Links are the caller's to detach, even after a failure. */
    bool returns;
    bool has_witness; /* a probe will tell when the TLS library serves a client */
    const char *why;  /* static: what is wrong with that library */
    struct bpf_link *links[SITE_MAX_LINKS];
    size_t link_count;
};

int site_attach(const struct probes *probes, struct site *site);

int site_add_probe(const struct probes *probes, struct site *site, enum uprobe which,
                   uint64_t cookie, const struct location *location);

/* Attaches one harmless probe to our own code, to learn whether we can. */
int site_try(const struct probes *probes, struct bpf_link **ret);

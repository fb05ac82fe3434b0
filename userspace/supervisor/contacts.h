/* The uprobes of one address space: asked for, placed on another thread, pinned and published. */
#pragma once

#include "supervisor/context.h"

struct contacts {
    struct contact *first;
    size_t count;
    pid_t pid;
    uint64_t image;
};

/* Does nothing if the probes are there or on their way. */
void contacts_note(struct supervisor *supervisor, struct contacts *contacts,
                   const struct notice *notice);

/* As targets_probe_writes(). */
int contacts_probe_writes(struct supervisor *supervisor, struct contacts *contacts);

/* Whether the process must stay stopped for one. */
bool contacts_are_awaited(const struct contacts *contacts, uint64_t now_ns);

int contacts_pin(const struct contacts *contacts);

/* What the name of a pinned contact says. */
struct contact_label {
    pid_t pid;
    uint64_t image;
    enum contact_kind kind;
    uint64_t address;
    uint64_t caller;
    unsigned traits;
    uint64_t since_ns;
};

bool contact_label_parse(const char *name, struct contact_label *ret);

/* Takes over one that an earlier supervisor pinned. */
int contacts_restore(struct supervisor *supervisor, struct contacts *contacts, const char *name);

/* Removes the probes, unless we are leaving them to the next supervisor. */
void contacts_retire(struct contacts *contacts);

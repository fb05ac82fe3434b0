/* STATE/pins/ and exported files, as `callgate pin` uses them. Each function that returns an int
 * logs the cause of a failure, and returns a negative errno. */
#pragma once

#include "policy/pin.h"

/* Start with `directory` at -1. */
struct pin_store {
    const char *state_path;
    int directory;     /* locked against other `pin` commands while it is open */
    struct pin **pins; /* by entry, then workload */
    size_t count;
    bool incomplete; /* some pin is left out, since a file of it cannot be read */
};

/* Reads the pins of that entry and workload, either of which may be NULL for all. With `create` it
 * needs both, and makes an empty pin if there is none. */
int pin_store_open(struct pin_store *store, const char *entry, const char *workload, bool create);
void pin_store_close(struct pin_store *store);

int pin_store_save_choices(const struct pin_store *store, const struct pin *pin);

/* Writes a tools file to `path`, or to stdout for "-". */
int pin_export(const char *path, const struct versions *versions);

/* Writes what each entry accepts: to ENTRY.json if `path` is a directory or ends in a slash. */
int pin_store_export(const struct pin_store *store, const char *path);

static inline const struct versions *pin_contracts(const struct pin *pin)
{
    return pin->seen.has_contracts ? &pin->seen.contracts : NULL;
}

/* What `pin` starts from: the entry's contracts, or else the baseline. */
static inline const struct versions *pin_origin(const struct pin *pin)
{
    return pin->seen.has_contracts ? &pin->seen.contracts : &pin->seen.baseline;
}

/* The effects that records show one server to have had, and the `effects` that allows just those.
 */
#pragma once

#include "base/buf.h"
#include "base/table.h"

struct learn_usage;

struct learn_effects {
    struct table programs;     /* learn_tally */
    struct table destinations; /* learn_tally, by ADDRESS:PORT as a policy spells it */
    struct table roots;        /* struct text: see learn_roots.h */
    uint64_t unnamed_programs;
    uint64_t unnamed_writes;
};

/* `target` is the record's program, address or directory, and may be empty. */
void learn_take_exec(struct learn_usage *usage, struct learn_effects *effects, struct text target);
void learn_take_connect(struct learn_usage *usage, struct learn_effects *effects,
                        struct text target, uint64_t port);
void learn_take_write(struct learn_usage *usage, struct learn_effects *effects, struct text target);

/* Adds nothing if none was seen. */
void learn_add_effects(struct buf *out, const struct learn_effects *effects);

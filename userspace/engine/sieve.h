/* Puts a server's output through the rules on results. Stdio and HTTP share this. */
#pragma once

#include "engine/context.h"
#include "engine/patches.h"
#include "policy/results.h"

#define SIEVE_MAX_FINDINGS 256

/* One for each stream or body. All zeroes is a new one. */
struct sieve {
    struct masker *masker;
    const struct mask_rules *rules;
};

/* Decisions wait here, since a record must say whether its change took effect. */
struct sifting {
    struct engine *engine;
    struct result_request request; /* all but its masker and message */
    enum mask_syntax syntax;
    void (*report)(void *context, const struct decision *decision);
    void *context;

    struct mask_change change;
    struct arena texts;
    struct buf decisions;
    const char *piece;
};

/* Changes `bytes` in place, within `sifting->change`. After a failure they may be unmasked. */
int sieve_pass(struct sieve *sieve, struct sifting *sifting, char *bytes, size_t len);

/* Reports what the pass found, and frees it. */
void sifting_finish(struct sifting *sifting, bool took_effect);

void sieve_free(struct sieve *sieve);

/* Makes the changes since `mark` in a held write. If that fails, `or_kill` says what becomes of the
 * server. Returns as link_alter(). */
int sieve_write_back(struct engine *engine, const struct piece *piece,
                     const struct patches *patches, size_t mark, bool or_kill);

/* The probes that hold one process's writes. */
struct write_guard {
    pid_t pid;
    uint64_t image;
    int state; /* as link_probe_writes(), if `pid` is not 0 */
};

static inline bool write_guard_is_up(const struct write_guard *guard)
{
    return guard->pid && guard->state == 0;
}

/* Asks for them. Returns false, having set `piece->retry_ns`, if the read should wait for them. */
bool write_guard_raise(struct write_guard *guard, struct feed *feed, struct piece *piece,
                       bool may_wait);

#define GAP_UNMASKED "result.unmasked"

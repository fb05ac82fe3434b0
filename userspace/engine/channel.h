/* The engine's view of one stdio stream: whose it is, whether it is really an MCP server's, and
 * what is reported about it. */
#pragma once

#include "base/arena.h"
#include "engine/context.h"
#include "engine/feed.h"
#include "engine/inbound.h"
#include "engine/outbound.h"
#include "engine/standing.h"
#include "engine/stdout_results.h"
#include "engine/tenancy.h"

struct channel {
    struct feed feed;
    const struct named_stream *named; /* by `run` or --pid, or NULL */
    const struct policy_server *entry;
    struct session session;
    struct identity reader;
    struct tenancy tenancy;
    struct standing standing;
    struct flights flights;
    char caller[32];
    bool identified;
    bool proven;           /* to be an MCP server; until then nothing is reported */
    size_t unproven_bytes; /* since it was last dismissed */

    /* Decisions that wait for that proof. */
    struct arena early_memory;
    struct early_decision *early_first, *early_last;
    uint64_t early_count;

    struct inbound inbound;
    struct outbound outbound;
    struct stdout_results results;
};

/* NULL if memory or the table has run out. */
struct channel *channel_find_or_add(struct engine *engine, uint32_t id);
void channel_free(struct channel *channel);

/* Call before each read is judged. */
void channel_note_reader(struct channel *channel, pid_t pid, bool held);
void channel_note_traffic(struct channel *channel, size_t len);
void channel_note_proof(struct channel *channel);

void channel_send_plan(struct channel *channel);

/* The engine has a new policy, or knows more of its pod. */
void channel_note_policy(struct channel *channel);

/* Whether a verdict on a held read may be enforced, if it is on an MCP request. */
bool channel_is_gated(const struct channel *channel);

struct report_source channel_source(const struct channel *channel);
void channel_save(struct channel *channel);
void channel_report_decision(struct channel *channel, const struct decision *decision,
                             uint64_t read_ns, bool server_may_exit);
void channel_report_gap(struct channel *channel, const char *kind, const char *reason,
                        uint64_t count);

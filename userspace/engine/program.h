/* A process that serves connections, and the policy entry that governs it. */
#pragma once

#include "engine/context.h"
#include "engine/tenancy.h"

struct program {
    struct identity process;
    struct tenancy tenancy;
    const struct named_stream *named; /* by `run` or --pid, or NULL */
    const struct policy_server *entry;
    char workload[sizeof(((struct party *)0)->workload)];
    bool was_proven; /* to be an MCP server, to an earlier engine */
};

void program_identify(struct program *program, struct engine *engine, uint32_t host, pid_t pid,
                      pid_t root_pid);
void program_choose(struct program *program, const struct engine *engine);

static inline bool program_is_spared(const struct program *program)
{
    return program->tenancy.choice.spared;
}

/* Whether the operator has pointed at it, so that it is gated before it shows itself a server. */
bool program_is_named(const struct program *program);

struct report_source program_source(const struct program *program);

#include "engine/program.h"

void program_identify(struct program *program, struct engine *engine, uint32_t host, pid_t pid,
                      pid_t root_pid)
{
    struct introduction found = { 0 };

    for (size_t i = 0; i < engine->setup.named_count; i++)
        if (engine->setup.named[i].root.pid == root_pid)
            program->named = &engine->setup.named[i];
    /* A process that was not held may be gone; entries that ask nothing of it still match. */
    if (link_identify(&engine->setup.link, host, pid, &found) < 0)
        found = (struct introduction){ .reader = program->named
                                                     ? program->named->root
                                                     : (struct identity){ .uid = (uid_t)-1 } };
    program->process = found.reader;
    program->process.pid = pid;
    program->was_proven = found.plan_flags & PLAN_SETTLED;
    party_name_workload(&found.party, &program->process);
    memcpy(program->workload, found.party.workload, sizeof(program->workload));
    tenancy_settle(&program->tenancy, engine, &found.placement);
    program_choose(program, engine);
}

void program_choose(struct program *program, const struct engine *engine)
{
    program->entry = tenancy_choose(&program->tenancy, engine, &program->process, program->named);
}

bool program_is_named(const struct program *program)
{
    return program->named || entry_names_program(program->entry);
}

struct report_source program_source(const struct program *program)
{
    return (struct report_source){
        .server = policy_server_name(program->entry),
        .transport = "http",
        .workload = unless_empty(program->workload),
        .exe = unless_empty(program->process.exe),
        .pid = program->process.pid,
        .placement = placement_if_any(&program->tenancy.placement),
    };
}

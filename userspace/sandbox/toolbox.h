/* The tools: their definitions, filled in with the operator's limits, and their functions. */
#pragma once

#include "sandbox/job.h"
#include "schema/schema.h"

#define TOOLBOX_MAX_TOOLS 10

struct toolbox_tool {
    const char *name;
    tool_fn *run;
    struct schema *input;
};

/* Start with zeroes. */
struct toolbox {
    struct buf definitions; /* a JSON array */
    struct toolbox_tool tools[TOOLBOX_MAX_TOOLS];
    size_t count;
    struct schema_validator *validator;
};

/* Logs the cause of a failure. */
int toolbox_fill(struct toolbox *toolbox, const struct sandbox_settings *settings,
                 bool with_repository);
void toolbox_free(struct toolbox *toolbox);

const struct toolbox_tool *toolbox_find(const struct toolbox *toolbox,
                                        const struct json_node *name);

/* Checks the job's arguments, as the policy need not have, and fills in its subject. For the thread
 * that judges. */
int toolbox_admit(struct toolbox *toolbox, const struct toolbox_tool *tool, struct job *job);

/* Runs the job, unless its idempotency key has a result already. For any thread. */
int toolbox_run(const struct toolbox_tool *tool, struct job *job);

/* Puts the sandbox's own calls and results through the judge, and reports them. */
#pragma once

#include "cli/offline.h"
#include "cli/options.h"
#include "export/reporter.h"
#include "sandbox/serve.h"

/* Start with zeroes and a `log_fd` of -1. */
struct sandbox_gate {
    const struct policy *policy;
    const struct policy_server *server;
    struct session session;
    char caller[128]; /* as records name it */
    struct offline offline;
    struct judge *judge;
    struct log_keeper *keeper;
    int log_fd;
    struct reporter *reporter;
    uint64_t start_unix_ns; /* of the message in hand */
};

/* Chooses the policy's entry, and finds out who the client is. These log the cause of a failure. */
int sandbox_gate_prepare(struct sandbox_gate *gate, const struct policy *policy, const char *path);

/* Starts threads. `definitions` is the array of tools. */
int sandbox_gate_start(struct sandbox_gate *gate, const struct common_options *options,
                       struct text definitions, struct serve_gate *ret);

void sandbox_gate_free(struct sandbox_gate *gate);

/* The command line of `callgate audit`, with the files of settings that it names. */
#pragma once

#include "audit/agents.h"
#include "audit/fetch.h"
#include "audit/report.h"

struct strings {
    const char **items;
    size_t count;
};

/* Start with zeroes. */
struct audit_options {
    struct strings tools_paths, urls, inventory_paths, agent_urls;
    char **command;         /* or NULL */
    const char *state_path; /* or NULL */

    struct fetch_options fetch;
    struct agents_options agents;
    struct bar bar;
    report_fn *report;
    bool findings;

    struct strings headers;
    struct arena memory;
};

/* Returns 0 to go on, 1 after printing the help, or a negative number after logging an error. */
int audit_options_read(struct audit_options *options, int argc, char **argv);
void audit_options_free(struct audit_options *options);

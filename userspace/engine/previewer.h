/* A helper that previews one server's writes, as that server's user. It answers each question by
 * its deadline, with "pending" if need be, and keeps the verdict for when it is asked again. */
#pragma once

#include "engine/confine.h"
#include "policy/policy.h"

/* A request has no bytes that matter, and two descriptors: the server's root, and a file with this
 * and then the question. The answer is a struct resolver_item, straight to the engine. */
struct previewer_head {
    uint64_t tag;
    uint64_t deadline_ns;
};

struct previewer_setup {
    const struct credentials *credentials;
    const struct policy *policy;
    const char *state_path; /* or NULL */
    int requests_fd;
    int answers_fd;
};

/* Gives up our privileges, and answers until the requests end. Returns an exit status. */
int previewer_run(const struct previewer_setup *setup);

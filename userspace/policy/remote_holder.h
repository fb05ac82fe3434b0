/* `remote`: the conditions of a role's holder on a caller over HTTP. Private to this folder. */
#pragma once

#include "policy/guard.h"
#include "policy/networks.h"

struct remote_holder {
    unsigned line; /* 0 if the holder has no such key */
    struct networks addresses;
    bool has_uid;
    uint32_t uid;
    struct string_list header; /* globs */
    bool takes_unverified;
    struct claim_condition *claims;
    size_t claim_count;
};

int remote_holder_read(const struct field *field, struct remote_holder *holder);

/* Whether some entry's `callers` could satisfy it. Logs the cause of a failure. */
int remote_holder_verify(const struct remote_holder *holder, const struct policy *policy);

bool remote_holder_matches(const struct remote_holder *holder, const struct call *call);

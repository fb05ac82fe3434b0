/* The hashes by which records name a policy or a contract. */
#pragma once

#include "base/text.h"

struct digest {
    char text[sizeof("sha256:") + 64]; /* "sha256:" and lower-case hex */
};

/* Returns 0 or -ENOMEM. */
int digest_of(struct text bytes, struct digest *ret);

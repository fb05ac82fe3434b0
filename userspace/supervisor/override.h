/* STATE/mode.json: what `callgate mode` has put in force, for every gate that uses that directory.
 */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

#define OVERRIDE_FILE "mode.json"

struct override_order {
    enum override override;
    uint64_t until_unix_s; /* 0: until it is lifted */
    uid_t by;
    char reason[256];
};

/* "normal", "audit" or "lockdown". */
const char *override_name(enum override override);

/* Reads the file's content. */
bool override_parse(struct text content, struct override_order *ret);

/* No file, or an expired order, is OVERRIDE_NONE. Logs the cause of a failure. */
int override_read(const char *state_path, struct override_order *ret);
int override_write(const char *state_path, const struct override_order *order);

bool override_has_expired(const struct override_order *order);

/* "until 2027-01-31T09:30:00Z, by uid 0: reason" */
void override_describe(const struct override_order *order, struct buf *out);

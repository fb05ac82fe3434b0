/* Idempotency keys. A call that repeats an earlier one's key gets that one's result, and does not
 * run, even after a restart. */
#pragma once

#include "mcp/digest.h"
#include "sandbox/premises.h"
#include "sandbox/trouble.h"
#include "json/json.h"

#define REPLAYS_MAX_KEYS 1024
#define REPLAYS_LIFETIME_S 86400

/* Start with `premises`, and a `lock` of -1. */
struct replay {
    const struct premises *premises;
    struct digest name, request;
    int lock;
};

/* Returns 1 with the earlier `result`; or 0, having noted that the call has begun; or TROUBLE. */
int replay_begin(struct replay *replay, const char *tool, const char *key,
                 const struct json_node *arguments, struct buf *result, struct trouble *trouble);

/* After 0, call one of these, or neither if the call failed and may have had an effect. */
void replay_keep(const struct replay *replay, struct text result);
void replay_forget(const struct replay *replay);

void replay_end(struct replay *replay);

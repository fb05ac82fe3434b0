/* What the gate would get from a live server and node, for commands that have neither. */
#pragma once

#include "policy/judge.h"
#include "json/json.h"

/* All zeroes is a usable one. */
struct offline {
    const struct policy *policy; /* without it, no write can be previewed */
    struct buf pins_path;
    struct service_client *services;
    struct json_doc doc;
    struct buf scratch;
};

void offline_free(struct offline *offline);

/* `path` may be NULL. Logs the cause of a failure. */
int offline_open_state(struct offline *offline, const char *path);

/* Reads pins from the state directory, and saves and reports nothing. */
struct judge_host offline_host(struct offline *offline);

/* Answers every open question, resolving paths and previewing writes as this process sees them. */
void offline_answer(struct offline *offline, struct facts *facts);

/* Whether a line of a transcript is one that the server wrote. Its requests and notifications count
 * only where there are rules on them; otherwise each gets a record, as a client's does. */
bool offline_is_output(struct offline *offline, const struct policy_server *server,
                       struct text line);

/* With no process to match: the first entry without `match`, or the only one. Logs a failure. */
const struct policy_server *offline_choose_entry(const struct policy *policy, const char *path);

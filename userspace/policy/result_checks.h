/* What the keys of `results` find in one message from a server. Private to this folder. */
#pragma once

#include "policy/output_schemas.h"
#include "policy/result_calls.h"
#include "policy/result_rules.h"

#define RULE_RESULT_UNCHECKED "result.unchecked"
#define MAX_COMPLAINTS (RESULT_CHECKS + 3) /* with the size, the mask and what is unchecked */

/* What a judge keeps for results. All zeroes is an empty one. */
struct result_memory {
    struct output_schemas schemas;
    size_t open_calls;
    uint64_t last_serial;
    struct json_doc id, doc;
    struct buf unframed;
    struct buf scratch;
    struct arena texts;
    struct decision decision;
};

void result_memory_free(struct result_memory *memory);

struct complaint {
    const char *rule;
    enum verdict verdict; /* VERDICT_ALLOW if it is only to be recorded */
    struct setting origin;
    struct text pointer;
    struct text reason;
};

struct hearing {
    struct call call; /* that the message answers, as far as that is known */
    struct asked asked;
    const struct result_rules *rules;
    const struct mask_message *message;
    struct result_memory *memory;
    const struct json_node *root;   /* NULL unless the message is whole, and has been read */
    const struct json_node *output; /* the final result of a call, if there is one in it */
    struct complaint complaints[MAX_COMPLAINTS];
    size_t count;
};

/* Copies the texts. Of those under one rule, the first of the strictest counts. */
void hearing_complain(struct hearing *hearing, struct complaint complaint);

/* Whether any check needs the message parsed. */
bool result_checks_read(const struct result_rules *rules);

/* Those that need a `root` and have none complain of that. */
void result_checks_run(struct hearing *hearing);

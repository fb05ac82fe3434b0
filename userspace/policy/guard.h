/* A guard is one key of a tool's, resource's or prompt's mapping that can refuse a call, such as
 * `arguments` or `rate`. Those of every matching selector and preset apply. Private to this folder.
 */
#pragma once

#include "mcp/envelope.h"
#include "policy/decision.h"
#include "policy/facts.h"
#include "policy/http_request.h"
#include "policy/labour.h"
#include "policy/values.h"

/* Why a call should be refused. No text may quote an argument's value; all are copied. */
struct objection {
    const char *rule;   /* static, and listed in rule_ids.c */
    unsigned line;      /* 0: that of the guard being checked, if any */
    const char *preset; /* that the line is in; likewise */
    struct text pointer;
    struct text reason; /* no capital, no full stop */
    struct text mend;   /* whole sentences, for the model */
    uint64_t retry_after_ms;
    struct text approval_id;
};

/* What has been found so far. Its texts last as long as the ruling. */
struct finding {
    enum verdict verdict; /* never VERDICT_KILL */
    struct objection objection;
    bool excused; /* by an exception: the verdict is deny, but the call goes on */
    struct text contract_hash;
    struct text preview_id;
    struct text proposal_id;
    struct text stripped;   /* for VERDICT_STRIP, what the whole message becomes */
    bool too_late_to_strip; /* denied only because of `fixed` */
};

/* One well-formed tools/call, resources/read or prompts/get; for the head rules, any message. */
struct call {
    const struct policy *policy;
    const struct policy_server *server;
    struct session *session;
    struct session *definer;         /* whose contracts apply: `session`, or one that lends them */
    const struct http_request *http; /* NULL on stdio */
    const struct envelope *envelope;
    struct target target;
    const struct target_rules *rules;
    /* Never NULL, and after any stripping. For a resource, its `params`. */
    const struct json_node *arguments;
    struct moment now;
    uint64_t max_steps;   /* for each validation, regular expression and walk */
    uint64_t quick_steps; /* a validation that needs more is labour */
    bool unplaced;        /* as in struct judge_request */
    size_t fixed;         /* leading bytes of the message that can no longer be changed */
    bool not_held;        /* likewise */

    const struct judge_host *host;
    struct ledger *ledger;
    struct registry *registry;
    struct facts *facts;
    const struct labour_site *site;     /* for the contract's check */
    struct schema_validator *validator; /* free for any guard to use */
    struct arena *memory;               /* lasts as long as the ruling */

    const struct guard *guard; /* the one being checked, or NULL */
    struct finding finding;
};

/* Returns whether the call is now refused. If an exception excuses the rule it is not, and the
 * guard must go on with its other checks. */
bool call_refuse(struct call *call, const struct objection *objection);

/* The same, for a refusal that comes from one of the target's settings. */
bool call_refuse_by_setting(struct call *call, enum setting_id id, struct objection objection);

/* Names a rule in the record of a call that nothing else objects to. */
void call_remark(struct call *call, const struct objection *objection);

bool call_is_excused_from(const struct call *call, const char *rule);

static inline bool call_is_refused(const struct call *call)
{
    return call->finding.verdict == VERDICT_DENY && !call->finding.excused;
}

/* In order. A stage is reached only if no earlier one has refused or is waiting for a fact. */
enum guard_stage {
    STAGE_CALLER, /* ahead of the contract */
    STAGE_ARGUMENTS,
    STAGE_HISTORY,
    STAGE_SERVICE,
    STAGE_PREVIEW, /* so that an operator is asked only about what would pass */
    STAGE_APPROVAL,
};

/* Lists of these end with a NULL key. */
struct guard_kind {
    const char *key;
    enum guard_stage stage;
    /* Puts the guard's data in the field's arena. Logs the cause of a failure. */
    int (*read)(const struct field *field, void **ret);
    /* May run several times for one call, so it must use nothing up. */
    void (*check)(const void *data, struct call *call);
    /* Runs once, if the call passes everything, or would in enforce mode. May be NULL. */
    void (*commit)(const void *data, struct call *call);
    /* Runs once the whole policy is read, for each entry that the guard applies to, to check what
     * it refers to. Logs the cause of a failure. May be NULL. */
    int (*verify)(const struct guard *guard, struct policy *policy, struct policy_server *server);
};

extern const struct guard_kind argument_guards[]; /* arguments.c */
extern const struct guard_kind history_guards[];  /* history.c */

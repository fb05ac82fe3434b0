#include "policy/decision.h"

#include "base/macro.h"

struct decision decision_copy(const struct decision *decision, struct arena *arena)
{
    struct decision copy = *decision;
    struct text *texts[] = { &copy.pointer,     &copy.reason,      &copy.method,
                             &copy.tool,        &copy.id,          &copy.protocol_version,
                             &copy.traceparent, &copy.tracestate,  &copy.contract_hash,
                             &copy.prompt,      &copy.approval_id, &copy.captured,
                             &copy.kinds,       &copy.other_rules, &copy.preview_id,
                             &copy.proposal_id };

    copy.reply = (struct text){ 0 };
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        texts[i]->ptr = texts[i]->len ? arena_copy(arena, *texts[i]) : NULL;
        texts[i]->len = texts[i]->ptr ? texts[i]->len : 0;
    }
    return copy;
}

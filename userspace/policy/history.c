#include <inttypes.h>

#include "base/clock.h"
#include "policy/approvals.h"
#include "policy/hours.h"
#include "policy/ledger.h"
#include "policy/order.h"
#include "policy/preview_guard.h"
#include "policy/preview_mapping.h"
#include "policy/rates.h"
#include "policy/roles.h"
#include "policy/service.h"

const struct guard_kind history_guards[] = {
    { "roles", STAGE_CALLER, roles_read, roles_check, NULL, roles_verify },
    { "hours", STAGE_CALLER, hours_read, hours_check, NULL, NULL },
    { "after", STAGE_HISTORY, order_read, after_check, NULL, after_verify },
    { "not_after", STAGE_HISTORY, order_read, not_after_check, NULL, not_after_verify },
    { "rate", STAGE_HISTORY, rate_read, rates_check, rates_commit, NULL },
    { "budget", STAGE_HISTORY, budget_read, rates_check, rates_commit, NULL },
    { "ask", STAGE_SERVICE, ask_read, ask_check, NULL, ask_verify },
    { "preview", STAGE_PREVIEW, preview_mapping_read, preview_guard_check, preview_guard_commit,
      preview_guard_verify },
    { "approval", STAGE_APPROVAL, approval_read, approval_check, approval_commit, approval_verify },
    { 0 },
};

void history_note_call(struct call *call)
{
    order_note_call(call);
    call->ledger->calls_passed++;
}

struct history_settings *history_settings_of(struct policy *policy)
{
    if (!policy->history)
        policy->history = arena_alloc(&policy->arena, 1, sizeof(*policy->history));
    return policy->history;
}

static uint64_t divide_up(uint64_t number, uint64_t divisor)
{
    return (number + divisor - 1) / divisor;
}

uint64_t add_retry_advice(struct buf *mend, uint64_t wait_ns)
{
    uint64_t seconds = divide_up(wait_ns, NS_PER_S), minutes = divide_up(seconds, 60);

    if (seconds <= 120)
        buf_printf(mend, "Try again in %" PRIu64 " s.", seconds);
    else if (minutes <= 120)
        buf_printf(mend, "Try again in %" PRIu64 " min.", minutes);
    else
        buf_printf(mend, "Try again in %" PRIu64 " h %" PRIu64 " min.", minutes / 60, minutes % 60);
    return divide_up(wait_ns, NS_PER_MS);
}

int field_read_items(const struct field *field, size_t size,
                     int (*read)(const struct field *field, void *item), void **ret)
{
    int r = 0;

    if (field_item_count(field) == 0)
        return field_error(field, "'%s' is an empty list", field->name);
    char *next = *ret = arena_alloc(field->arena, field_item_count(field), size);
    if (!next)
        return field_error(field, "out of memory");
    if (field->value->kind != TREE_SEQUENCE)
        return read(field, next);
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field element = field_of_item(field, item);
        r = read(&element, next);
        next += size;
    }
    return r;
}

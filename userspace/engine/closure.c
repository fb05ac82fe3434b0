#include "engine/closure.h"

enum closure closure_of(const struct policy_server *entry, bool proven)
{
    if (!policy_server_fails_closed(entry))
        return CLOSURE_OPEN;
    return proven ? CLOSURE_SURE : CLOSURE_GUESSED;
}

enum closure closure_at_first(const struct policy *policy, const struct identity *root)
{
    bool may_be_closed = false, may_be_open = false;

    /* An earlier entry may yet match a process that the root starts. */
    for (size_t i = 0;; i++) {
        bool is_last = i == policy_server_count(policy);
        const struct policy_server *entry =
            is_last ? policy_fallback(policy, true) : policy_server_at(policy, i);
        *(policy_server_fails_closed(entry) ? &may_be_closed : &may_be_open) = true;
        if (is_last || policy_server_matches(entry, root))
            break;
    }
    return !may_be_closed ? CLOSURE_OPEN : may_be_open ? CLOSURE_GUESSED : CLOSURE_SURE;
}

bool closure_is_possible(const struct policy *policy)
{
    for (size_t i = 0; i < policy_server_count(policy); i++)
        if (policy_server_fails_closed(policy_server_at(policy, i)))
            return true;
    return policy_server_fails_closed(policy_fallback(policy, true));
}

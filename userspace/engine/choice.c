#include "engine/choice.h"

const struct policy_server *choose_entry(const struct policy *policy, const struct identity *reader,
                                         const struct identity *root)
{
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct policy_server *entry = policy_server_at(policy, i);
        if ((reader && policy_server_matches(entry, reader)) ||
            (root && policy_server_matches(entry, root)))
            return entry;
    }
    return policy_fallback(policy, root != NULL);
}

bool choice_is_unmatched(const struct policy *policy, const struct policy_server *entry)
{
    return entry != policy_server_at(policy, 0) &&
           (entry == policy_fallback(policy, true) || entry == policy_fallback(policy, false));
}

bool entry_names_program(const struct policy_server *entry)
{
    return policy_server_cmdline_glob(entry) || policy_server_exe_glob(entry);
}

enum plan choose_first_plan(const struct policy *policy, const struct identity *root)
{
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct policy_server *entry = policy_server_at(policy, i);
        if (policy_server_enforces(entry))
            return PLAN_HOLD;
        if (policy_server_matches(entry, root))
            return PLAN_WATCH;
    }
    return policy_server_enforces(policy_fallback(policy, true)) ? PLAN_HOLD : PLAN_WATCH;
}

/* The end of the glob's longest literal run, the last of equals. Paths are searched one component
 * at a time, so for them a run stops at a slash. */
static struct needle needle_of(const char *glob, bool is_path)
{
    struct needle best = { 0 }, run = { 0 };
    size_t best_len = 0, run_len = 0;

    for (; *glob; glob++) {
        bool literal = *glob != '*' && *glob != '?';
        if (*glob == '\\' && glob[1])
            glob++;
        if (!literal || (is_path && *glob == '/')) {
            run = (struct needle){ 0 };
            run_len = 0;
            continue;
        }
        run = (struct needle){ run.bytes << 8 | (uint8_t)*glob, run.mask << 8 | 0xff };
        if (++run_len >= best_len) {
            best = run;
            best_len = run_len;
        }
    }
    return best;
}

static void add_needle(struct needles *needles, struct needle needle)
{
    if (needles->count < GATE_NEEDLES)
        needles->items[needles->count++] = needle;
    else
        needles->items[0] = (struct needle){ 0 }; /* matches anything */
}

void choose_discovery(const struct policy *policy, struct gate_settings *settings)
{
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct policy_server *entry = policy_server_at(policy, i);
        const char *cmdline = policy_server_cmdline_glob(entry);
        const char *exe = policy_server_exe_glob(entry);

        if (!policy_server_enforces(entry))
            continue;
        settings->may_hold = true;
        if (cmdline)
            add_needle(&settings->cmdline_needles, needle_of(cmdline, false));
        else if (exe)
            add_needle(&settings->exe_needles, needle_of(exe, true));
        else
            settings->default_plan = PLAN_HOLD_AFTER_ANSWER;
    }
}

#include "engine/choice.h"

static enum match match_of(const struct policy_server *entry, const struct identity *process,
                           const struct placement *placement)
{
    return process ? policy_server_match(entry, process, placement) : MATCH_NO;
}

static void note_candidate(struct choice *choice, const struct policy_server *entry)
{
    if (!policy_server_enforces(entry))
        return;
    choice->may_enforce = true;
    choice->may_name_program |= entry_names_program(entry);
}

static void note_doubt(struct choice *choice, const struct policy_server *entry, bool may_be_lifted)
{
    bool fails_closed = policy_server_fails_closed(entry);

    if (!choice->doubted || (fails_closed && !choice_bars_calls(choice)))
        choice->doubted = entry;
    if (may_be_lifted || fails_closed)
        note_candidate(choice, entry);
}

struct choice choose(const struct policy *policy, const struct identity *reader,
                     const struct identity *root, const struct placement *placement)
{
    struct choice choice = { .entry = policy_fallback(policy, root != NULL),
                             .spared = placement->spared && !root };
    enum match selected =
        (placement->unknown & UNKNOWN_SELECTION) && !root ? MATCH_UNKNOWN : MATCH_YES;

    for (size_t i = 0; !choice.spared && i < policy_server_count(policy); i++) {
        const struct policy_server *entry = policy_server_at(policy, i);
        enum match match =
            match_either(match_of(entry, reader, placement), match_of(entry, root, placement));

        if (match_both(match, selected) == MATCH_YES)
            choice.entry = entry;
        else if (match != MATCH_NO)
            note_doubt(&choice, entry, placement->awaited);
        if (match == MATCH_YES)
            break;
    }
    note_candidate(&choice, choice.entry);
    return choice;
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

static void add_needle(struct needles *needles, struct needle needle, bool closed)
{
    if (needles->count == GATE_NEEDLES) {
        needles->items[GATE_NEEDLES - 1] = (struct needle){ 0 }; /* matches anything */
        needles->closed_count = closed ? GATE_NEEDLES : needles->closed_count;
        return;
    }
    struct needle *place = &needles->items[closed ? needles->closed_count++ : needles->count];
    needles->items[needles->count++] = *place;
    *place = needle;
}

void choose_discovery(const struct policy *policy, struct gate_settings *settings)
{
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct policy_server *entry = policy_server_at(policy, i);
        const char *cmdline = policy_server_cmdline_glob(entry);
        const char *exe = policy_server_exe_glob(entry);
        bool closed = policy_server_fails_closed(entry);

        if (!policy_server_enforces(entry))
            continue;
        settings->may_hold = true;
        if (closed && !cmdline && !exe)
            settings->default_closure = CLOSURE_GUESSED;
        if (cmdline)
            add_needle(&settings->cmdline_needles, needle_of(cmdline, false), closed);
        else if (exe)
            add_needle(&settings->exe_needles, needle_of(exe, true), closed);
        else
            settings->default_plan = PLAN_HOLD_AFTER_ANSWER;
    }
}

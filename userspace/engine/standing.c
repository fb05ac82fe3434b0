#include "engine/standing.h"

#include "engine/editions.h"

/* Clients choose the names. Beyond this there is one more charge a rule, and rules are few. */
#define CHARGES_WITH_TOOLS 32

void showing_free(struct showing *showing)
{
    edition_release(showing->edition);
    buf_free(&showing->drift);
    *showing = (struct showing){ 0 };
}

void standing_free(struct standing *standing)
{
    showing_free(&standing->showing);
    free(standing->charges);
    *standing = (struct standing){ 0 };
}

static struct charge *find_charge(const struct standing *standing, const char *rule,
                                  struct text tool)
{
    for (size_t i = 0; i < standing->charge_count; i++) {
        struct charge *charge = &standing->charges[i];
        if (text_equal(charge_tool(charge), tool) && strcmp(charge->rule, rule) == 0)
            return charge;
    }
    return NULL;
}

static struct charge *find_or_add_charge(struct standing *standing, const char *rule,
                                         struct text tool)
{
    struct charge *charge = find_charge(standing, rule, tool);

    if (!charge && standing->charge_count >= CHARGES_WITH_TOOLS) {
        tool.len = 0;
        charge = find_charge(standing, rule, tool);
    }
    if (charge)
        return charge;

    struct charge *grown =
        reallocarray(standing->charges, standing->charge_count + 1, sizeof(*grown));
    if (!grown)
        return NULL;
    standing->charges = grown;
    charge = &grown[standing->charge_count++];
    *charge = (struct charge){ .rule = rule, .tool_len = (uint8_t)tool.len };
    if (tool.len)
        memcpy(charge->tool, tool.ptr, tool.len);
    return charge;
}

static void add_charge(struct standing *standing, struct text tool, const struct charge *more)
{
    struct charge *charge =
        find_or_add_charge(standing, more->rule, text_clip(tool, STANDING_TOOL_BYTES));

    standing->refused += more->refused;
    standing->would_refuse += more->would_refuse;
    if (!charge)
        return;
    charge->refused += more->refused;
    charge->would_refuse += more->would_refuse;
    charge->open += more->open;
    charge->earlier += more->earlier;
    if (more->last_unix_ns >= charge->last_unix_ns) {
        charge->last_unix_ns = more->last_unix_ns;
        charge->preset = more->preset;
        charge->policy_line = more->policy_line;
    }
}

void standing_note_decision(struct standing *standing, const struct decision_report *report)
{
    const struct decision *decision = report->decision;

    if (decision->enforced) {
        standing->holds++;
        standing->held_ns += report->end_unix_ns - report->start_unix_ns;
    }
    if (!verdict_refuses(decision->verdict)) {
        standing->allowed += decision->is_call && !decision->output.from_server;
        standing->unchecked += decision->rule && strcmp(decision->rule, "contract.unknown") == 0;
        return;
    }
    add_charge(standing, decision->tool,
               &(struct charge){ .rule = decision->rule,
                                 .refused = decision->enforced,
                                 .would_refuse = !decision->enforced,
                                 .open = !decision->enforced && !decision->has_exception,
                                 .last_unix_ns = report->end_unix_ns,
                                 .preset = decision->preset,
                                 .policy_line = decision->policy_line });
}

void standing_note_effect(struct standing *standing, const struct effect_report *report)
{
    if (report->rule)
        add_charge(standing, report->tool,
                   &(struct charge){ .rule = report->rule,
                                     .refused = report->enforced,
                                     .would_refuse = !report->enforced,
                                     .open = !report->enforced,
                                     .last_unix_ns = report->unix_ns,
                                     .policy_line = report->policy_line });
}

static bool add_gaps(struct standing *standing, const char *kind, uint64_t count)
{
    for (size_t i = 0; i < STANDING_GAPS; i++) {
        if (!standing->gaps[i].kind)
            standing->gaps[i].kind = kind;
        if (strcmp(standing->gaps[i].kind, kind) == 0) {
            standing->gaps[i].count += count;
            return standing->gaps[i].count == count;
        }
    }
    return true;
}

bool standing_note_gap(struct standing *standing, const char *kind)
{
    return add_gaps(standing, kind, 1);
}

void standing_note_reload(struct standing *standing, enum reload_kind kind)
{
    for (size_t i = 0; i < standing->charge_count; i++) {
        struct charge *charge = &standing->charges[i];
        if (kind == RELOAD_OF_POLICY || strcmp(charge->rule, "contract.drift") == 0) {
            charge->earlier += charge->open;
            charge->open = 0;
        }
    }
}

void standing_merge(struct standing *standing, const struct standing *other)
{
    standing->allowed += other->allowed;
    standing->unchecked += other->unchecked;
    standing->holds += other->holds;
    standing->held_ns += other->held_ns;
    for (size_t i = 0; i < other->charge_count; i++)
        add_charge(standing, charge_tool(&other->charges[i]), &other->charges[i]);
    for (size_t i = 0; i < STANDING_GAPS && other->gaps[i].kind; i++)
        add_gaps(standing, other->gaps[i].kind, other->gaps[i].count);
}

uint64_t standing_count_open(const struct standing *standing)
{
    uint64_t count = 0;

    for (size_t i = 0; i < standing->charge_count; i++)
        count += standing->charges[i].open;
    return count;
}

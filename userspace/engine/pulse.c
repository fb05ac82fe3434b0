#include "engine/pulse.h"

#include "base/clock.h"

static void copy_clipped(char *out, size_t size, struct text text)
{
    text = text_clip(text, size - 1);
    snprintf(out, size, "%.*s", TEXT_ARGS(text));
}

static struct recent_refusal *add_refusal(struct pulse *pulse, const struct report_source *source,
                                          struct text tool, bool enforced)
{
    struct recent_refusal *refusal =
        &pulse->recent[(pulse->refused + pulse->would_refuse) % PULSE_RECENT];

    pulse->refused += enforced;
    pulse->would_refuse += !enforced;
    *refusal = (struct recent_refusal){ .pid = source->pid, .enforced = enforced };
    copy_clipped(refusal->server, sizeof(refusal->server), text_of(source->server));
    copy_clipped(refusal->tool, sizeof(refusal->tool), tool);
    return refusal;
}

void pulse_note_decision(struct pulse *pulse, const struct decision_report *report)
{
    const struct decision *decision = report->decision;

    if (decision->enforced) {
        uint64_t us = (report->end_unix_ns - report->start_unix_ns) / NS_PER_US;
        pulse->holds[MIN(us ? 64 - __builtin_clzll(us) : 0, PULSE_HOLD_BUCKETS - 1)]++;
    }
    if (!verdict_refuses(decision->verdict)) {
        pulse->allowed += decision->is_call && !decision->output.from_server;
        return;
    }
    struct recent_refusal *refusal =
        add_refusal(pulse, &report->source, decision->tool, decision->enforced);
    refusal->unix_ns = report->end_unix_ns;
    refusal->rule = decision->rule;
    copy_clipped(refusal->pointer, sizeof(refusal->pointer), decision->pointer);
}

void pulse_note_effect(struct pulse *pulse, const struct effect_report *report)
{
    if (!report->rule)
        return;
    struct recent_refusal *refusal =
        add_refusal(pulse, &report->source, report->tool, report->enforced);
    refusal->unix_ns = report->unix_ns;
    refusal->rule = report->rule;
}

const struct recent_refusal *pulse_recent(const struct pulse *pulse, size_t age)
{
    uint64_t count = pulse->refused + pulse->would_refuse;

    return age < MIN(count, PULSE_RECENT) ? &pulse->recent[(count - 1 - age) % PULSE_RECENT] : NULL;
}

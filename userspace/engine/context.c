#include "engine/context.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/channel.h"
#include "engine/choice.h"
#include "export/metrics.h"

struct moment engine_now(void)
{
    return (struct moment){ unix_ns(), monotonic_ns() };
}

bool engine_keep(struct engine *engine, struct buf *message, struct text bytes, size_t limit)
{
    size_t kept = message->len;

    if (kept + bytes.len <= limit && engine->buffered + bytes.len <= ENGINE_BUFFER_BUDGET) {
        buf_add_text(message, bytes);
        if (!message->failed) {
            engine->buffered += bytes.len;
            return true;
        }
    }
    engine->buffered -= kept;
    buf_free(message);
    return false;
}

void engine_drop(struct engine *engine, struct buf *message)
{
    engine->buffered -= message->len;
    buf_clear(message);
}

struct trace_context engine_report_decision(struct engine *engine,
                                            const struct decision_report *report)
{
    pulse_note_decision(&engine->roster.pulse, report);
    if (engine->setup.metrics)
        metrics_count_decision(engine->setup.metrics, report);
    return reporter_decision(engine->setup.reporter, report);
}

void engine_report_event(struct engine *engine, const struct event_report *report)
{
    reporter_event(engine->setup.reporter, report);
    if (engine->setup.metrics)
        metrics_count_event(engine->setup.metrics, report);
}

void engine_announce_server(struct engine *engine, const struct policy_server *entry,
                            struct report_source source, bool named)
{
    bool unmatched = choice_is_unmatched(engine->setup.policy, entry);

    engine_report_event(
        engine,
        &(struct event_report){ .event = "server",
                                .kind = policy_server_enforces(entry) ? "gated" : "audited",
                                .reason = unmatched ? "no entry of the policy matches it" : NULL,
                                .source = source });
    /* Whoever names a server and gives a policy means the one to apply to the other. */
    if (unmatched && named)
        log_warning("no entry of the policy matches process %d, whose exe is %s, so only contracts "
                    "and presets apply; a cmdline glob must match the whole line, or use --server",
                    source.pid, source.exe ? source.exe : "unknown");
}

void engine_note_policy(struct engine *engine)
{
    const char *hash = policy_hash(engine->setup.policy);

    reporter_set_policy_hash(engine->setup.reporter, hash);
    if (!engine->setup.metrics)
        return;
    metrics_set_policy(engine->setup.metrics, hash);
    metrics_set_override(engine->setup.metrics, policy_override(engine->setup.policy));
}

static void report_for_judge(void *engine, const struct session *session,
                             const struct policy_event *event)
{
    struct event_report report = { .event = event->event,
                                   .kind = event->kind,
                                   .reason = event->reason,
                                   .tool = event->tool,
                                   .contract_hash = event->contract_hash };

    /* The supervisor reads and writes the pins, and its death says nothing about them. */
    if (((struct engine *)engine)->setup.link.broken && strcmp(event->event, "gap") == 0 &&
        text_starts_with(text_of(event->kind), TEXT("pins.un")))
        return;
    if (session && session->over_http)
        report.source = visit_source((const struct visit *)session);
    else if (session)
        report.source = channel_source(
            (const struct channel *)((const char *)session - offsetof(struct channel, session)));
    if (event->server)
        report.source.server = event->server;
    engine_report_event(engine, &report);
}

static int load_for_judge(void *engine, const char *name, struct buf *content)
{
    struct text bytes;
    int r = link_load_pins(&((struct engine *)engine)->setup.link, name, &bytes);

    if (r == 0)
        buf_add_text(content, bytes);
    return r == 0 && content->failed ? -ENOMEM : r;
}

static int save_for_judge(void *engine, const char *name, struct text content)
{
    return link_save_pins(&((struct engine *)engine)->setup.link, name, content);
}

struct judge_host engine_host(struct engine *engine)
{
    return (struct judge_host){ engine, report_for_judge, load_for_judge, save_for_judge,
                                .runs_calls = true };
}

#include "engine/channel.h"

#include <errno.h>

#include "base/clock.h"
#include "engine/choice.h"

/* A program that moves this much without ever answering is not worth copying any longer. */
#define UNPROVEN_BYTES (4 * MIB)
#define EARLY_DECISIONS 64

struct early_decision {
    struct early_decision *next;
    struct decision decision;
    struct decision_report report;
};

struct channel *channel_find_or_add(struct engine *engine, uint32_t id)
{
    struct channel *channel = table_get(&engine->channels, TABLE_KEY(id));
    if (channel || engine->channels.count >= 2 * GATE_STREAMS)
        return channel;

    channel = calloc(1, sizeof(*channel));
    if (!channel)
        return NULL;
    channel->engine = engine;
    channel->id = id;
    for (size_t i = 0; i < engine->setup.named_count; i++)
        if (engine->setup.named[i].id == id)
            channel->root = &engine->setup.named[i].root;
    channel->entry = choose_entry(engine->setup.policy, NULL, channel->root);
    channel->session.conversation = conversation_new(policy_limits(engine->setup.policy));
    if (!channel->session.conversation ||
        table_put(&engine->channels, TABLE_KEY(id), channel) < 0) {
        channel_free(channel);
        return NULL;
    }
    return channel;
}

void channel_free(struct channel *channel)
{
    table_remove(&channel->engine->channels, TABLE_KEY(channel->id));
    reads_free(channel);
    inbound_free(channel);
    outbound_free(channel);
    conversation_free(channel->session.conversation);
    arena_free(&channel->early_memory);
    free(channel->exe);
    free(channel);
}

static struct report_source source_of(const struct channel *channel)
{
    return (struct report_source){
        .server = policy_server_name(channel->entry),
        .transport = "stdio",
        .caller = channel->caller[0] ? channel->caller : NULL,
        .exe = channel->exe,
        .pid = channel->pid,
    };
}

static void report_event(struct channel *channel, struct event_report report)
{
    report.source = source_of(channel);
    reporter_event(channel->engine->setup.reporter, &report);
}

void channel_report_gap(struct channel *channel, const char *kind, const char *reason,
                        uint64_t count)
{
    report_event(channel, (struct event_report){
                              .event = "gap", .kind = kind, .reason = reason, .count = count });
}

bool channel_is_gated(const struct channel *channel)
{
    return channel->proven || entry_names_program(channel->entry);
}

static void send_plan(struct channel *channel)
{
    enum plan plan = PLAN_WATCH;

    if (policy_server_enforces(channel->entry))
        plan = channel_is_gated(channel) ? PLAN_HOLD : PLAN_HOLD_AFTER_ANSWER;
    link_plan(&channel->engine->setup.link, channel->id, plan, channel->proven);
}

void channel_note_proof(struct channel *channel)
{
    bool enforces = policy_server_enforces(channel->entry);

    if (channel->proven)
        return;
    channel->proven = true;
    send_plan(channel);
    report_event(channel, (struct event_report){ .event = "server",
                                                 .kind = enforces ? "gated" : "audited" });

    for (struct early_decision *early = channel->early_first; early; early = early->next) {
        early->report.source = source_of(channel);
        reporter_decision(channel->engine->setup.reporter, &early->report);
    }
    if (channel->early_count > (enforces ? 0 : EARLY_DECISIONS))
        channel_report_gap(channel, "stream.before_first_answer",
                           "calls ran before this process was known to be a server",
                           channel->early_count);
    channel->early_first = channel->early_last = NULL;
    arena_free(&channel->early_memory);
}

/* Returns whether an earlier engine or agent had already met this server. */
static bool restore(struct channel *channel)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct text saved;

    int r = link_load(&channel->engine->setup.link, channel->id, &saved);
    if (r < 0)
        return false;
    if (conversation_restore(channel->session.conversation, saved, &why) < 0)
        channel_report_gap(channel, "state.unreadable", buf_string(&why), 0);
    return true;
}

static void identify(struct channel *channel)
{
    struct engine_setup *setup = &channel->engine->setup;
    struct identity reader;

    /* A process that was not held may be gone; entries that ask nothing of it still match. */
    if (link_identify(&setup->link, channel->id, channel->pid, &reader) < 0)
        reader = channel->root ? *channel->root : (struct identity){ .uid = (uid_t)-1 };
    channel->entry = choose_entry(setup->policy, &reader, channel->root);
    free(channel->exe);
    channel->exe = reader.exe[0] ? strdup(reader.exe) : NULL;

    const struct identity *child = channel->root ? channel->root : &reader;
    if (child->parent_name[0])
        snprintf(channel->caller, sizeof(channel->caller), "%s[%d]", child->parent_name,
                 child->parent_pid);

    bool known = !channel->identified && restore(channel);
    channel->identified = true;
    if (known || channel->root)
        channel_note_proof(channel);
    else
        send_plan(channel);
}

void channel_note_reader(struct channel *channel, pid_t pid, bool held)
{
    /* Held though we asked for less: it has run another program, or woken from a dismissal. */
    bool surprise = held && !(policy_server_enforces(channel->entry) && channel_is_gated(channel));
    bool changed = pid != channel->pid;

    channel->pid = pid;
    if (!channel->proven && (changed || surprise))
        identify(channel);
}

void channel_note_traffic(struct channel *channel, size_t len)
{
    if (channel_is_gated(channel))
        return;
    channel->unproven_bytes += len;
    if (channel->unproven_bytes > UNPROVEN_BYTES) {
        channel->unproven_bytes = 0;
        link_plan(&channel->engine->setup.link, channel->id, PLAN_DISMISS, false);
        inbound_reset(channel);
        outbound_reset(channel);
    }
}

void channel_save(struct channel *channel)
{
    AUTO(buf_free) struct buf saved = { 0 };

    conversation_save(channel->session.conversation, &saved);
    if (saved.failed ||
        link_save(&channel->engine->setup.link, channel->id, buf_text(&saved)) == -EFBIG)
        channel_report_gap(channel, "state.too_large",
                           "this server's contracts will not survive a restart", 0);
}

static void keep_until_proof(struct channel *channel, const struct decision_report *report)
{
    if (++channel->early_count > EARLY_DECISIONS)
        return;
    struct early_decision *early = arena_alloc(&channel->early_memory, 1, sizeof(*early));
    if (!early)
        return;

    early->decision = decision_copy(report->decision, &channel->early_memory);
    early->report = *report;
    early->report.decision = &early->decision;
    *(channel->early_last ? &channel->early_last->next : &channel->early_first) = early;
    channel->early_last = early;
}

void channel_report_decision(struct channel *channel, const struct decision *decision,
                             uint64_t read_ns, bool server_may_exit)
{
    if (decision->verdict == VERDICT_ALLOW && !text_is(decision->method, "tools/call"))
        return;

    uint64_t now_unix_ns = unix_ns();
    struct decision_report report = {
        .decision = decision,
        .source = source_of(channel),
        .start_unix_ns = now_unix_ns - (monotonic_ns() - read_ns),
        .end_unix_ns = now_unix_ns,
        .server_may_exit = server_may_exit,
    };
    if (channel->proven)
        reporter_decision(channel->engine->setup.reporter, &report);
    else
        keep_until_proof(channel, &report);
}

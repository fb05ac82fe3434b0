#include "engine/channel.h"

#include <errno.h>

#include "base/clock.h"
#include "engine/closure.h"

#define EARLY_DECISIONS 64

struct early_decision {
    struct early_decision *next;
    struct decision decision;
    struct decision_report report;
};

static void choose_entry(struct channel *channel)
{
    channel->entry = tenancy_choose(&channel->tenancy, channel->feed.engine,
                                    channel->identified ? &channel->reader : NULL, channel->named);
}

static bool is_spared(const struct channel *channel)
{
    return channel->tenancy.choice.spared;
}

static bool judge_read(struct feed *feed, struct piece *piece, enum patience patience)
{
    struct channel *channel = (struct channel *)feed;

    if (piece->event.kind == EVENT_OFFERED) {
        if (!channel->identified) /* the request was an earlier engine's */
            channel_note_reader(channel, (pid_t)piece->event.pid, false);
        stdout_results_take_offer(channel, piece);
        return true;
    }
    if (!piece->started && !piece->unplaced)
        channel_note_reader(channel, (pid_t)piece->event.pid, piece_is_held(piece));
    if (!piece->started && tenancy_delays(&channel->tenancy, feed, piece, patience))
        return false;
    if (piece->started || !is_spared(channel))
        return inbound_judge(channel, piece, patience);
    inbound_reset(channel);
    channel_note_traffic(channel, piece->bytes.len);
    return true;
}

static void take_write(struct feed *feed, const struct event *event, struct text bytes)
{
    struct channel *channel = (struct channel *)feed;

    stdout_results_take_write(channel, event, bytes);
    if (is_spared(channel))
        outbound_reset(channel);
    else
        outbound_take_chunk(channel, event, bytes);
}

static void note_loss(struct feed *feed)
{
    inbound_reset((struct channel *)feed);
}

static const struct feed_kind stdio = { judge_read, take_write, note_loss };

static struct flights_owner describe(const struct flights *flights)
{
    struct channel *channel =
        (struct channel *)((const char *)flights - offsetof(struct channel, flights));

    return (struct flights_owner){ channel_source(channel), channel->entry, &channel->standing };
}

struct channel *channel_find_or_add(struct engine *engine, uint32_t id)
{
    struct channel *channel = table_get(&engine->channels, TABLE_KEY(id));
    if (channel || engine->channels.count >= 2 * GATE_STREAMS)
        return channel;

    channel = calloc(1, sizeof(*channel));
    if (!channel)
        return NULL;
    channel->feed = (struct feed){ .kind = &stdio, .engine = engine, .id = id, .stream = id };
    channel->session.placement = &channel->tenancy.placement;
    flights_init(&channel->flights, engine, describe);
    for (size_t i = 0; i < engine->setup.named_count; i++)
        if (engine->setup.named[i].id == id)
            channel->named = &engine->setup.named[i];
    choose_entry(channel);
    if (judge_begin_session(engine->judge, &channel->session) < 0 ||
        table_put(&engine->channels, TABLE_KEY(id), channel) < 0) {
        channel_free(channel);
        return NULL;
    }
    return channel;
}

void channel_free(struct channel *channel)
{
    table_remove(&channel->feed.engine->channels, TABLE_KEY(channel->feed.id));
    flights_free(&channel->flights);
    reads_free(&channel->feed);
    inbound_free(channel);
    outbound_free(channel);
    stdout_results_free(&channel->results);
    roster_note_channel_end(channel);
    judge_end_session(channel->feed.engine->judge, &channel->session);
    arena_free(&channel->early_memory);
    free(channel);
}

struct report_source channel_source(const struct channel *channel)
{
    return (struct report_source){
        .server = policy_server_name(channel->entry),
        .transport = "stdio",
        .workload = unless_empty(channel->session.party.workload),
        .caller = unless_empty(channel->caller),
        .exe = unless_empty(channel->reader.exe),
        .pid = channel->feed.pid,
        .placement = placement_if_any(&channel->tenancy.placement),
    };
}

static void report_event(struct channel *channel, struct event_report report)
{
    report.source = channel_source(channel);
    engine_report_event(channel->feed.engine, &report);
}

void channel_report_gap(struct channel *channel, const char *kind, const char *reason,
                        uint64_t count)
{
    if (is_spared(channel))
        return;
    standing_note_gap(&channel->standing, kind);
    report_event(channel, (struct event_report){
                              .event = "gap", .kind = kind, .reason = reason, .count = count });
}

bool channel_is_gated(const struct channel *channel)
{
    return channel->proven || entry_names_program(channel->entry);
}

void channel_send_plan(struct channel *channel)
{
    enum plan plan = tenancy_plan(&channel->tenancy, channel_is_gated(channel));

    channel->results.holding &= policy_server_holds_results(channel->entry);
    link_plan(&channel->feed.engine->setup.link, channel->feed.id, plan,
              (channel->proven ? PLAN_SETTLED : 0) |
                  (channel->results.holding ? PLAN_WITH_WRITES : 0),
              closure_of(channel->entry, channel->proven));
}

static void announce(struct channel *channel)
{
    engine_announce_server(channel->feed.engine, channel->entry, channel_source(channel),
                           channel->named != NULL);
}

void channel_note_policy(struct channel *channel)
{
    bool enforced = policy_server_enforces(channel->entry);
    const char *name = policy_server_name(channel->entry);

    choose_entry(channel);
    if (!channel->identified)
        return;
    channel_send_plan(channel);
    if (!channel->proven || is_spared(channel))
        return;
    if (enforced != policy_server_enforces(channel->entry) ||
        strcmp(name, policy_server_name(channel->entry)) != 0)
        announce(channel);
    judge_review(channel->feed.engine->judge, channel->entry, &channel->session);
}

void channel_note_proof(struct channel *channel)
{
    bool enforces = policy_server_enforces(channel->entry);

    if (channel->proven)
        return;
    channel->proven = true;
    channel_send_plan(channel);
    announce(channel);
    for (struct early_decision *early = channel->early_first; early; early = early->next) {
        early->report.source = channel_source(channel);
        engine_report_decision(channel->feed.engine, &early->report);
    }
    if (channel->early_count > (enforces ? 0 : EARLY_DECISIONS))
        channel_report_gap(channel, "stream.before_first_answer",
                           "calls ran before this process was known to be a server",
                           channel->early_count);
    channel->early_first = channel->early_last = NULL;
    arena_free(&channel->early_memory);
    judge_review(channel->feed.engine->judge, channel->entry, &channel->session);
}

/* Returns whether an earlier engine or agent had already met this server. */
static bool restore(struct channel *channel)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct text saved;

    int r = link_load(&channel->feed.engine->setup.link, channel->feed.id, &saved);
    if (r < 0)
        return false;
    if (conversation_restore(channel->session.conversation, saved, &why) < 0)
        channel_report_gap(channel, "state.unreadable", buf_string(&why), 0);
    return true;
}

static void identify(struct channel *channel)
{
    const struct named_stream *named = channel->named;
    struct party *party = &channel->session.party;
    struct introduction found;

    /* A process that was not held may be gone; entries that ask nothing of it still match. */
    if (link_identify(&channel->feed.engine->setup.link, channel->feed.id, channel->feed.pid,
                      &found) < 0)
        found = (struct introduction){ named ? named->root : (struct identity){ .uid = (uid_t)-1 },
                                       .party.caller.uid = (uid_t)-1 };
    channel->reader = found.reader;
    *party = named ? named->party : found.party;
    party_name_workload(party, &channel->reader);
    tenancy_settle(&channel->tenancy, channel->feed.engine, &found.placement);
    if (party->caller.pid)
        snprintf(channel->caller, sizeof(channel->caller), "%s[%d]", party->caller.name,
                 party->caller.pid);

    bool first = !channel->identified;
    channel->identified = true;
    choose_entry(channel);
    if (first && (found.plan_flags & PLAN_WITH_WRITES))
        stdout_results_resume(&channel->results);
    if ((!is_spared(channel) &&
         ((first && restore(channel)) || (found.plan_flags & PLAN_SETTLED))) ||
        named)
        channel_note_proof(channel);
    else
        channel_send_plan(channel);
}

void channel_note_reader(struct channel *channel, pid_t pid, bool held)
{
    /* Held though we asked for less: it has run another program, or woken from a dismissal. */
    bool surprise = held && tenancy_plan(&channel->tenancy, channel_is_gated(channel)) != PLAN_HOLD;
    bool changed = pid != channel->feed.pid;

    channel->feed.pid = pid;
    if (!channel->proven && (changed || surprise))
        identify(channel);
}

void channel_note_traffic(struct channel *channel, size_t len)
{
    if (channel_is_gated(channel))
        return;
    channel->unproven_bytes += len;
    if (channel->unproven_bytes > UNPROVEN_BYTES && !channel->inbound.inquiring) {
        /* Requests will go unseen from here, so an answer alone has to be proof enough. */
        conversation_note_glimpsed_request(channel->session.conversation);
        channel->unproven_bytes = 0;
        link_plan(&channel->feed.engine->setup.link, channel->feed.id, PLAN_DISMISS, 0,
                  CLOSURE_OPEN);
        inbound_reset(channel);
        outbound_reset(channel);
    }
}

void channel_save(struct channel *channel)
{
    AUTO(buf_free) struct buf saved = { 0 };

    conversation_save(channel->session.conversation, &saved);
    if (saved.failed ||
        link_save(&channel->feed.engine->setup.link, channel->feed.id, buf_text(&saved)) == -EFBIG)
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
    if (decision->verdict == VERDICT_ALLOW && !decision->is_call)
        return;

    uint64_t now_unix_ns = unix_ns();
    struct decision_report report = {
        .decision = decision,
        .source = channel_source(channel),
        .start_unix_ns = now_unix_ns - (monotonic_ns() - read_ns),
        .end_unix_ns = now_unix_ns,
        .server_may_exit = server_may_exit,
    };
    standing_note_decision(&channel->standing, &report);
    if (channel->proven)
        flights_note_decision(&channel->flights, decision,
                              engine_report_decision(channel->feed.engine, &report),
                              (struct flight_path){ 0 }, read_ns);
    else
        keep_until_proof(channel, &report);
    if (channel->proven && tenancy_is_gap(&channel->tenancy, decision))
        channel_report_gap(channel, TENANCY_GAP, TENANCY_GAP_REASON, 1);
}

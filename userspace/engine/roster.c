#include "engine/roster.h"

#include "base/clock.h"
#include "detect/secrets.h"
#include "engine/channel.h"
#include "engine/choice.h"
#include "engine/hosts.h"
#include "policy/definitions.h"

enum stage {
    STAGE_CHANNELS,
    STAGE_LISTENERS,
    STAGE_HOSTS,
    STAGE_DEPARTED, /* last, so that a server that ends during a walk is not missed */
    STAGES
};

struct look {
    const struct session *session;
    const struct policy_server *entry;
    struct showing *showing;
};

static void add_drift(void *context, struct text tool, const char *kind)
{
    const struct look *look = context;
    struct showing *showing = look->showing;

    if (showing->drift_count++ >= SHOWING_DRIFT)
        return;
    bool refused = definitions_refuse_drift(look->session, look->entry, tool);
    showing->drift_is_refused |= refused;
    buf_add_string(&showing->drift, showing->drift.len ? ",{\"tool\":" : "{\"tool\":");
    buf_add_json_string(&showing->drift, text_clip(tool, STANDING_TOOL_BYTES));
    buf_printf(&showing->drift, ",\"kind\":\"%s\"%s}", kind, refused ? ",\"refused\":true" : "");
}

static void look_at_tools(struct engine *engine, struct look *look)
{
    const struct session *session = look->session;
    struct showing *showing = look->showing;
    const struct catalog *catalog = conversation_catalog(session->conversation);
    uint64_t review = definitions_review_number(session);

    if (review == showing->review)
        return;
    showing_free(showing);
    showing->review = review;
    definitions_each_drift(session, add_drift, look);
    if (catalog->published)
        showing->edition = editions_take(&engine->roster.editions, catalog,
                                         conversation_protocol_version(session->conversation));
}

/* `session` has its contracts, or is NULL. */
static void complete(struct engine *engine, struct roster_server *server, struct standing *standing,
                     const struct session *session)
{
    if (session) {
        look_at_tools(engine, &(struct look){ session, server->entry, &standing->showing });
        server->protocol_version = conversation_protocol_version(session->conversation);
    }
    editions_have_graded(&engine->roster.editions, standing->showing.edition);

    server->standing = standing;
    server->named = !choice_is_unmatched(engine->setup.policy, server->entry);
    server->enforces = policy_server_enforces(server->entry);
    server->edition = standing->showing.edition;
    server->has_contracts =
        server->edition || definitions_have_stand_ins(engine->setup.policy, server->entry);
    server->drift_count = standing->showing.drift_count;
    server->grade = edition_grade(server->edition);
}

static bool describe_channel(struct engine *engine, struct channel *channel,
                             struct roster_server *ret)
{
    if (!channel->proven || channel->tenancy.choice.spared)
        return false;
    *ret = (struct roster_server){ .source = channel_source(channel),
                                   .entry = channel->entry,
                                   .proven = true,
                                   .process = channel->identified ? &channel->reader : NULL,
                                   .root = channel->named ? &channel->named->root : NULL };
    complete(engine, ret, &channel->standing, &channel->session);
    return true;
}

static struct roster_server server_of(const struct program *program)
{
    return (struct roster_server){ .source = program_source(program),
                                   .entry = program->entry,
                                   .process = &program->process,
                                   .root = program->named ? &program->named->root : NULL };
}

static bool describe_listener(struct engine *engine, struct listener *listener,
                              struct roster_server *ret)
{
    const struct visit *lender = listener->latest_lender;

    if ((!listener->proven && !listener->standing.gaps[0].kind) ||
        program_is_spared(&listener->program))
        return false;
    *ret = server_of(&listener->program);
    ret->address = unless_empty(listener->address);
    ret->tls = listener->tls;
    ret->proven = listener->proven;
    complete(engine, ret, &listener->standing, lender ? &lender->session : NULL);
    return true;
}

static bool describe_host(struct engine *engine, struct host *host, struct roster_server *ret)
{
    if ((!host->standing.gaps[0].kind && host->standing.charge_count == 0) ||
        program_is_spared(&host->program))
        return false;
    *ret = server_of(&host->program);
    complete(engine, ret, &host->standing, NULL);
    return true;
}

/* Returns false if it is not known to be a server, or its pod is not selected. */
static bool describe(struct engine *engine, enum stage stage, void *item, struct roster_server *ret)
{
    if (stage == STAGE_CHANNELS)
        return describe_channel(engine, item, ret);
    if (stage == STAGE_LISTENERS)
        return describe_listener(engine, item, ret);
    if (stage == STAGE_HOSTS)
        return describe_host(engine, item, ret);
    struct standing *standing = departed_describe(item, ret);
    complete(engine, ret, standing, NULL);
    return true;
}

static const struct table *table_of(const struct engine *engine, enum stage stage)
{
    const struct table *tables[STAGES] = { &engine->channels, &engine->listeners, &engine->hosts,
                                           &engine->roster.departed.by_workload };
    return tables[stage];
}

void roster_each(struct engine *engine, roster_visit_fn *visit, void *context)
{
    struct roster_server server;

    for (enum stage stage = 0; stage < STAGES; stage++)
        TABLE_EACH(entry, table_of(engine, stage))
            if (describe(engine, stage, entry->value, &server))
                visit(context, &server);
}

bool roster_step(struct engine *engine, struct roster_walk *walk, roster_visit_fn *visit,
                 void *context)
{
    struct roster_server server;

    if (walk->at >= walk->keys.len) {
        buf_free(&walk->keys);
        walk->at = 0;
        if (walk->stage == STAGES)
            return false;
        TABLE_EACH(entry, table_of(engine, walk->stage))
            buf_add(&walk->keys, entry->key, entry->key_len);
        walk->stage++;
        return true;
    }

    /* The keys of one table have one length. */
    const struct table *table = table_of(engine, walk->stage - 1);
    struct text key = text_skip(buf_text(&walk->keys), walk->at);
    key.len = table->first ? table->first->key_len : key.len;
    walk->previous = walk->at;
    walk->at += key.len;
    void *item = table_get(table, key);
    if (item && describe(engine, walk->stage - 1, item, &server))
        visit(context, &server);
    return true;
}

void roster_start(struct engine *engine)
{
    engine->roster.baseline.monotonic_ns = monotonic_ns();
    node_name(engine->roster.node);
    secrets_prepare(); /* now, while no verdict waits */
}

static void note_end(struct engine *engine, enum stage stage, void *item, struct standing *standing)
{
    struct roster_server server;

    if (describe(engine, stage, item, &server))
        departed_add(&engine->roster.departed, &server);
    standing_free(standing);
}

void roster_note_channel_end(struct channel *channel)
{
    note_end(channel->feed.engine, STAGE_CHANNELS, channel, &channel->standing);
}

void roster_note_listener_end(struct listener *listener)
{
    note_end(listener->engine, STAGE_LISTENERS, listener, &listener->standing);
}

void roster_note_host_end(struct host *host)
{
    note_end(host->engine, STAGE_HOSTS, host, &host->standing);
}

static void move_baseline(struct engine *engine)
{
    struct roster *roster = &engine->roster;

    roster->baseline.monotonic_ns = monotonic_ns();
    roster->baseline.decisions = pulse_count_decisions(&roster->pulse);
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++)
        roster->baseline.losses[loss] =
            __atomic_load_n(&engine->setup.board->losses[loss], __ATOMIC_RELAXED);
}

void roster_note_reload(struct engine *engine, enum reload_kind kind)
{
    TABLE_EACH(entry, &engine->channels)
        standing_note_reload(&((struct channel *)entry->value)->standing, kind);
    TABLE_EACH(entry, &engine->listeners)
        standing_note_reload(&((struct listener *)entry->value)->standing, kind);
    TABLE_EACH(entry, &engine->hosts)
        standing_note_reload(&((struct host *)entry->value)->standing, kind);
    departed_note_reload(&engine->roster.departed, engine->setup.policy, kind);
    if (kind == RELOAD_OF_POLICY)
        move_baseline(engine);
}

void roster_tick(struct engine *engine)
{
    departed_expire(&engine->roster.departed, monotonic_ns());
    editions_sweep(&engine->roster.editions);
}

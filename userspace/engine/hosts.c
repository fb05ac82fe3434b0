#include "engine/hosts.h"

#include "engine/closure.h"
#include "engine/connection.h"
#include "engine/gaps.h"
#include "workload/atlas.h"

static struct flights_owner describe(const struct flights *flights)
{
    struct host *host = (struct host *)((const char *)flights - offsetof(struct host, flights));
    struct standing *standing = &host->standing;

    for (size_t i = 0; i < host->listener_count; i++)
        if (host->listeners[i]->proven)
            standing = &host->listeners[i]->standing;
    return (struct flights_owner){ program_source(&host->program), host->program.entry, standing };
}

#define UNPROVEN_PERIOD_NS (60 * NS_PER_S)

static struct host *find_or_add(struct engine *engine, uint32_t id)
{
    struct host *host = table_get(&engine->hosts, TABLE_KEY(id));
    if (host || engine->hosts.count >= 2 * GATE_STREAMS)
        return host;

    host = calloc(1, sizeof(*host));
    if (!host || table_put(&engine->hosts, TABLE_KEY(id), host) < 0) {
        free(host);
        return NULL;
    }
    host->engine = engine;
    host->id = id;
    host->users = 1;
    flights_init(&host->flights, engine, describe);
    return host;
}

void host_put(struct host *host)
{
    if (--host->users)
        return;
    flights_free(&host->flights);
    roster_note_host_end(host);
    while (host->listener_count)
        listener_put(host->listeners[--host->listener_count]);
    free(host);
}

static bool is_gated(const struct host *host)
{
    return host->proven || program_is_named(&host->program);
}

static void send_plan(struct host *host)
{
    enum plan plan = tenancy_plan(&host->program.tenancy, is_gated(host));

    host->dismissed = false;
    link_plan(&host->engine->setup.link, host->id, plan,
              (host->proven ? PLAN_SETTLED : 0) |
                  (policy_server_holds_results(host->program.entry) ? PLAN_WITH_WRITES : 0),
              closure_of(host->program.entry, host->proven));
}

static void identify(struct host *host, pid_t pid, pid_t root_pid)
{
    if (host->identified)
        return;
    host->identified = true;
    program_identify(&host->program, host->engine, host->id, pid, root_pid);
    host->proven |= host->program.was_proven;
    send_plan(host);
}

struct host *host_take(struct engine *engine, const struct opening *opening, pid_t pid)
{
    struct host *host = find_or_add(engine, opening->host);

    if (host) {
        host->users++;
        identify(host, pid, (pid_t)opening->root_pid);
    }
    return host;
}

static bool has_listener(const struct host *host, const struct listener *listener)
{
    for (size_t i = 0; i < host->listener_count; i++)
        if (host->listeners[i] == listener)
            return true;
    return false;
}

static void join(struct host *host, struct listener *listener)
{
    if (host && host->listener_count < HOST_MAX_LISTENERS && !has_listener(host, listener)) {
        host->listeners[host->listener_count++] = listener;
        listener->users++;
    }
}

struct listener *host_listener(struct host *host, const struct opening *opening)
{
    struct listener *listener = listener_take(host->engine, &host->program, opening);
    if (!listener)
        return NULL;

    bool is_new = listener->users == 1;
    join(host, listener);
    /* A server that forks for each connection keeps its contracts through the parent. */
    if (opening->acceptor)
        join(find_or_add(host->engine, opening->acceptor), listener);
    if (is_new && host->listener_count == 1 && !program_is_spared(&host->program))
        listener_restore(listener, host->id);
    if (listener->proven)
        host_note_proof(host);
    return listener;
}

void host_note_traffic(struct host *host, size_t len, bool held)
{
    bool may_enforce = host->program.tenancy.choice.may_enforce;

    if (held && !may_enforce)
        send_plan(host);
    if (is_gated(host)) {
        flights_note_server(&host->flights, host->id, host->program.process.pid);
        return;
    }
    /* Otherwise health checks, or a client, could take a server away from the gate. */
    if (may_enforce)
        return;
    host->unproven_bytes += len;
    if (host->unproven_bytes > UNPROVEN_BYTES) {
        host->unproven_bytes = 0;
        host->dismissed = true;
        link_plan(&host->engine->setup.link, host->id, PLAN_DISMISS, 0, CLOSURE_OPEN);
    }
}

void host_note_proof(struct host *host)
{
    if (host->proven)
        return;
    host->proven = true;
    send_plan(host);
}

static void report_uncovered(struct host *host, const struct gap *gap)
{
    if (!gap || !is_gated(host) || program_is_spared(&host->program))
        return;
    standing_note_gap(&host->standing, gap->kind);
    engine_report_event(host->engine, &(struct event_report){
                                          .event = "gap",
                                          .kind = gap->kind,
                                          .reason = gap->reason,
                                          .source = program_source(&host->program),
                                      });
}

void hosts_take_event(struct engine *engine, const struct event *event)
{
    if (event->kind == EVENT_CLOSED) {
        struct host *gone = table_remove(&engine->hosts, TABLE_KEY(event->stream));
        if (gone && gone->users > 1)
            connections_note_exit(engine, gone);
        if (gone)
            host_put(gone);
        return;
    }
    struct host *host = find_or_add(engine, event->stream);
    if (host) {
        identify(host, (pid_t)event->pid, (pid_t)event->position);
        report_uncovered(host, gap_of_uncovered(event->flags));
    }
}

void hosts_tick(struct engine *engine, uint64_t now_ns)
{
    TABLE_EACH(entry, &engine->hosts) {
        struct host *host = entry->value;
        if (now_ns - host->period_start_ns < UNPROVEN_PERIOD_NS)
            continue;
        host->period_start_ns = now_ns;
        host->unproven_bytes = 0;
        if (host->dismissed)
            send_plan(host);
    }
}

void hosts_note_policy(struct engine *engine)
{
    /* One that has exited is kept by its connections alone. */
    TABLE_EACH(entry, &engine->connections)
        program_choose(&((struct connection *)entry->value)->host->program, engine);
    TABLE_EACH(entry, &engine->hosts) {
        struct host *host = entry->value;
        if (!host->identified)
            continue;
        program_choose(&host->program, engine);
        send_plan(host);
    }
    TABLE_EACH(entry, &engine->listeners)
        listener_note_policy(entry->value);
}

void hosts_note_pods(struct engine *engine)
{
    const struct atlas *atlas = engine->setup.atlas;

    TABLE_EACH(entry, &engine->hosts) {
        struct host *host = entry->value;
        if (host->identified && atlas_complete(atlas, &host->program.tenancy.placement)) {
            program_choose(&host->program, engine);
            send_plan(host);
        }
    }
    /* One that has exited may have left reads that wait for its pod. */
    TABLE_EACH(entry, &engine->connections) {
        struct program *program = &((struct connection *)entry->value)->host->program;
        if (program->tenancy.placement.awaited &&
            atlas_complete(atlas, &program->tenancy.placement))
            program_choose(program, engine);
    }
    TABLE_EACH(entry, &engine->listeners) {
        struct listener *listener = entry->value;
        if (atlas_complete(atlas, &listener->program.tenancy.placement))
            listener_note_policy(listener);
    }
}

#include "engine/listener.h"

#include <ctype.h>
#include <errno.h>

#define MAX_PATH_BYTES 256

static void name_address(struct listener *listener, const struct opening *opening)
{
    const char *path = opening->path;
    char address[PEER_ADDRESS_SIZE];

    peer_format_address(opening->local_address, address);
    if (opening->family == SOCKET_UNIX)
        snprintf(listener->address, sizeof(listener->address), "unix:%s%.108s", *path ? "" : "@",
                 *path ? path : path + 1);
    else if (opening->family == SOCKET_IP && strchr(address, ':'))
        snprintf(listener->address, sizeof(listener->address), "[%s]:%u", address,
                 opening->local_port);
    else if (opening->family == SOCKET_IP)
        snprintf(listener->address, sizeof(listener->address), "%s:%u", address,
                 opening->local_port);
}

struct listener *listener_take(struct engine *engine, const struct program *program,
                               const struct opening *opening)
{
    /* Where TLS hides the socket, the process has to stand for the place. */
    const struct listener_key key = {
        .place = opening->family == SOCKET_UNKNOWN ? opening->host : opening->place,
        .workload = table_hash(text_of(program->workload)),
        .container = table_hash(text_of(program->tenancy.placement.container_id)),
        .port = opening->local_port,
    };
    struct listener *listener = table_get(&engine->listeners, TABLE_KEY(key));

    if (!listener) {
        listener = calloc(1, sizeof(*listener));
        if (!listener || table_put(&engine->listeners, TABLE_KEY(key), listener) < 0) {
            free(listener);
            return NULL;
        }
        listener->engine = engine;
        listener->key = key;
        listener->program = *program;
        name_address(listener, opening);
    }
    listener->tls |= opening->tls;
    listener->users++;
    return listener;
}

void listener_put(struct listener *listener)
{
    if (--listener->users)
        return;
    table_remove(&listener->engine->listeners, TABLE_KEY(listener->key));
    roster_note_listener_end(listener);
    visits_end_all(listener);
    free(listener);
}

static void announce(struct listener *listener)
{
    const struct program *program = &listener->program;

    engine_announce_server(listener->engine, program->entry, program_source(program),
                           program->named != NULL);
}

void listener_note_proof(struct listener *listener)
{
    if (listener->proven)
        return;
    listener->proven = true;
    announce(listener);
    visits_review_all(listener);
}

void listener_note_policy(struct listener *listener)
{
    struct program *program = &listener->program;
    bool enforced = policy_server_enforces(program->entry);
    const char *name = policy_server_name(program->entry);

    program_choose(program, listener->engine);
    if (!listener->proven || program_is_spared(program))
        return;
    if (enforced != policy_server_enforces(program->entry) ||
        strcmp(name, policy_server_name(program->entry)) != 0)
        announce(listener);
    visits_review_all(listener);
}

/* A known path only makes us stricter, so this need not catch every spelling. */
static uint64_t hash_path(struct text target)
{
    char path[MAX_PATH_BYTES];
    size_t len = 0;

    for (size_t i = 0; i < target.len && target.ptr[i] != '?' && len < sizeof(path); i++)
        if (target.ptr[i] != '/')
            path[len++] = (char)tolower((unsigned char)target.ptr[i]);
    return table_hash((struct text){ path, len });
}

bool listener_knows_path(const struct listener *listener, struct text target)
{
    uint64_t hash = hash_path(target);

    for (size_t i = 0; i < listener->path_count; i++)
        if (listener->paths[i] == hash)
            return true;
    return false;
}

void listener_note_path(struct listener *listener, struct text target)
{
    if (listener->path_count < LISTENER_PATHS && !listener_knows_path(listener, target))
        listener->paths[listener->path_count++] = hash_path(target);
}

void listener_save(struct listener *listener, uint32_t host)
{
    AUTO(buf_free) struct buf saved = { 0 };

    visit_save(listener->latest_lender, &saved);
    if (saved.failed || link_save(&listener->engine->setup.link, host, buf_text(&saved)) == -EFBIG)
        listener_report_gap(listener, "state.too_large",
                            "this server's contracts will not survive a restart", true);
}

void listener_restore(struct listener *listener, uint32_t host)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct text saved;

    if (link_load(&listener->engine->setup.link, host, &saved) < 0)
        return;
    if (visit_restore(listener, saved, &why) < 0)
        listener_report_gap(listener, "state.unreadable", buf_string(&why), false);
    listener_note_proof(listener);
}

void listener_report_gap(struct listener *listener, const char *kind, const char *reason, bool once)
{
    if (!standing_note_gap(&listener->standing, kind) && once)
        return;
    engine_report_event(listener->engine, &(struct event_report){
                                              .event = "gap",
                                              .kind = kind,
                                              .reason = reason,
                                              .source = program_source(&listener->program),
                                          });
}

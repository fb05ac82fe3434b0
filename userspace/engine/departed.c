#include "engine/departed.h"

#include "base/clock.h"
#include "engine/choice.h"
#include "engine/roster.h"

#define KEPT_NS (NS_PER_S * 24 * 3600)
#define MAX_CATALOG_BYTES CONTRACT_SET_MAX_BYTES

/* All but the counts are those of the last to end. */
struct departure {
    struct standing standing;
    uint64_t count;
    uint64_t ended_ns, ended_unix_ns;
    bool reloaded_since;

    const struct policy_server *entry;
    struct identity process;
    bool identified;
    const struct identity *root;
    struct placement placement;
    bool placed;
    const char *transport; /* static */
    pid_t pid;
    bool tls, proven;
    char workload[256];
    char address[128];
    char protocol_version[32];
};

/* Replicas, and one run after another, are one workload; a pod's name changes each time. */
static uint64_t key_of(const struct roster_server *server)
{
    AUTO(buf_free) struct buf parts = { 0 };
    const struct placement *place = server->source.placement;
    const char *names[] = { server->source.server,       server->source.workload,
                            server->source.transport,    place ? place->namespace : NULL,
                            place ? place->owner : NULL, place ? place->image : NULL };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        buf_add_text(&parts, text_of(names[i]));
        buf_add_char(&parts, '\0');
    }
    return table_hash(buf_text(&parts));
}

static void forget_tools(struct departed *departed, struct departure *departure)
{
    struct showing *showing = &departure->standing.showing;

    if (showing->edition)
        departed->catalog_bytes -= showing->edition->bytes;
    edition_release(MOVE(showing->edition));
}

static void release(struct departed *departed, struct departure *departure)
{
    forget_tools(departed, departure);
    standing_free(&departure->standing);
    free(departure);
}

static void discard(struct departed *departed, struct departure *departure)
{
    departed->forgotten += standing_count_open(&departure->standing);
    release(departed, departure);
}

static void forget(struct departed *departed, const struct table_entry *entry)
{
    discard(departed,
            table_remove(&departed->by_workload, (struct text){ entry->key, entry->key_len }));
}

/* The oldest goes, of those with nothing open if there are any. */
static void make_room(struct departed *departed)
{
    const struct table_entry *oldest = departed->by_workload.first;

    if (departed->by_workload.count < DEPARTED_MAX)
        return;
    TABLE_EACH(entry, &departed->by_workload) {
        if (standing_count_open(&((struct departure *)entry->value)->standing) == 0) {
            oldest = entry;
            break;
        }
    }
    forget(departed, oldest);
}

static void take_tools(struct departed *departed, struct departure *departure,
                       const struct roster_server *server)
{
    struct showing *showing = &departure->standing.showing;

    forget_tools(departed, departure);
    showing_free(showing);
    TABLE_EACH(entry, &departed->by_workload)
        if (departed->catalog_bytes + server->edition->bytes > MAX_CATALOG_BYTES)
            forget_tools(departed, entry->value);
    departed->catalog_bytes += server->edition->bytes;
    showing->edition = edition_share(server->edition);
    showing->drift_count = server->drift_count;
    showing->drift_is_refused = server->standing->showing.drift_is_refused;
    buf_add_text(&showing->drift, buf_text(&server->standing->showing.drift));
}

static void take_identity(struct departure *departure, const struct roster_server *server)
{
    const struct report_source *source = &server->source;

    departure->entry = server->entry;
    departure->root = server->root;
    departure->identified = server->process != NULL;
    if (server->process)
        departure->process = *server->process;
    departure->placed = source->placement != NULL;
    departure->placement = source->placement ? *source->placement : (struct placement){ 0 };
    departure->transport = source->transport;
    departure->pid = source->pid;
    departure->tls = server->tls;
    departure->proven |= server->proven;
    snprintf(departure->workload, sizeof(departure->workload), "%.*s",
             TEXT_ARGS(text_of(source->workload)));
    snprintf(departure->address, sizeof(departure->address), "%.*s",
             TEXT_ARGS(text_of(server->address)));
    snprintf(departure->protocol_version, sizeof(departure->protocol_version), "%.*s",
             TEXT_ARGS(server->protocol_version));
}

void departed_add(struct departed *departed, const struct roster_server *server)
{
    uint64_t key = key_of(server);
    struct departure *departure = table_remove(&departed->by_workload, TABLE_KEY(key));

    make_room(departed);
    if (!departure)
        departure = calloc(1, sizeof(*departure));
    if (!departure) {
        departed->forgotten += standing_count_open(server->standing);
        return;
    }
    departure->count++;
    departure->reloaded_since = false;
    departure->ended_ns = monotonic_ns();
    departure->ended_unix_ns = unix_ns();
    standing_merge(&departure->standing, server->standing);
    take_identity(departure, server);
    if (server->edition)
        take_tools(departed, departure, server);
    if (table_put(&departed->by_workload, TABLE_KEY(key), departure) < 0)
        discard(departed, departure);
}

struct standing *departed_describe(struct departure *departure, struct roster_server *ret)
{
    *ret = (struct roster_server){
        .source = { .server = policy_server_name(departure->entry),
                    .transport = departure->transport,
                    .workload = *departure->workload ? departure->workload : NULL,
                    .pid = departure->pid,
                    .placement = departure->placed ? &departure->placement : NULL },
        .entry = departure->entry,
        .address = *departure->address ? departure->address : NULL,
        .tls = departure->tls,
        .proven = departure->proven,
        .ended = departure->count,
        .ended_unix_ns = departure->ended_unix_ns,
        .reloaded_since = departure->reloaded_since,
        .protocol_version = text_of(departure->protocol_version),
        .process = departure->identified ? &departure->process : NULL,
        .root = departure->root,
    };
    return &departure->standing;
}

/* Its entry is part of the key, and two may now have the same. */
static void file_again(struct departed *departed, struct departure *departure)
{
    struct roster_server server;

    departed_describe(departure, &server);
    uint64_t key = key_of(&server);
    struct departure *older = table_remove(&departed->by_workload, TABLE_KEY(key));
    if (older) {
        departure->count += older->count;
        standing_merge(&departure->standing, &older->standing);
        release(departed, older);
    }
    if (table_put(&departed->by_workload, TABLE_KEY(key), departure) < 0)
        discard(departed, departure);
}

void departed_note_reload(struct departed *departed, const struct policy *policy,
                          enum reload_kind kind)
{
    AUTO(table_free) struct table before = departed->by_workload;

    departed->by_workload = (struct table){ 0 };
    TABLE_EACH(entry, &before) {
        struct departure *departure = entry->value;
        departure->entry = choose(policy, departure->identified ? &departure->process : NULL,
                                  departure->root, &departure->placement)
                               .entry;
        departure->reloaded_since |= kind == RELOAD_OF_POLICY;
        departure->standing.showing.drift_is_refused = false; /* it cannot be reviewed again */
        standing_note_reload(&departure->standing, kind);
        file_again(departed, departure);
    }
    if (kind == RELOAD_OF_POLICY)
        departed->forgotten = 0;
}

void departed_expire(struct departed *departed, uint64_t now_ns)
{
    TABLE_EACH(entry, &departed->by_workload) {
        const struct departure *departure = entry->value;
        if (now_ns - departure->ended_ns < KEPT_NS)
            return;
        if (standing_count_open(&departure->standing) == 0)
            forget(departed, entry);
    }
}

void departed_free(struct departed *departed)
{
    TABLE_EACH(entry, &departed->by_workload)
        forget(departed, entry);
    table_free(&departed->by_workload);
}

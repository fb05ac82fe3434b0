#include "engine/effects.h"

#include "base/clock.h"
#include "detect/secrets.h"
#include "engine/feed.h"
#include "export/metrics.h"
#include "policy/effects.h"

#define MAX_POSTPONED 1024

struct sighting {
    struct event event;
    struct effect effect;
};

/* Who it is put down to. */
struct suspects {
    struct flights *flights; /* of the newest call, or else the domain's first; may be NULL */
    struct flight *newest;
    struct trace_context calls[REPORT_MAX_LINKS];
    size_t count;
};

/* Where each worker reads its own requests, what one does itself is not another's doing. */
static bool has_own_calls(const struct flights *flights, pid_t pid)
{
    while (flights && !(flights->count && flights->reader == pid))
        flights = flights->next;
    return flights;
}

static struct suspects find_suspects(struct flights *first, pid_t pid, uint64_t time_ns)
{
    bool only_own = has_own_calls(first, pid);
    struct suspects suspects = { .flights = first };
    struct flight *flight;

    for (struct flights *flights = first; flights; flights = flights->next) {
        TAILQ_FOREACH_REVERSE(flight, &flights->list, flight_list, by_age)
        {
            if (flight->start_ns > time_ns || (only_own && flights->reader != pid))
                continue;
            if (suspects.count < REPORT_MAX_LINKS)
                suspects.calls[suspects.count] = flight->trace;
            suspects.count++;
            if (!suspects.newest || flight->start_ns > suspects.newest->start_ns) {
                suspects.newest = flight;
                suspects.flights = flights;
            }
        }
    }
    return suspects;
}

/* Each start of a program is an effect; writing one file twice, or two datagrams to one address,
 * are not two. Landlock's refusals name no file, so only their times tell them apart. */
static bool is_news(struct tally **owner, const struct sighting *sighting)
{
    const struct effect *effect = &sighting->effect;
    bool refused = effect->flags & EFFECT_UNLISTED;
    uint64_t hash = table_hash(
        (struct text){ (const char *)effect, offsetof(struct effect, names) + effect->names_len });

    if (effect->kind == EFFECT_EXEC || (effect->flags & EFFECT_PRESUMED))
        hash ^= sighting->event.time_ns;
    if (!*owner)
        *owner = calloc(1, sizeof(**owner));
    struct tally *tally = *owner;
    if (!tally)
        return true;
    for (size_t i = 0; i < tally->count[refused]; i++)
        if (tally->seen[refused][i] == hash)
            return false;
    if (tally->count[refused] == FLIGHT_MAX_EFFECTS) {
        tally->dropped++;
        return false;
    }
    tally->seen[refused][tally->count[refused]++] = hash;
    return true;
}

/* The names come last first. Leaves `out` empty if they do not reach the root. */
static void add_path(struct buf *out, const struct effect *effect, bool without_last)
{
    const char *end = effect->names + effect->names_len;

    if (!(effect->flags & EFFECT_NAMED))
        return;
    while (end > effect->names) {
        const char *before = memrchr(effect->names, '\0', end - 1 - effect->names);
        const char *name = before ? before + 1 : effect->names;
        if (before || !without_last) {
            buf_add_char(out, '/');
            buf_add(out, name, end - 1 - name);
        }
        end = name;
    }
    if (out->len == 0)
        buf_add_char(out, '/');
}

/* A file's name is often an argument's value, so at most its directory is told. */
static void describe_target(const struct engine *engine, const struct effect *effect,
                            struct buf *out)
{
    AUTO(buf_free) struct buf directory = { 0 };
    char address[PEER_ADDRESS_SIZE];

    if (effect->kind == EFFECT_EXEC) {
        add_path(out, effect, false);
    } else if (effect->kind == EFFECT_CONNECT) {
        peer_format_address(effect->address, address);
        buf_add_string(out, address);
    } else if (policy_captures_directories(engine->setup.policy)) {
        add_path(&directory, effect, !(effect->flags & EFFECT_DIRECTORY));
        secrets_add_masked(out, buf_text(&directory));
    }
}

static const char *reason_for(const struct effect *effect)
{
    static const char *const reasons[] = {
        [EFFECT_EXEC] = "the program is not listed",
        [EFFECT_CONNECT] = "the destination is not listed",
        [EFFECT_READ] = "the file is not among those that may be read",
        [EFFECT_WRITE] = "the file is not among those that may be written",
    };

    if (effect->flags & EFFECT_PRESUMED)
        return "access to a file was refused, by Landlock or else by the file's permissions";
    return reasons[effect->kind];
}

static void report(struct engine *engine, const struct sighting *sighting,
                   const struct suspects *suspects, const struct flights *first)
{
    AUTO(buf_free) struct buf target = { 0 };
    const struct effect *effect = &sighting->effect;
    const struct policy_server *entry = first ? first->describe(first).entry : NULL;
    bool refused = effect->flags & EFFECT_UNLISTED;

    describe_target(engine, effect, &target);
    struct effect_report told = {
        .kind = effect_name(effect->kind),
        .enforced =
            refused ? effect->flags & EFFECT_STOPPED : entry && policy_server_enforces(entry),
        .target = buf_text(&target),
        .port = effect->port,
        .is_datagram = effect->flags & EFFECT_DATAGRAM,
        .pid = (pid_t)sighting->event.pid,
        .unix_ns = unix_ns() - (monotonic_ns() - sighting->event.time_ns),
        .calls = suspects->calls,
        .call_count = suspects->count,
    };
    if (refused) {
        told.rule = effect_rule(effect->kind);
        told.reason = reason_for(effect);
        told.policy_line = entry ? policy_server_effects(entry)->lists[effect->kind].line : 0;
    }
    if (suspects->count == 1) {
        told.tool = suspects->newest->tool;
        told.id = suspects->newest->id;
    }
    if (suspects->flights) {
        struct flights_owner owner = suspects->flights->describe(suspects->flights);
        told.source = owner.source;
        standing_note_effect(owner.standing, &told);
    }
    pulse_note_effect(&engine->roster.pulse, &told);
    reporter_effect(engine->setup.reporter, &told);
    if (engine->setup.metrics)
        metrics_count_effect(engine->setup.metrics, &told);
}

static void attribute(struct engine *engine, const struct sighting *sighting)
{
    struct flights *first = table_get(&engine->airspace.domains, TABLE_KEY(sighting->event.stream));
    struct suspects suspects =
        find_suspects(first, (pid_t)sighting->event.pid, sighting->event.time_ns);

    if (!suspects.newest && !(sighting->effect.flags & EFFECT_UNLISTED))
        return;
    if (!first || is_news(suspects.newest ? &suspects.newest->tally : &first->idle, sighting))
        report(engine, sighting, &suspects, first);
}

/* With `domain` 0, those of all. */
static void take_postponed(struct engine *engine, uint32_t domain, uint64_t until_ns)
{
    struct buf *postponed = &engine->airspace.postponed;
    struct sighting *sightings = (struct sighting *)postponed->ptr;
    size_t kept = 0;

    if (postponed->len == 0)
        return;
    for (size_t i = 0; i < postponed->len / sizeof(*sightings); i++) {
        const struct event *event = &sightings[i].event;
        if (event->time_ns <= until_ns && (!domain || event->stream == domain))
            attribute(engine, &sightings[i]);
        else
            sightings[kept++] = sightings[i];
    }
    buf_truncate(postponed, kept * sizeof(*sightings));
    if (kept == 0)
        buf_free(postponed);
}

void effects_catch_up(const struct flights *flights, uint64_t until_ns)
{
    if (flights->domain)
        take_postponed(flights->engine, flights->domain, until_ns);
}

/* When the oldest read was made that has reached its server unjudged, or never. */
static uint64_t oldest_unjudged_ns(const struct engine *engine)
{
    uint64_t oldest_ns = UINT64_MAX;

    TABLE_EACH(entry, &engine->waiting) {
        const struct piece *piece = ((const struct feed *)entry->value)->reads.first;
        if (piece && !piece->was_held)
            oldest_ns = MIN(oldest_ns, piece->event.time_ns);
    }
    return oldest_ns;
}

void effects_retry(struct engine *engine)
{
    if (engine->airspace.postponed.len)
        take_postponed(engine, 0, oldest_unjudged_ns(engine));
}

void effects_take_event(struct engine *engine, const struct event *event, struct text bytes)
{
    struct buf *postponed = &engine->airspace.postponed;
    struct sighting sighting = { .event = *event };

    if (bytes.len != sizeof(sighting.effect))
        return;
    memcpy(&sighting.effect, bytes.ptr, bytes.len);
    if (sighting.effect.kind >= EFFECT_KINDS || sighting.effect.names_len > EFFECT_PATH_BYTES)
        return;
    if (oldest_unjudged_ns(engine) < event->time_ns &&
        postponed->len < MAX_POSTPONED * sizeof(sighting)) {
        buf_add(postponed, &sighting, sizeof(sighting));
        if (!postponed->failed)
            return;
    }
    attribute(engine, &sighting);
}

#include "policy/registry.h"

#include <errno.h>

#define MAX_PINS 4096
#define MAX_BYTES (256 * MIB)
#define MAX_REPORTED 65536

struct registry *registry_new(void)
{
    return calloc(1, sizeof(struct registry));
}

static void tracked_pin_free(struct tracked_pin *tracked)
{
    pin_free(&tracked->pin);
    free(tracked);
}
DEFINE_AUTO(struct tracked_pin *, tracked_pin_free)

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    TABLE_EACH(entry, &registry->pins)
        tracked_pin_free(entry->value);
    table_free(&registry->pins);
    table_free(&registry->reported);
    table_free(&registry->claims.by_skeleton);
    views_free(&registry->views);
    free(registry);
}

static void report(const struct registry *registry, const struct pin *pin,
                   const struct session *session, struct policy_event event)
{
    event.server = buf_string(&pin->entry);
    if (registry->host.report)
        registry->host.report(registry->host.context, session, &event);
}

/* An event that is about no one definition is told apart by its reason. */
static uint64_t identity_of(const struct pin *pin, const struct policy_event *event)
{
    const uint64_t parts[] = {
        table_hash(text_of(pin->key)),
        table_hash(text_of(event->kind)),
        table_hash(event->contract_hash.len ? event->contract_hash : text_of(event->reason)),
    };
    return table_hash(TABLE_KEY(parts));
}

bool registry_has_reported(const struct registry *registry, const struct pin *pin, const char *kind,
                           const struct contract *contract)
{
    uint64_t identity = identity_of(
        pin, &(struct policy_event){ .kind = kind, .contract_hash = text_of(contract->hash.text) });
    return table_get(&registry->reported, TABLE_KEY(identity)) != NULL;
}

bool registry_is_news(struct registry *registry, uint64_t identity)
{
    struct table *reported = &registry->reported;

    if (table_get(reported, TABLE_KEY(identity)))
        return false;
    if (reported->count == MAX_REPORTED)
        table_remove(reported, (struct text){ reported->first->key, reported->first->key_len });
    table_put(reported, TABLE_KEY(identity), registry);
    return true;
}

void registry_report_once(struct registry *registry, const struct pin *pin,
                          const struct session *session, struct policy_event event)
{
    if (registry_is_news(registry, identity_of(pin, &event)))
        report(registry, pin, session, event);
}

static void report_file_gap(struct registry *registry, const struct pin *pin,
                            const struct session *session, const char *kind, const char *suffix,
                            int error)
{
    char reason[256];

    snprintf(reason, sizeof(reason), "pins/%s%s: %s", pin->key, suffix, pin_file_error(error));
    registry_report_once(registry, pin, session,
                         (struct policy_event){ .event = "gap", .kind = kind, .reason = reason });
}

/* Reads one of the pin's files into `stored`. Reports any failure but -ENOENT. */
static int load(struct registry *registry, const struct pin *pin, const struct session *session,
                const char *suffix, __typeof__(pin_read_seen) *read_file, struct pin *stored)
{
    AUTO(buf_free) struct buf content = { 0 };
    const struct judge_host *host = &registry->host;
    char name[PIN_KEY_LEN + sizeof(PIN_ACCEPTED_SUFFIX)];

    snprintf(name, sizeof(name), "%s%s", pin->key, suffix);
    int r = host->load ? host->load(host->context, name, &content) : -ENOENT;
    if (r == 0)
        r = read_file(stored, pin->key, buf_text(&content));
    if (r < 0 && r != -ENOENT)
        report_file_gap(registry, pin, session, "pins.unreadable", suffix, r);
    return r;
}

static void load_seen(struct registry *registry, struct tracked_pin *tracked,
                      const struct session *session)
{
    AUTO(pin_free) struct pin stored = { 0 };
    struct pin_seen *seen = &tracked->pin.seen;

    int r = load(registry, &tracked->pin, session, PIN_SEEN_SUFFIX, pin_read_seen, &stored);
    tracked->seen_is_lost = r < 0 && r != -ENOENT;
    if (r < 0) {
        tracked->unsaved = seen->complete || seen->baseline.count || seen->later.count;
        return;
    }
    tracked->unsaved = pin_merge_seen(&stored.seen, seen);
    if (!versions_equal(&stored.seen.baseline, &seen->baseline) && tracked->sessions > 1)
        registry->generation++;
    pin_seen_free(seen);
    *seen = stored.seen;
    stored.seen = (struct pin_seen){ 0 };
}

static void report_choice(struct registry *registry, const struct pin *pin, const char *kind,
                          struct text tool, struct text hash)
{
    AUTO(buf_free) struct buf reason = { 0 };
    uint64_t drift =
        identity_of(pin, &(struct policy_event){ .kind = "drift", .contract_hash = hash });

    /* If it drifts after this, that is news again. */
    table_remove(&registry->reported, TABLE_KEY(drift));
    buf_printf(&reason, "the operator %s this definition for %s", kind, buf_string(&pin->workload));
    report(registry, pin, NULL,
           (struct policy_event){ .event = "pin",
                                  .kind = kind,
                                  .reason = buf_string(&reason),
                                  .tool = tool,
                                  .contract_hash = hash });
}

static void report_choices(struct registry *registry, const struct pin *pin,
                           const struct pin_choices *fresh)
{
    VERSIONS_EACH(contract, &fresh->accepted)
        if (!versions_have(&pin->choices.accepted, contract))
            report_choice(registry, pin, "accepted", contract->name, text_of(contract->hash.text));
    TABLE_EACH(entry, &fresh->revoked) {
        struct text hash = { entry->key, entry->key_len };
        if (!table_get(&pin->choices.revoked, hash))
            report_choice(registry, pin, "revoked", TEXT(""), hash);
    }
}

/* If the file cannot be read, what it said last stays in force. */
static void load_choices(struct registry *registry, struct tracked_pin *tracked,
                         const struct session *session)
{
    AUTO(pin_free) struct pin stored = { 0 };
    struct pin *pin = &tracked->pin;

    int r = load(registry, pin, session, PIN_ACCEPTED_SUFFIX, pin_read_choices, &stored);
    if (r < 0 && r != -ENOENT)
        return;
    if (tracked->choices_known)
        report_choices(registry, pin, &stored.choices);
    pin_choices_free(&pin->choices);
    pin->choices = stored.choices;
    stored.choices = (struct pin_choices){ 0 };
    tracked->choices_known = true;
}

void registry_refresh(struct registry *registry)
{
    registry->generation++;
    TABLE_EACH(entry, &registry->pins) {
        load_seen(registry, entry->value, NULL);
        load_choices(registry, entry->value, NULL);
    }
}

static bool has_room(const struct registry *registry)
{
    size_t bytes = 0;

    TABLE_EACH(entry, &registry->pins) {
        const struct pin *pin = &((const struct tracked_pin *)entry->value)->pin;
        bytes += pin->seen.baseline.bytes + pin->seen.later.bytes + pin->seen.contracts.bytes +
                 pin->choices.accepted.bytes;
    }
    return registry->pins.count < MAX_PINS && bytes < MAX_BYTES;
}

/* A baseline that is nowhere else is never dropped, or filling the table would erase it. */
static bool make_room(struct registry *registry)
{
    if (has_room(registry))
        return true;
    TABLE_EACH(entry, &registry->pins) {
        struct tracked_pin *tracked = entry->value;
        if (!tracked->sessions && !tracked->unsaved)
            tracked_pin_free(table_remove(&registry->pins, text_of(tracked->pin.key)));
    }
    return has_room(registry);
}

static bool pin_exists(const struct registry *registry, const struct pin *pin)
{
    static const char *const suffixes[] = { PIN_SEEN_SUFFIX, PIN_ACCEPTED_SUFFIX };
    const struct judge_host *host = &registry->host;
    char name[PIN_KEY_LEN + sizeof(PIN_ACCEPTED_SUFFIX)];

    for (size_t i = 0; host->load && i < ARRAY_SIZE(suffixes); i++) {
        AUTO(buf_free) struct buf content = { 0 };
        snprintf(name, sizeof(name), "%s%s", pin->key, suffixes[i]);
        if (host->load(host->context, name, &content) != -ENOENT)
            return true;
    }
    return false;
}

/* Many images have an /app/server.js, so in a pod the workload is qualified by its owner. Where
 * only the program has stored pins they stay in force, or naming pods would undo what they say. */
static int name_pin(const struct registry *registry, const struct session *session,
                    const char *entry, struct pin *pin)
{
    const char *program = session->party.workload;
    char home[PLACEMENT_HOME_SIZE] = "";
    char qualified[sizeof(home) + sizeof(session->party.workload)];

    if (session->placement)
        placement_format_home(session->placement, home);
    if (!*home)
        return pin_name(pin, text_of(entry), text_of(program));

    snprintf(qualified, sizeof(qualified), "%s:%s", home, program);
    int r = pin_name(pin, text_of(entry), text_of(qualified));
    if (r < 0 || table_get(&registry->pins, text_of(pin->key)))
        return r;
    AUTO(pin_free) struct pin plain = { 0 };
    r = pin_name(&plain, text_of(entry), text_of(program));
    if (r == 0 && !pin_exists(registry, pin) && pin_exists(registry, &plain))
        r = pin_name(pin, text_of(entry), text_of(program));
    return r;
}

struct tracked_pin *registry_hold(struct registry *registry, const struct session *session,
                                  const char *entry)
{
    AUTO(tracked_pin_freep) struct tracked_pin *fresh = calloc(1, sizeof(*fresh));

    if (!fresh || name_pin(registry, session, entry, &fresh->pin) < 0)
        return NULL;
    struct tracked_pin *tracked = table_get(&registry->pins, text_of(fresh->pin.key));
    if (tracked) {
        tracked->sessions++;
        return tracked;
    }
    if (!make_room(registry) || table_put(&registry->pins, text_of(fresh->pin.key), fresh) < 0) {
        registry_report_once(registry, &fresh->pin, session,
                             (struct policy_event){ .event = "gap",
                                                    .kind = "pins.full",
                                                    .reason = "no room for this workload's pins" });
        return NULL;
    }
    fresh->sessions = 1;
    load_seen(registry, fresh, session);
    load_choices(registry, fresh, session);
    return MOVE(fresh);
}

/* Short, since it is stored. Two that collide are only held to one baseline. */
static uint32_t credential_hint(const struct session *session)
{
    static const struct remote anonymous;
    const uint8_t *digest = session->party.remote.credential;

    if (memcmp(digest, anonymous.credential, sizeof(anonymous.credential)) == 0)
        return 0;
    return 1 + ((uint32_t)digest[0] << 16 | (uint32_t)digest[1] << 8 | digest[2]);
}

uint64_t registry_view_of(const struct tracked_pin *tracked, const struct session *session,
                          const struct versions *contracts)
{
    if (!tracked || !party_is_remote(&session->party) || contracts || tracked->seen_is_lost ||
        !tracked->choices_known || tracked->pin.choices.exist)
        return 0;
    if (!pin_has_baseline(&tracked->pin.seen) ||
        tracked->pin.seen.shown_to == credential_hint(session))
        return 0;
    const uint64_t parts[] = { table_hash(text_of(tracked->pin.key)),
                               table_hash(TABLE_KEY(session->party.remote.credential)) };
    return table_hash(TABLE_KEY(parts)) | 1;
}

static bool baseline_is_open(const struct tracked_pin *tracked, const struct versions *contracts)
{
    return !contracts && !tracked->seen_is_lost && tracked->choices_known &&
           !tracked->pin.seen.complete && !tracked->pin.choices.exist;
}

static bool copy_is_current(const struct pin_seen *seen, const struct versions *contracts)
{
    return contracts ? seen->has_contracts && versions_equal(&seen->contracts, contracts)
                     : !seen->has_contracts;
}

static bool is_known(const struct pin *pin, const struct versions *contracts,
                     const struct contract *contract)
{
    return pin_accepts(pin, contracts, contract) || versions_have(&pin->seen.later, contract);
}

static bool has_news(const struct tracked_pin *tracked, const struct versions *contracts,
                     const struct catalog *catalog)
{
    if (!catalog->published && catalog->contracts.by_name.count == 0)
        return false;
    if (tracked->unsaved || baseline_is_open(tracked, contracts) ||
        !copy_is_current(&tracked->pin.seen, contracts))
        return true;
    TABLE_EACH(entry, &catalog->contracts.by_name)
        if (!is_known(&tracked->pin, contracts, entry->value))
            return true;
    return false;
}

/* The client decides whether a listing is ever finished, so each tool joins the baseline as soon as
 * it is seen, and cannot change unnoticed from then on. */
static void extend_baseline(struct registry *registry, struct tracked_pin *tracked,
                            const struct session *session, const struct catalog *catalog)
{
    struct pin_seen *seen = &tracked->pin.seen;
    char reason[80];

    if (!pin_has_baseline(seen))
        seen->shown_to = credential_hint(session);
    TABLE_EACH(entry, &catalog->contracts.by_name) {
        const struct contract *contract = entry->value;
        if (!versions_of(&seen->baseline, contract->name))
            tracked->unsaved |= versions_add(&seen->baseline, contract) == 0;
    }
    if (!catalog->published)
        return;
    seen->complete = tracked->unsaved = true;
    snprintf(reason, sizeof(reason), "the first whole listing, of %zu tool%s, is the baseline",
             seen->baseline.count, seen->baseline.count == 1 ? "" : "s");
    report(registry, &tracked->pin, session,
           (struct policy_event){ .event = "pin", .kind = "baseline", .reason = reason });
}

static void note_later(struct registry *registry, struct tracked_pin *tracked,
                       const struct session *session, const struct contract *contract)
{
    if (pin_note_later(&tracked->pin.seen, contract) == 0)
        tracked->unsaved = true;
    else
        registry_report_once(
            registry, &tracked->pin, session,
            (struct policy_event){ .event = "gap",
                                   .kind = "pins.full",
                                   .reason = "no room to keep a drifted definition for review" });
}

static void save(struct registry *registry, struct tracked_pin *tracked,
                 const struct session *session)
{
    AUTO(buf_free) struct buf content = { 0 };
    const struct judge_host *host = &registry->host;
    char name[PIN_KEY_LEN + sizeof(PIN_SEEN_SUFFIX)];

    if (!tracked->unsaved || tracked->seen_is_lost || !host->save)
        return;
    snprintf(name, sizeof(name), "%s" PIN_SEEN_SUFFIX, tracked->pin.key);
    pin_write_seen(&tracked->pin, &content);
    int r = content.failed ? -ENOMEM : host->save(host->context, name, buf_text(&content));
    tracked->unsaved = r < 0;
    if (r < 0 && r != -ENOENT)
        report_file_gap(registry, &tracked->pin, session, "pins.unsaved", PIN_SEEN_SUFFIX, r);
}

void registry_observe(struct registry *registry, struct tracked_pin *tracked,
                      const struct session *session, const struct versions *contracts,
                      const struct catalog *catalog)
{
    struct pin_seen *seen = &tracked->pin.seen;

    if (!has_news(tracked, contracts, catalog))
        return;
    /* Another gate may have written since. */
    load_seen(registry, tracked, session);
    if (baseline_is_open(tracked, contracts) && !registry_view_of(tracked, session, contracts))
        extend_baseline(registry, tracked, session, catalog);
    TABLE_EACH(entry, &catalog->contracts.by_name)
        if (!is_known(&tracked->pin, contracts, entry->value))
            note_later(registry, tracked, session, entry->value);
    if (!copy_is_current(seen, contracts)) {
        versions_free(&seen->contracts);
        seen->has_contracts = contracts && versions_add_all(&seen->contracts, contracts) == 0;
        tracked->unsaved = true;
    }
    save(registry, tracked, session);
}

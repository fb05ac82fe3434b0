#include "engine/flights.h"

#include "engine/context.h"
#include "engine/effects.h"
#include "engine/slots.h"
#include "mcp/pending.h"

#define IDLE_PERIOD_NS (10 * NS_PER_S)
#define CANCELLED "notifications/cancelled"

#define FLIGHTS_EACH(flight, flights)                                                              \
    for (struct flight * (flight) = TAILQ_FIRST(&(flights)->list), *later_ = NULL;                 \
         (flight) && (later_ = TAILQ_NEXT(flight, by_age), true); (flight) = later_)

void flights_init(struct flights *flights, struct engine *engine,
                  struct flights_owner (*describe)(const struct flights *flights))
{
    *flights = (struct flights){ .engine = engine, .describe = describe };
    TAILQ_INIT(&flights->list);
}

static void close_tally(const struct flights *flights, struct tally *tally, struct text tool)
{
    if (tally && tally->dropped)
        engine_report_event(flights->engine,
                            &(struct event_report){
                                .event = "gap",
                                .kind = "effect.dropped",
                                .reason = "there were more effects than are reported",
                                .count = tally->dropped,
                                .tool = tool,
                                .source = flights->describe(flights).source,
                            });
    free(tally);
}

static void land(struct flights *flights, struct flight *flight)
{
    close_tally(flights, flight->tally, flight->tool);
    TAILQ_REMOVE(&flights->list, flight, by_age);
    flights->count--;
    flights->engine->airspace.count--;
    free(flight);
}

static void land_all(struct flights *flights)
{
    FLIGHTS_EACH(flight, flights)
        land(flights, flight);
}

static void leave_domain(struct flights *flights)
{
    struct table *domains = &flights->engine->airspace.domains;
    struct flights *first = table_get(domains, TABLE_KEY(flights->domain)), **link = &first;

    while (*link && *link != flights)
        link = &(*link)->next;
    if (*link)
        *link = flights->next;
    if (first)
        table_put(domains, TABLE_KEY(flights->domain), first);
    else
        table_remove(domains, TABLE_KEY(flights->domain));
}

void flights_free(struct flights *flights)
{
    effects_catch_up(flights, UINT64_MAX);
    land_all(flights);
    close_tally(flights, MOVE(flights->idle), TEXT(""));
    leave_domain(flights);
    free(flights->output);
}

void flights_note_server(struct flights *flights, uint32_t stream, pid_t pid)
{
    struct table *domains = &flights->engine->airspace.domains;

    if (flights->domain || flights->reader == pid)
        return;
    flights->reader = pid;
    int answer = link_adopt(&flights->engine->setup.link, stream, pid);
    if (answer <= 0)
        return;

    uint32_t domain = answer;
    struct flights *last = table_get(domains, TABLE_KEY(domain));
    while (last && last->next)
        last = last->next;
    if (last)
        last->next = flights;
    if (last || table_put(domains, TABLE_KEY(domain), flights) == 0)
        flights->domain = domain;
}

static const struct json_node *scan(struct flights *flights, struct text text)
{
    struct json_failure failure;
    return json_scan(&flights->engine->airspace.doc, text, JSON_DEFAULT_DEPTH, &failure);
}

static uint64_t key_of(struct flights *flights, const struct json_node *id)
{
    return pending_key(id, &flights->engine->airspace.scratch);
}

static bool reaches_server(const struct decision *decision)
{
    return !decision->enforced || !verdict_refuses(decision->verdict);
}

static struct text copy_to(char *room, struct text text)
{
    if (text.len)
        memcpy(room, text.ptr, text.len);
    return (struct text){ room, text.len };
}

void flights_note_decision(struct flights *flights, const struct decision *decision,
                           struct trace_context trace, struct flight_path path, uint64_t read_ns)
{
    struct airspace *airspace = &flights->engine->airspace;
    struct flight *flight = NULL;

    if (!flights->domain || !decision->is_call || decision->output.from_server ||
        !decision->id.len || !reaches_server(decision))
        return;
    if (flights->count &&
        (flights->count == FLIGHTS_PER_SERVER || airspace->count == FLIGHTS_IN_ALL)) {
        land(flights, TAILQ_FIRST(&flights->list));
        board_count_loss(flights->engine->setup.board, LOSS_FLIGHT, 1);
    }
    if (airspace->count < FLIGHTS_IN_ALL)
        flight = malloc(sizeof(*flight) + decision->tool.len + decision->id.len);
    if (!flight) {
        board_count_loss(flights->engine->setup.board, LOSS_FLIGHT, 1);
        return;
    }
    *flight = (struct flight){ .path = path,
                               .key = key_of(flights, scan(flights, decision->id)),
                               .start_ns = read_ns,
                               .trace = trace };
    flight->tool = copy_to(flight->texts, decision->tool);
    flight->id = copy_to(flight->texts + decision->tool.len, decision->id);
    TAILQ_INSERT_TAIL(&flights->list, flight, by_age);
    flights->count++;
    airspace->count++;
}

/* The oldest, if a client has repeated an id. */
static void land_by_id(struct flights *flights, struct flight_path path, const struct json_node *id)
{
    uint64_t key = key_of(flights, id);

    FLIGHTS_EACH(flight, flights) {
        if (flight->key == key && (path.exchange ? flight->path.exchange == path.exchange
                                                 : flight->path.session == path.session)) {
            land(flights, flight);
            return;
        }
    }
}

void flights_note_input(struct flights *flights, const void *session,
                        const struct decision *decisions, size_t count, struct text message)
{
    const struct json_node *root = NULL, *member = NULL;

    for (size_t i = 0; flights->count && !root && i < count; i++)
        if (text_is(decisions[i].method, CANCELLED))
            root = scan(flights, text_skip_bom(message));
    if (root)
        member = root->kind == JSON_KIND_ARRAY ? root + 1 : root;
    for (size_t i = 0; root && i < count && member < root + root->span; member += member->span) {
        const struct decision *decision = &decisions[i++];
        const struct json_node *id = json_member(json_member(member, "params"), "requestId");
        if (id && id->len <= WIRE_MAX_ID && text_is(decision->method, CANCELLED) &&
            reaches_server(decision))
            land_by_id(flights, (struct flight_path){ .session = session }, id);
    }
}

static void take_frame(struct flights *flights, const struct framer *framer,
                       struct flight_path path)
{
    struct text id = { framer->hints.id, framer->hints.id_len };

    if (id.len && !framer->hints.has_method)
        land_by_id(flights, path, scan(flights, id));
}

/* The framer gives no ids for a batch. A server answers one only when all its members are done. */
static bool starts_batch(const struct framer *framer, struct text bytes, struct framer_step step)
{
    return step.taken && framer->len == step.taken && bytes.ptr[step.skipped] == '[';
}

static void take_output(struct flights *flights, struct text bytes)
{
    if (!flights->output)
        flights->output = calloc(1, sizeof(*flights->output));
    while (bytes.len && flights->output && flights->count) {
        struct framer_step step = framer_feed(flights->output, bytes);
        if (starts_batch(flights->output, bytes, step))
            land_all(flights);
        else if (step.ended)
            take_frame(flights, flights->output, (struct flight_path){ 0 });
        bytes = text_skip(bytes, step.skipped + step.taken);
    }
}

static void restart_output(struct flights *flights)
{
    if (flights->output && flights->output->open)
        *flights->output = (struct framer){ 0 };
}

void flights_note_output(struct flights *flights, struct text bytes, uint64_t time_ns)
{
    if (bytes.len == 0)
        return;
    bool ends_mid_line = bytes.ptr[bytes.len - 1] != '\n';

    effects_catch_up(flights, time_ns);
    /* A line that began before any call in flight answers none of them. */
    if (flights->mid_line) {
        const char *end = memchr(bytes.ptr, '\n', bytes.len);
        if (!end)
            return;
        bytes = text_skip(bytes, end + 1 - bytes.ptr);
    }
    if (flights->count)
        take_output(flights, bytes);
    flights->mid_line = ends_mid_line && flights->count == 0;
    if (flights->count == 0)
        restart_output(flights);
}

void flights_note_lost_output(struct flights *flights, uint64_t time_ns)
{
    effects_catch_up(flights, time_ns);
    land_all(flights);
    restart_output(flights);
    flights->mid_line = false;
}

void flights_note_message(struct flights *flights, struct flight_path path, struct text message,
                          uint64_t time_ns)
{
    if (flights->count == 0)
        return;
    struct framer framer = { .whole_values = true };

    effects_catch_up(flights, time_ns);
    if (framer_feed(&framer, message).ended)
        take_frame(flights, &framer, path);
}

void flights_end_exchange(struct flights *flights, const void *exchange, uint64_t time_ns)
{
    FLIGHTS_EACH(flight, flights) {
        if (flight->path.exchange != exchange)
            continue;
        effects_catch_up(flights, time_ns);
        land(flights, flight);
    }
}

void flights_detach(struct flights *flights, const void *exchange)
{
    FLIGHTS_EACH(flight, flights)
        if (flight->path.exchange == exchange)
            flight->path.exchange = NULL;
}

bool flights_have_detached(const struct flights *flights, const void *session)
{
    FLIGHTS_EACH(flight, flights)
        if (!flight->path.exchange && flight->path.session == session)
            return true;
    return false;
}

void flights_tick(struct engine *engine, uint64_t now_ns)
{
    struct airspace *airspace = &engine->airspace;
    bool period_is_over = now_ns > airspace->idle_since_ns + IDLE_PERIOD_NS;

    if (period_is_over)
        airspace->idle_since_ns = now_ns;
    TABLE_EACH(entry, &airspace->domains) {
        for (struct flights *flights = entry->value; flights; flights = flights->next) {
            FLIGHTS_EACH(flight, flights) {
                if (now_ns <= flight->start_ns + FLIGHT_MAX_AGE_NS)
                    break;
                land(flights, flight);
                board_count_loss(engine->setup.board, LOSS_FLIGHT, 1);
            }
            if (period_is_over)
                close_tally(flights, MOVE(flights->idle), TEXT(""));
        }
    }
}

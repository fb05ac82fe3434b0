#include "engine/rulings.h"

#define GZIP_OVERHEAD 23 /* of a stream that stores its bytes as they are */

void rulings_report(struct request *request, const struct decision *decision, uint64_t since_ns)
{
    struct connection *connection = request->connection;
    struct decision_report report = { .decision = decision,
                                      .source = visit_source(request->visit),
                                      .end_unix_ns = unix_ns() };

    report.start_unix_ns = report.end_unix_ns - (monotonic_ns() - since_ns);
    report.source.server = policy_server_name(connection_entry(connection));
    report.source.pid = connection->feed.pid;
    report.source.transport = request->is_old_sse ? "sse" : "http";
    report.source.peer = &connection->peer;
    report.source.http_version =
        request->head->method.len ? http_version_name(request->head->version) : NULL;
    standing_note_decision(&connection->listener->standing, &report);
    flights_note_decision(&connection->host->flights, decision,
                          engine_report_decision(connection->feed.engine, &report),
                          (struct flight_path){ request->visit, request }, since_ns);
    if (tenancy_is_gap(&connection->host->program.tenancy, decision))
        listener_report_gap(connection->listener, TENANCY_GAP, TENANCY_GAP_REASON, false);
}

static void report(struct request *request, const struct piece *piece, const struct ruling *ruling,
                   int outcome)
{
    if (outcome < 0 && piece_awaits_successor(&request->connection->feed, piece))
        return;
    for (size_t i = 0; i < ruling->count; i++) {
        struct decision decision = ruling->decisions[i];
        if (decision.verdict == VERDICT_ALLOW && !decision.is_call)
            continue;
        decision_note_outcome(&decision, outcome, ruling->kill);
        rulings_report(request, &decision, piece->event.time_ns);
    }
}

static const struct ruling *ask_judge(struct request *request, const struct piece *piece)
{
    struct connection *connection = request->connection;
    const struct body *body = &request->body;
    uint64_t released = request_released(request);
    struct judge_request question = {
        .server = connection_entry(connection),
        .session = &request->visit->session,
        .facts = &connection->feed.inquiry.facts,
        .now = engine_now(),
        .frame = { buf_text(&body->value), body->value_len, &body->hints },
        .released = !body->encoded && released > body->start ? released - body->start : 0,
        .not_held = !piece_is_held(piece),
        .unproven = request->body_len && !(request->addressed && connection_is_gated(connection)),
        .unplaced = choice_bars_calls(&connection->host->program.tenancy.choice),
        .http = &request->context,
        .room = body->encoded && request->value_end > GZIP_OVERHEAD
                    ? request->value_end - GZIP_OVERHEAD
                    : 0,
        .fault = request->fault,
        .has_help = true,
    };

    question.hurried = piece_is_late(piece, question.now.monotonic_ns);
    question.lender = visit_choose_lender(request->visit, &question.same_credential);
    return judge_message(connection->feed.engine->judge, &question);
}

/* Returns false if the body is to be spoiled instead. */
static bool replace_value(struct request *request, struct text replacement)
{
    AUTO(buf_free) struct buf encoded = { 0 };

    if (replacement.len == 0)
        return false;
    if (!request->body.encoded) {
        request_replace(request, request->body.start, replacement);
        return true;
    }
    char *room = buf_extend(&encoded, request->value_end);
    if (!room || request_released(request) ||
        !body_encode(&request->body, replacement, room, encoded.len))
        return false;
    request_replace(request, 0, buf_text(&encoded));
    return true;
}

/* An endpoint that takes any bytes would store a spoiled body and report success. */
static bool is_refused_upload(const struct request *request, const struct piece *piece)
{
    return request->fault && !request->addressed && !request->body.hints.has_method &&
           request->head->version != HTTP_2 && request->position >= piece->event.position;
}

/* Returns the request's next stage. */
static enum request_stage carry_out(struct request *request, struct piece *piece,
                                    const struct ruling *ruling)
{
    struct connection *connection = request->connection;
    size_t mark = patches_mark(&connection->patches);
    enum request_stage stage = request->fault ? STAGE_PASSING : STAGE_JUDGED;
    int outcome = 0;

    if (!ruling_changes_message(ruling)) {
        /* The usual read need not wait for its record. */
        if (!STAILQ_NEXT(request, next_ready) && !request->has_trailer && piece->is_plain)
            piece_release(&connection->feed, piece);
    } else if (request->body_len == 0 || is_refused_upload(request, piece)) {
        outcome = connection_end(connection, piece, request->position, ruling->kill);
    } else {
        if (!replace_value(request, ruling->replacement)) {
            request_fill(request, 0, SPOILER);
            stage = STAGE_SPOILING;
        }
        outcome = connection_alter(connection, piece, mark, ruling->kill);
    }
    report(request, piece, ruling, outcome);
    return stage;
}

/* A streaming parser has acted on the first value, and might go on to a second. */
static enum request_stage take_trailer(struct request *request, struct piece *piece)
{
    struct connection *connection = request->connection;
    size_t mark = patches_mark(&connection->patches);

    request->fault = wire_fault(WIRE_BODY_TRAILING);
    inquiry_end(&connection->feed, &request->body.value);
    body_drop_value(&request->body);
    request->body.hints.id_len = 0; /* that request has had its ruling */
    const struct ruling *ruling = ask_judge(request, piece);
    if (!ruling_changes_message(ruling)) {
        report(request, piece, ruling, 0);
        return STAGE_PASSING;
    }
    request_fill(request, request->value_end, ' ');
    report(request, piece, ruling, connection_alter(connection, piece, mark, ruling->kill));
    return STAGE_TRAILED;
}

/* NULL if it waits for facts. */
static const struct ruling *get_ruling(struct request *request, struct piece *piece, bool may_wait)
{
    struct feed *feed = &request->connection->feed;

    for (;;) {
        if (feed->inquiry.facts.unanswered &&
            !inquiry_advance(feed, piece, &request->body.value,
                             may_wait ? request->inquiry_deadline_ns : 0))
            return NULL;
        const struct ruling *ruling = ask_judge(request, piece);
        if (!ruling->needs_facts)
            return ruling;
        if (!request->inquiry_deadline_ns)
            request->inquiry_deadline_ns = piece_late_ns(piece);
    }
}

static void note_kind(struct request *request, const struct ruling *ruling)
{
    struct connection *connection = request->connection;

    request->is_mcp = ruling->is_mcp_request;
    if (request->is_mcp) {
        struct host *host = connection->host;
        connection_note_mcp(connection);
        flights_note_server(&host->flights, host->id, host->program.process.pid);
        flights_note_input(&host->flights, request->visit, ruling->decisions, ruling->count,
                           buf_text(&request->body.value));
    }
    /* Any other endpoint could be made to repeat a client's words as a list of tools. */
    request->answers_count =
        request->is_mcp || (request->body_len == 0 && request->context.session_id.len &&
                            listener_knows_path(connection->listener, request->head->target));
    connection->in_doubt |= connection->on_trial && request->body_len && !request->is_mcp;
}

/* On a process that may be no MCP server at all, only an MCP request gets a ruling. */
static bool is_none_of_ours(const struct request *request)
{
    if (connection_is_gated(request->connection))
        return false;
    if (request->body_len == 0)
        return false;
    return request->fault || !request->body.hints.has_method;
}

static bool results_forbid(const struct request *request)
{
    const struct connection *connection = request->connection;
    const struct policy_server *entry = connection_entry(connection);

    return !connection->peer.tls && connection->host->guard.state < 0 &&
           request->body.hints.has_method && policy_server_holds_results(entry) &&
           policy_server_fails_closed(entry);
}

static bool is_overdue(const struct request *request, const struct piece *piece)
{
    return (piece->event.flags & EVENT_CLOSES) && piece_is_overdue(piece, monotonic_ns()) &&
           request->body.hints.has_method && request->body.hints.id_len &&
           policy_server_fails_closed(connection_entry(request->connection));
}

/* Returns false if it waits for facts. */
static bool take_request(struct request *request, struct piece *piece, bool may_wait)
{
    struct connection *connection = request->connection;
    enum request_stage stage = request->stage;

    if (is_none_of_ours(request)) {
        request_finish_judging(request, STAGE_PASSING);
        return true;
    }
    if (!request_identify(request)) {
        connection->out_of_memory = true;
        request_finish_judging(request, STAGE_PASSING);
        return true;
    }
    if (stage == STAGE_READY && !request->fault && results_forbid(request))
        request->fault = wire_fault(WIRE_UNMASKED);
    if (stage == STAGE_READY && !request->fault && is_overdue(request, piece))
        request->fault = wire_fault(WIRE_TIMEOUT);
    if (stage == STAGE_READY) {
        const struct ruling *ruling = get_ruling(request, piece, may_wait);
        if (!ruling)
            return false;
        note_kind(request, ruling);
        if (request->body_len == 0 && !connection_is_gated(connection))
            stage = STAGE_JUDGED;
        else
            stage = ruling->count ? carry_out(request, piece, ruling) : STAGE_PASSING;
    }
    if (stage == STAGE_JUDGED && request->has_trailer)
        stage = take_trailer(request, piece);
    request_finish_judging(request, stage);
    return true;
}

bool rulings_take_ready(struct connection *connection, struct piece *piece, bool may_wait)
{
    uint64_t slice_end_ns = monotonic_ns() + SLICE_NS;

    while (connection->course == COURSE_FOLLOWING && !STAILQ_EMPTY(&connection->ready)) {
        struct request *request = STAILQ_FIRST(&connection->ready);
        uint64_t now_ns = monotonic_ns();
        bool late = piece_is_late(piece, now_ns);

        if (!late && may_wait && now_ns > slice_end_ns) {
            piece->retry_ns = now_ns;
            return false;
        }
        if (late && piece->late_frames++ >= LATE_FRAMES)
            rulings_refuse_connection(connection, piece, wire_fault(WIRE_OVERLOAD), 0);
        else if (!take_request(request, piece, may_wait))
            return false;
    }
    return true;
}

void rulings_refuse_connection(struct connection *connection, struct piece *piece,
                               const struct wire_fault *fault, uint64_t position)
{
    struct http_head head = { 0 };
    struct request request = { .connection = connection, .head = &head, .fault = fault };

    requests_drop_ready(connection);
    connection->course = COURSE_SEEKING;
    if (!connection_is_gated(connection))
        return;
    if (!request_identify(&request)) {
        if (policy_server_enforces(connection_entry(connection)))
            connection_end(connection, piece, position, false);
        return;
    }
    const struct ruling *ruling = ask_judge(&request, piece);
    report(&request, piece, ruling,
           ruling_changes_message(ruling)
               ? connection_end(connection, piece, position, ruling->kill)
               : 0);
    visit_put(request.visit);
}

#include "engine/intake.h"

#include "engine/budget.h"
#include "engine/rulings.h"
#include "engine/slots.h"

#define MAX_READS_SOUGHT 1024
/* What following a connection costs, in bytes copied, however little it carries. */
#define READ_COST KIB

static bool fails_closed(const struct connection *connection)
{
    return connection_is_gated(connection) &&
           policy_server_fails_closed(connection_entry(connection));
}

/* Calls may pass here that we cannot see. */
static void note_blindness(struct connection *connection, struct piece *piece, const char *kind,
                           const char *what, bool once)
{
    char reason[256];
    bool ended = fails_closed(connection) && connection_end(connection, piece, 0, false) >= 0;

    snprintf(reason, sizeof(reason), "%s; %s", what,
             ended ? "on_failure is closed, so it gets no traffic" : "its calls pass unjudged");
    if (connection_is_gated(connection))
        listener_report_gap(connection->listener, kind, reason, once);
}

static void give_up(struct connection *connection, struct piece *piece, const char *kind,
                    const char *what)
{
    note_blindness(connection, piece, kind, what, true);
    if (connection->course != COURSE_ENDING)
        connection->course = COURSE_IGNORING;
}

static void note_unsynced(struct connection *connection, struct piece *piece)
{
    if (connection->reported_unsynced && !fails_closed(connection))
        return;
    connection->reported_unsynced = connection_is_gated(connection);
    note_blindness(connection, piece, "connection.unsynced",
                   "a connection was met in the middle of a request, or of HTTP/2", false);
}

static void seek(struct connection *connection, struct piece *piece)
{
    uint64_t position = piece->event.position;
    bool from_start = position == 0 && connection->fresh;

    /* A client could have put this in a body, to be read as the start when we came. */
    if (position == 0 && !fails_closed(connection))
        from_start |= text_starts_with(piece->bytes, TEXT("PRI * HTTP/2.0\r\n"));
    if (!from_start && !http_starts_request(piece->bytes)) {
        note_unsynced(connection, piece);
        if (connection->course == COURSE_SEEKING && ++connection->reads_sought > MAX_READS_SOUGHT)
            connection->course = COURSE_IGNORING;
        return;
    }
    connection->http = http_new(&requests_handler, connection, position);
    connection->out_of_memory = !connection->http;
    connection->course = COURSE_FOLLOWING;
    connection->decoded = position;
    connection->on_trial = !from_start;
    connection->in_doubt = false;
}

/* How many of the next bytes belong to a body that is of no interest. */
static uint64_t passing_len(const struct connection *connection)
{
    void *exchange = NULL;
    uint64_t len = http_body_ahead(connection->http, &exchange);
    const struct request *request = exchange;

    return len && request && request->stage == STAGE_PASSING && !connection->on_trial ? len : 0;
}

static void bridge_gap(struct connection *connection, uint64_t position)
{
    if (position - connection->decoded > passing_len(connection)) {
        connection_set_course(connection, COURSE_SEEKING);
        return;
    }
    http_skip_read(connection->http, position - connection->decoded);
    connection->decoded = position;
}

/* Only what is new: the server may have peeked, and we may have looked ahead. */
static void decode(struct connection *connection, struct text bytes, uint64_t position)
{
    if (!connection->http || position + bytes.len <= connection->decoded)
        return;
    http_read(connection->http, text_skip(bytes, connection->decoded - position));
    connection->decoded = position + bytes.len;
}

/* A body of which the server has seen nothing yet, and that the bytes so far leave open. */
static bool is_cut_short(const struct request *request)
{
    return request->stage == STAGE_READING && request->body_len && !request_released(request);
}

static bool has_cut_body(const struct connection *connection)
{
    const struct request *request;

    LIST_FOREACH(request, &connection->requests, siblings)
        if (is_cut_short(request))
            return true;
    return false;
}

/* Takes what has arrived and waits for no more, so that a slow client holds nobody up. */
static void look_ahead(struct connection *connection, const struct piece *piece)
{
    uint64_t position = piece->event.position;
    struct text backlog;

    if (!(piece->event.flags & EVENT_PEEKED))
        position += piece->bytes.len;
    if (link_peek(&connection->feed.engine->setup.link, piece->event.ticket, 0, &backlog) == 0)
        decode(connection, backlog, position);
}

/* What a spoiled tail inflates to is up to the client, so a compressed message is never let go in
 * parts. */
static void refuse_split_encodings(struct connection *connection)
{
    struct request *request;

    LIST_FOREACH(request, &connection->requests, siblings) {
        if (request->stage == STAGE_READING && request->body_len && request->body.encoded) {
            request->fault = wire_fault(WIRE_ENCODING_SPLIT);
            request_make_ready(request);
        }
    }
}

static void start_piece(struct connection *connection, struct piece *piece, bool may_look_ahead)
{
    uint64_t position = piece->event.position;
    bool enforces = piece_is_held(piece) && policy_server_enforces(connection_entry(connection));

    piece->started = true;
    if (piece->event.flags & EVENT_CIPHERTEXT && connection->course < COURSE_IGNORING)
        give_up(connection, piece, "uncovered.tls", "its TLS library is not one that we can read");
    if (connection->course == COURSE_FOLLOWING && position > connection->decoded)
        bridge_gap(connection, position);
    if (connection->course == COURSE_SEEKING)
        seek(connection, piece);
    if (connection->course == COURSE_FOLLOWING)
        decode(connection, piece->bytes, position);

    if (connection->course == COURSE_FOLLOWING && has_cut_body(connection)) {
        if (enforces && may_look_ahead && !connection->peer.tls)
            look_ahead(connection, piece);
        if (enforces && connection_is_gated(connection))
            refuse_split_encodings(connection);
        connection->in_doubt |= connection->on_trial && has_cut_body(connection);
    }
    if (connection->patches.end)
        connection_alter(connection, piece, 0, false);
    piece->is_plain = connection->http && http_state(connection->http) == HTTP_FOLLOWING &&
                      !connection->on_trial && !connection->out_of_memory &&
                      connection->feed.engine->http_memory < HTTP_MEMORY_BUDGET;
}

static void take_breakage(struct connection *connection, struct piece *piece)
{
    struct http_breakage breakage = http_breakage(connection->http);
    struct wire_fault fault = *wire_fault(WIRE_HTTP);

    fault.reason = breakage.reason;
    rulings_refuse_connection(connection, piece, &fault, breakage.offset);
}

static void take_state(struct connection *connection, struct piece *piece)
{
    enum http_state state = connection->http ? http_state(connection->http) : HTTP_FOLLOWING;
    const struct text mark = TEXT("\"jsonrpc\"");

    if (connection->out_of_memory) {
        rulings_refuse_connection(connection, piece, wire_fault(WIRE_NO_MEMORY), 0);
    } else if (connection->on_trial && (state != HTTP_FOLLOWING || connection->in_doubt) &&
               state != HTTP_TUNNEL) {
        if (state != HTTP_FOLLOWING)
            connection->course = COURSE_SEEKING;
        note_unsynced(connection, piece);
    } else if (state == HTTP_BROKEN) {
        take_breakage(connection, piece);
    } else if (state == HTTP_TUNNEL && connection->wants_mcp_tunnel) {
        give_up(connection, piece, "uncovered.websocket", "it serves MCP over WebSocket");
    } else if (state == HTTP_FOREIGN && !connection->listener->speaks_http &&
               memmem(piece->bytes.ptr, piece->bytes.len, mark.ptr, mark.len)) {
        give_up(connection, piece, "uncovered.protocol", "it is sent JSON-RPC without HTTP");
    } else if (state != HTTP_FOLLOWING) {
        connection->course = COURSE_IGNORING;
    }
}

static void advise_passing(struct connection *connection)
{
    /* What was looked ahead at may still have to be changed. */
    uint64_t len = connection->patches.end ? 0 : passing_len(connection);

    connection->advice.read_from = len ? connection->decoded + len : 0;
    if (len)
        board_advise(connection->feed.engine->setup.board, &connection->advice);
}

bool intake_judge(struct feed *feed, struct piece *piece, enum patience patience)
{
    struct connection *connection = (struct connection *)feed;

    /* TLS writes have had their probes since the handshake. */
    if (!piece->started && piece_is_held(piece) && !connection->peer.tls &&
        policy_server_holds_results(connection_entry(connection)) &&
        !write_guard_raise(&connection->host->guard, feed, piece, patience != PATIENCE_NONE))
        return false;
    if (!piece->started) {
        host_note_traffic(connection->host, piece->bytes.len + READ_COST, piece_is_held(piece));
        start_piece(connection, piece, patience == PATIENCE_LOOK_AHEAD);
    }
    if (!rulings_take_ready(connection, piece, patience != PATIENCE_NONE))
        return false;

    requests_release_spans(connection);
    if (!(piece->event.flags & EVENT_PEEKED))
        patches_consume(&connection->patches, piece->event.position + piece->bytes.len);
    if (connection->course == COURSE_FOLLOWING)
        take_state(connection, piece);
    if (connection->course == COURSE_FOLLOWING && !budget_admits(connection))
        rulings_refuse_connection(connection, piece, wire_fault(WIRE_NO_MEMORY), 0);
    if (connection->course == COURSE_FOLLOWING)
        advise_passing(connection);
    else
        connection_set_course(connection, connection->course);
    return true;
}

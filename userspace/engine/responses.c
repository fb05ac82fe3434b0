#include "engine/responses.h"

#include "engine/budget.h"
#include "engine/http_results.h"
#include "engine/slots.h"
#include "mcp/catalog.h"

#define MAX_ANSWER_BYTES (64 * MIB)
#define WORTH_SKIPPING (64 * KIB)
#define HTTP_OK 200
#define HTTP_ACCEPTED 202

static void note_missed(struct request *request)
{
    struct conversation *conversation = request->visit->session.conversation;

    if (!conversation_awaits_list(conversation))
        return;
    if (request->connection->listener->proven)
        listener_report_gap(request->connection->listener, "list.missed",
                            "output was lost while a list of tools was awaited", false);
    conversation_note_loss(conversation);
}

static void take_message(struct request *request, struct text message)
{
    struct connection *connection = request->connection;
    struct listener *listener = connection->listener;
    struct judge *judge = connection->feed.engine->judge;
    struct session *session = &request->visit->session;

    session->party.remote = request->remote;
    unsigned news =
        judge_note_output(judge, connection_entry(connection), session, engine_now(), message);
    if (news & CONVERSATION_ANSWERED) {
        connection_note_proof(connection);
        if (request->is_mcp)
            listener_note_path(listener, request->head->target);
    }
    if (news & CONVERSATION_LIST_UNREADABLE)
        listener_report_gap(listener, "list.unreadable",
                            "a list of tools was malformed or over a limit", false);
    if (!(news & CONVERSATION_CONTRACTS_CHANGED) || !listener->proven)
        return;
    judge_review(judge, connection_entry(connection), session);
    if (conversation_catalog(session->conversation)->published) {
        visit_note_list(request->visit, message.len);
        listener_save(listener, connection->host->id);
    }
}

/* Returns the visit, which has one more user, or NULL. */
static struct visit *issue_session(struct request *request, struct text id)
{
    struct visit *visit = visit_take(request->connection->listener, id, &request->remote);

    if (visit)
        visit_note_issued(visit);
    return visit;
}

/* From here on this stream carries the answers to what is posted to that URL. */
static void take_endpoint(struct request *request, struct text url)
{
    struct text id = session_id_of_url(url);
    struct visit *visit = issue_session(request, id.len ? id : url);

    if (!visit)
        return;
    visit_put(request->visit);
    request->visit = visit;
    request->answers_count = true;
    connection_note_mcp(request->connection);
}

static uint64_t written_ns(const struct connection *connection)
{
    return connection->outflow ? connection->outflow->time_ns : monotonic_ns();
}

/* On a request's own response, a message too long to be read is taken for the answer. */
static void end_flights(struct request *request, enum answer_kind kind, struct text message)
{
    struct connection *connection = request->connection;
    struct flight_path path = { request->visit, request->body_len ? request : NULL };

    if (kind == ANSWER_MESSAGE)
        flights_note_message(&connection->host->flights, path, message, written_ns(connection));
    else if (kind == ANSWER_MISSED)
        flights_end_exchange(&connection->host->flights, request, written_ns(connection));
}

static void take_answer(void *context, enum answer_kind kind, struct text bytes)
{
    struct request *request = context;

    if (!request->visit)
        return;
    end_flights(request, kind, bytes);
    if (kind == ANSWER_ENDPOINT && !request->answers_count && request->body_len == 0 && bytes.len)
        take_endpoint(request, bytes);
    else if (kind == ANSWER_MESSAGE && request->answers_count)
        take_message(request, bytes);
    else if (kind == ANSWER_MISSED && request->answers_count && request->wanted_long)
        note_missed(request);
}

static size_t answer_limit(void *context)
{
    struct request *request = context;

    request->wanted_long = request->answers_count &&
                           session_wants_long_lines(&request->visit->session) &&
                           request->connection->feed.engine->http_memory < 2 * HTTP_MEMORY_BUDGET;
    bool may_end_flight =
        request->answers_count && request->body_len == 0 &&
        request->connection->feed.engine->http_memory < HTTP_MEMORY_BUDGET &&
        flights_have_detached(&request->connection->host->flights, request->visit);
    return request->wanted_long || may_end_flight ? MAX_ANSWER_BYTES : CONVERSATION_SHORT_LINE;
}

static const struct answers_handler answers_handler = { take_answer, answer_limit };

static void note_status(struct request *request, const struct http_head *head)
{
    struct connection *connection = request->connection;
    struct text id = http_value(head, "mcp-session-id");
    bool succeeded = head->status / 100 == 2;

    if (request->is_mcp && connection->listener->proven) {
        request->visit->session.party.remote = request->remote;
        judge_note_http_answer(connection->feed.engine->judge, connection_entry(connection),
                               &request->visit->session, &request->context, head->status);
    }
    /* Some servers repeat whatever id they were sent, which issues nothing. */
    if (succeeded && request->is_mcp && id.len && !text_equal(id, request->context.session_id))
        visit_put(issue_session(request, id));
    if (succeeded && request->context.session_id.len && text_is(request->head->method, "DELETE") &&
        listener_knows_path(connection->listener, request->head->target))
        visit_end(request->visit);
}

void responses_on_head(void *context, void *exchange, const struct http_head *head)
{
    struct connection *connection = context;
    struct request *request = exchange;

    if (request->stage != STAGE_READING)
        connection->on_trial = false;
    connection->responses_lost = false;
    connection->listener->speaks_http = true;
    http_results_note_head(request, head);
    if (request->visit)
        note_status(request, head);
    if (head->status == HTTP_ACCEPTED)
        flights_detach(&connection->host->flights, request);
    else if (head->status >= HTTP_OK && !http_mentions(head, "content-type", "text/event-stream"))
        flights_end_exchange(&connection->host->flights, request, written_ns(connection));
    /* A server may begin its response before it has read the request. */
    if (request->visit ? request->stage != STAGE_PASSING : request->stage <= STAGE_READY)
        request->answers = answers_new(head, &answers_handler, request);
    request_charge(request);
}

void responses_on_data(UNUSED void *context, void *exchange, struct text bytes, uint64_t position)
{
    struct request *request = exchange;

    http_results_note_data(request, position, bytes.len);
    if (!request->answers)
        return;
    answers_feed(request->answers, bytes);
    request_charge(request);
}

void responses_on_end(UNUSED void *context, void *exchange)
{
    struct request *request = exchange;

    if (!request->answers)
        return;
    answers_end(request->answers);
    answers_free(MOVE(request->answers));
    request_charge(request);
}

/* A download, or a result that nothing waits for, need not go through the ring. */
static void skip_long_body(struct connection *connection, uint64_t position)
{
    void *exchange = NULL;
    uint64_t len = http_response_ahead(connection->http, &exchange);
    struct request *request = exchange;

    if (len < WORTH_SKIPPING || (request && http_results_wanted(request)))
        return;
    if (request && request->answers) {
        if (answers_are_events(request->answers) || !request->visit ||
            session_wants_long_lines(&request->visit->session))
            return;
        answers_free(MOVE(request->answers));
    }
    connection->advice.write_from = len == UINT64_MAX ? ADVICE_NEVER : position + len;
    board_advise(connection->feed.engine->setup.board, &connection->advice);
}

static void take_output(struct connection *connection, struct outflow *outflow)
{
    uint64_t end = outflow->position + outflow->bytes.len;
    /* The rest of a short write may be offered again. */
    uint64_t position = MIN(MAX(outflow->position, connection->written), end);
    struct text bytes = text_skip(outflow->bytes, position - outflow->position);

    patches_consume(&connection->out_patches, outflow->position);
    if (bytes.len)
        connection->written = end;
    connection->outflow = outflow;
    if (connection->course == COURSE_FOLLOWING && bytes.len &&
        !http_write(connection->http, bytes, position) && !connection->on_trial) {
        connection->responses_lost = true;
        if (connection->advice.hold)
            listener_report_gap(
                connection->listener, "response.lost",
                "responses could not be followed, so contracts in them are not learned", true);
    }
    connection->outflow = NULL;
    http_results_sift(connection, outflow);
    if (connection->course == COURSE_FOLLOWING && bytes.len && connection->out_patches.end == 0)
        skip_long_body(connection, end);
    connection_charge(connection);
    host_note_traffic(connection->host, bytes.len, false);
}

void responses_take_write(struct feed *feed, const struct event *event, struct text bytes)
{
    take_output((struct connection *)feed, &(struct outflow){
                                               .bytes = bytes,
                                               .position = event->position + event->offset,
                                               .time_ns = event->time_ns,
                                           });
}

void responses_take_offer(struct connection *connection, struct piece *piece)
{
    take_output(connection, &(struct outflow){ .bytes = piece->bytes,
                                               .position = piece->event.position,
                                               .time_ns = piece->event.time_ns,
                                               .piece = piece_is_held(piece) ? piece : NULL });
}

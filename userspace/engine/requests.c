#include "engine/requests.h"

#include <strings.h>

#include "engine/http_results.h"
#include "engine/responses.h"

void request_charge(struct request *request)
{
    size_t memory = sizeof(*request) + request->head_size + body_memory(&request->body) +
                    (request->answers ? answers_memory(request->answers) : 0);

    request->connection->requests_memory += memory - request->charged;
    request->charged = memory;
}

void request_put(struct request *request)
{
    if (!request->done || request->queued || request->runs.len)
        return;
    flights_end_exchange(&request->connection->host->flights, request, monotonic_ns());
    request->connection->requests_memory -= request->charged;
    LIST_REMOVE(request, siblings);
    answers_free(request->answers);
    sieve_free(&request->sieve);
    buf_free(&request->runs);
    visit_put(request->visit);
    body_free(&request->body);
    free(request->head);
    free(request);
}

void request_make_ready(struct request *request)
{
    if (request->stage == STAGE_READING)
        request->stage = STAGE_READY;
    if (!request->queued)
        STAILQ_INSERT_TAIL(&request->connection->ready, request, next_ready);
    request->queued = true;
}

void request_finish_judging(struct request *request, enum request_stage stage)
{
    STAILQ_REMOVE_HEAD(&request->connection->ready, next_ready);
    inquiry_end(&request->connection->feed, &request->body.value);
    request->queued = false;
    request->stage = stage;
    body_drop_value(&request->body);
    request_charge(request);
    request_put(request);
}

void requests_drop_ready(struct connection *connection)
{
    while (!STAILQ_EMPTY(&connection->ready))
        request_finish_judging(STAILQ_FIRST(&connection->ready), STAGE_PASSING);
}

/* Spans */

static struct body_span *span_at(const struct request *request, size_t number)
{
    return number ? (struct body_span *)request->connection->spans.ptr + number - 1 : NULL;
}

static void add_span(struct request *request, uint64_t position, size_t len)
{
    struct buf *spans = &request->connection->spans;
    struct body_span span = { position, request->body_len, len, 0 };
    struct body_span *last = span_at(request, request->last_span);

    if (last && last->position + last->len == position) {
        last->len += len;
        return;
    }
    buf_add(spans, &span, sizeof(span));
    if (spans->failed)
        return;
    size_t number = spans->len / sizeof(span);
    *(last ? &span_at(request, request->last_span)->next : &request->first_span) = number;
    request->last_span = number;
}

uint64_t request_released(const struct request *request)
{
    const struct body_span *first = span_at(request, request->first_span);
    return first ? first->offset : request->body_len;
}

static void change(struct request *request, uint64_t from, uint64_t to, const char *bytes,
                   char filler)
{
    struct patches *patches = &request->connection->patches;

    patches->list.failed |= request->connection->spans.failed;
    for (const struct body_span *span = span_at(request, request->first_span); span;
         span = span_at(request, span->next)) {
        uint64_t start = MAX(span->offset, from), end = MIN(span->offset + span->len, to);
        uint64_t position = span->position + (start - span->offset);
        if (start < end && bytes)
            patches_replace(patches, position,
                            (struct text){ bytes + (start - from), end - start });
        else if (start < end)
            patches_fill(patches, position, end - start, filler);
    }
}

void request_replace(struct request *request, uint64_t offset, struct text bytes)
{
    change(request, offset, offset + bytes.len, bytes.ptr, 0);
}

void request_fill(struct request *request, uint64_t offset, char byte)
{
    change(request, offset, UINT64_MAX, NULL, byte);
}

void requests_release_spans(struct connection *connection)
{
    struct request *request;

    if (connection->spans.len == 0 && !connection->spans.failed)
        return;
    LIST_FOREACH(request, &connection->requests, siblings)
        request->first_span = request->last_span = 0;
    buf_free(&connection->spans);
}

/* Callers */

struct text session_id_of_url(struct text url)
{
    const char *end = url.ptr + url.len, *at = url.len ? memchr(url.ptr, '?', url.len) : NULL;

    while (at && at < end) {
        const char *name = at + 1, *next = memchr(name, '&', end - name);
        at = next ? next : end;
        const char *value = memchr(name, '=', at - name);
        if (value && (size_t)(value - name) >= strlen("session") &&
            strncasecmp(name, "session", strlen("session")) == 0)
            return (struct text){ value + 1, at - value - 1 };
    }
    return (struct text){ 0 };
}

static struct text find_session_id(struct request *request)
{
    struct text id = http_value(request->head, "mcp-session-id"), target = request->head->target;
    if (id.len)
        return id;

    id = session_id_of_url(target);
    if (!id.len && visit_find_session(request->connection->listener, target))
        id = target;
    request->is_old_sse = id.len > 0;
    return id;
}

bool request_identify(struct request *request)
{
    struct connection *connection = request->connection;

    if (!request->visit) {
        struct text id = find_session_id(request);
        const struct visit *known = visit_find_session(connection->listener, id);
        request->context = (struct http_request){ .head = request->head,
                                                  .peer = &connection->peer,
                                                  .session_id = id,
                                                  .session_issued = known && known->issued };
        judge_identify(connection->feed.engine->judge, connection_entry(connection),
                       &request->context, engine_now(), &request->remote);
        request->visit = visit_take(connection->listener, id, &request->remote);
    }
    if (request->visit)
        request->visit->session.party.remote = request->remote;
    return request->visit != NULL;
}

/* The decoder's calls */

static bool has_mcp_field(const struct http_head *head)
{
    for (size_t i = 0; i < head->field_count; i++)
        if (text_starts_with(head->fields[i].name, TEXT("mcp-")))
            return true;
    return false;
}

static void *on_request(void *context, const struct http_head *head, uint64_t position)
{
    struct connection *connection = context;
    struct request *request = calloc(1, sizeof(*request));

    if (request)
        request->head = http_head_copy(head, &request->head_size);
    if (!request || !request->head) {
        connection->out_of_memory = true;
        free(request);
        return NULL;
    }
    request->connection = connection;
    request->position = position;
    request->begun_ns = monotonic_ns();
    request->addressed =
        has_mcp_field(head) || listener_knows_path(connection->listener, head->target);
    body_begin(&request->body, head,
               policy_limits(connection->feed.engine->setup.policy)->message_bytes);
    connection->wants_mcp_tunnel = http_mentions(head, "sec-websocket-protocol", "mcp");
    LIST_INSERT_HEAD(&connection->requests, request, siblings);
    request_charge(request);
    return request;
}

static const struct wire_fault *fault_of_body(enum body_fault fault)
{
    static const enum wire_fault_id ids[] = {
        [BODY_FAULT_ENCODING] = WIRE_ENCODING,   [BODY_FAULT_CHARSET] = WIRE_CHARSET,
        [BODY_FAULT_SMUGGLING] = WIRE_SMUGGLING, [BODY_FAULT_TRAILING] = WIRE_BODY_TRAILING,
        [BODY_FAULT_DISGUISE] = WIRE_JSON,       [BODY_FAULT_MEMORY] = WIRE_NO_MEMORY,
    };
    return wire_fault(ids[fault]);
}

static void follow_body(struct request *request)
{
    const struct body *body = &request->body;
    /* Several compressed values, as in a bulk upload, of which the first is no message. */
    bool is_bulk = body->state == BODY_FAULTY && body->fault == BODY_FAULT_TRAILING &&
                   !body->hints.has_method && !request->addressed;
    /* A file that starts with a comment, sent with no content type. */
    bool is_source = body->state == BODY_FAULTY && body->fault == BODY_FAULT_DISGUISE &&
                     !request->addressed && !http_mentions(request->head, "content-type", "json");

    if (body->state == BODY_OTHER || is_bulk || is_source) {
        request->stage = STAGE_PASSING;
        request->connection->in_doubt |= request->connection->on_trial && body->fed;
        body_drop_value(&request->body);
    } else if (body->state == BODY_FAULTY) {
        request->fault = fault_of_body(body->fault);
        request_make_ready(request);
    } else if (body->state == BODY_CLOSED) {
        request->value_end = body->fed;
        if (request->dropped && (request->addressed || body->hints.has_method))
            request->fault = wire_fault(WIRE_NO_MEMORY);
        request_make_ready(request);
    }
    request_charge(request);
}

static bool is_blank(struct text bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        if (!bytes.ptr[i] || !strchr(" \t\r\n", bytes.ptr[i]))
            return false;
    return true;
}

static void on_request_data(void *context, void *exchange, struct text bytes, uint64_t position)
{
    struct connection *connection = context;
    struct request *request = exchange;

    if (request->stage == STAGE_SPOILING || request->stage == STAGE_TRAILED)
        patches_fill(&connection->patches, position, bytes.len,
                     request->stage == STAGE_TRAILED ? ' ' : SPOILER);
    else if (request->stage != STAGE_PASSING)
        add_span(request, position, bytes.len);
    request->body_len += bytes.len;

    if (request->stage == STAGE_READING) {
        bytes = text_skip(bytes, body_feed(&request->body, bytes));
        follow_body(request);
    }
    if ((request->stage == STAGE_READY || request->stage == STAGE_JUDGED) && !is_blank(bytes)) {
        request->has_trailer = true;
        request_make_ready(request);
    }
}

/* A preflight or a health check at the same path has none of these. */
static bool opens_or_ends_session(const struct http_head *head)
{
    return (text_is(head->method, "GET") || text_is(head->method, "DELETE")) &&
           (has_mcp_field(head) || http_mentions(head, "accept", "text/event-stream"));
}

static void on_request_end(UNUSED void *context, void *exchange)
{
    struct request *request = exchange;

    if (request->stage != STAGE_READING)
        return;
    body_end(&request->body);
    if (request->body_len == 0 && opens_or_ends_session(request->head))
        request_make_ready(request);
    else
        follow_body(request);
}

/* The server has dropped that stream, unless it sees the connection otherwise than we do. */
static void on_stray_data(void *context, struct text bytes, uint64_t position)
{
    struct connection *connection = context;

    if (connection->advice.hold && policy_server_enforces(connection_entry(connection)))
        patches_fill(&connection->patches, position, bytes.len, SPOILER);
}

static void on_done(UNUSED void *context, void *exchange)
{
    struct request *request = exchange;

    request->done = true;
    request_put(request);
}

const struct http_handler requests_handler = {
    .request = on_request,
    .request_data = on_request_data,
    .request_end = on_request_end,
    .stray_data = on_stray_data,
    .response = responses_on_head,
    .response_data = responses_on_data,
    .response_end = responses_on_end,
    .stray_response = http_results_note_stray,
    .done = on_done,
};

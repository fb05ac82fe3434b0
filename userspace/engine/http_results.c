#include "engine/http_results.h"

#include <errno.h>
#include <strings.h>

#include "engine/rulings.h"

struct run {
    size_t offset; /* in the write */
    size_t len;
};

struct output {
    struct request *request;
    uint64_t time_ns;
};

static bool holds_results(const struct connection *connection)
{
    return connection->advice.hold && policy_server_holds_results(connection_entry(connection));
}

bool http_results_wanted(const struct request *request)
{
    return request->visit && (request->is_mcp || request->body_len == 0) &&
           policy_server_result_rules(connection_entry(request->connection));
}

void http_results_note_head(struct request *request, const struct http_head *head)
{
    request->syntax =
        http_mentions(head, "content-type", "event-stream") ? MASK_SYNTAX_SSE : MASK_SYNTAX_BODY;
    HTTP_EACH_FIELD(field, head, "content-encoding")
        request->is_compressed |= field->value.len != strlen("identity") ||
                                  strncasecmp(field->value.ptr, "identity", field->value.len) != 0;
}

void http_results_note_data(struct request *request, uint64_t position, size_t len)
{
    struct outflow *outflow = request->connection->outflow;

    if (!outflow || !http_results_wanted(request))
        return;
    bool is_first = request->runs.len == 0;
    buf_add(&request->runs, &(struct run){ position - outflow->position, len }, sizeof(struct run));
    outflow->failed |= request->runs.failed;
    if (is_first && request->runs.len) {
        request->next_to_sift = outflow->to_sift;
        outflow->to_sift = request;
    }
}

/* The client has reset that stream, and would otherwise get the rest of a result unmasked. */
void http_results_note_stray(void *connection, struct text bytes, uint64_t position)
{
    struct outflow *outflow = ((struct connection *)connection)->outflow;

    if (outflow && holds_results(connection))
        patches_fill(&((struct connection *)connection)->out_patches, position, bytes.len, SPOILER);
}

static void report_unmasked(struct connection *connection, const char *what)
{
    char reason[256];

    snprintf(reason, sizeof(reason), "%s, so results in it cannot be masked", what);
    listener_report_gap(connection->listener, GAP_UNMASKED, reason, true);
}

static void report(void *context, const struct decision *decision)
{
    const struct output *output = context;
    rulings_report(output->request, decision, output->time_ns);
}

#define EACH_RUN(run, request)                                                                     \
    for (const struct run *(run) = (const struct run *)(request)->runs.ptr;                        \
         (const char *)(run) < (request)->runs.ptr + (request)->runs.len; (run)++)

/* Returns as link_alter(). */
static int write_back(struct connection *connection, struct outflow *outflow)
{
    int r =
        sieve_write_back(connection->feed.engine, outflow->piece, &connection->out_patches,
                         outflow->mark, policy_server_fails_closed(connection_entry(connection)));

    outflow->mark = patches_mark(&connection->out_patches);
    if (r != 0)
        report_unmasked(connection, "a write could not be changed");
    return r;
}

static void note_changes(struct request *request, struct outflow *outflow, const char *body,
                         struct mask_change change)
{
    size_t at = 0;

    EACH_RUN(run, request) {
        size_t start = MAX(at, change.start), end = MIN(at + run->len, change.end);
        if (start < end)
            patches_replace(&request->connection->out_patches,
                            outflow->position + run->offset + (start - at),
                            (struct text){ body + start, end - start });
        at += run->len;
    }
}

static void give_up_on(struct request *request, struct outflow *outflow, const char *what)
{
    report_unmasked(request->connection, what);
    if (policy_server_fails_closed(connection_entry(request->connection)))
        EACH_RUN(run, request)
            patches_fill(&request->connection->out_patches, outflow->position + run->offset,
                         run->len, SPOILER);
}

static void sift(struct request *request, struct outflow *outflow)
{
    struct connection *connection = request->connection;
    struct buf *body = &connection->feed.engine->scratch;
    struct output output = { request, outflow->time_ns };
    bool held = outflow->piece && holds_results(connection);

    if (request->is_compressed) {
        give_up_on(request, outflow, "a response is compressed");
        return;
    }
    request->visit->session.party.remote = request->remote;
    struct sifting sifting = { .engine = connection->feed.engine,
                               .request = { .server = connection_entry(connection),
                                            .session = &request->visit->session,
                                            .not_held = !held },
                               .syntax = request->syntax,
                               .report = report,
                               .context = &output };
    sifting.request.lender = visit_choose_lender(request->visit, &sifting.request.same_credential);
    buf_clear(body);
    EACH_RUN(run, request)
        buf_add(body, outflow->bytes.ptr + run->offset, run->len);
    if (body->failed || sieve_pass(&request->sieve, &sifting, body->ptr, body->len) < 0) {
        give_up_on(request, outflow, "a response is too large");
    } else if (held && sifting.change.end) {
        note_changes(request, outflow, body->ptr, sifting.change);
        held = write_back(connection, outflow) >= 0;
    }
    sifting_finish(&sifting, held);
}

/* A client could otherwise get a result unmasked by breaking the connection behind its call. */
static bool must_spoil_all(struct connection *connection, const struct outflow *outflow)
{
    if (!holds_results(connection))
        return false;
    if (connection->course == COURSE_ENDING)
        return true;
    if (connection->course == COURSE_FOLLOWING && !connection->responses_lost && !outflow->failed)
        return false;
    report_unmasked(connection, "a connection's responses cannot be followed");
    return policy_server_fails_closed(connection_entry(connection));
}

void http_results_sift(struct connection *connection, struct outflow *outflow)
{
    if (outflow->to_sift && !outflow->piece && holds_results(connection)) {
        report_unmasked(connection, "a write passed no probe");
        if (policy_server_fails_closed(connection_entry(connection)))
            connection->host->guard.state = -ENOENT;
    }
    while (outflow->to_sift) {
        struct request *request = outflow->to_sift;
        outflow->to_sift = request->next_to_sift;
        sift(request, outflow);
        buf_clear(&request->runs);
        request_put(request);
    }
    if (must_spoil_all(connection, outflow))
        patches_fill(&connection->out_patches, outflow->position, outflow->bytes.len, SPOILER);
    if (outflow->piece && patches_mark(&connection->out_patches) > outflow->mark)
        write_back(connection, outflow);
}

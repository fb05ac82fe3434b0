#include "sandbox/serve.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "base/log.h"
#include "sandbox/crew.h"
#include "sandbox/rpc.h"

struct counter {
    struct workshop *workshop;
    struct toolbox *toolbox;
    const struct serve_gate *gate;
    struct crew crew;
    int signal_fd;
    bool is_closed; /* takes no more input */
    int error;

    struct framer framer;
    struct buf frame;
    struct json_doc doc;
    struct buf scratch;
};

static void counter_free(struct counter *counter)
{
    closep(&counter->crew.done_fd);
    closep(&counter->signal_fd);
    buf_free(&counter->frame);
    json_doc_free(&counter->doc);
    buf_free(&counter->scratch);
}

static void abandon(struct counter *counter, int error)
{
    counter->is_closed = true;
    counter->error = counter->error ?: error;
    crew_cancel(&counter->crew, NULL);
    previewer_interrupt(&counter->workshop->previewer);
}

static void send_lines(struct counter *counter, const struct buf *lines)
{
    int r = lines->failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(lines));

    if (r < 0)
        abandon(counter, r == -EPIPE ? 0 : log_errno(r, "cannot answer"));
}

static void respond(struct counter *counter, struct buf *response)
{
    response->failed |=
        !response->failed && counter->gate->release(counter->gate->context, response) < 0;
    buf_add_char(response, '\n');
    send_lines(counter, response);
}

static void start_call(struct counter *counter, const struct envelope *request,
                       struct buf *response)
{
    const struct toolbox_tool *tool = toolbox_find(counter->toolbox, request->target);
    struct text id = json_source(request->id);

    if (!tool) {
        rpc_add_error(response, id, JSONRPC_INVALID_PARAMS, "no such tool");
        return;
    }
    AUTO(crew_call_freep)
    struct crew_call *call = crew_call_new(counter->workshop, request->id, request->arguments);
    if (!call) {
        rpc_add_error(response, id, JSONRPC_INTERNAL_ERROR, "out of memory");
        return;
    }
    call->is_stateless = envelope_protocol_version(request);
    if (toolbox_admit(counter->toolbox, tool, &call->job) == 0 &&
        crew_start(&counter->crew, tool, call) == 0)
        call = NULL;
    else
        rpc_add_tool_trouble(response, id, call->is_stateless, &call->job.trouble);
}

/* In audit mode the gate lets anything through, so nothing is taken on trust here. */
static void take_message(struct counter *counter, struct text message, struct buf *response)
{
    const struct frame_hints *hints = &counter->framer.hints;
    struct json_failure failure;
    struct envelope request;

    const struct json_node *root = json_scan(&counter->doc, message, JSON_DEFAULT_DEPTH, &failure);
    if (json_is(root, JSON_KIND_ARRAY)) {
        rpc_add_error(response, TEXT(""), JSONRPC_INVALID_REQUEST, "this server takes no batches");
        return;
    }
    if (root)
        envelope_read(root, &counter->scratch, &request);
    else
        request = (struct envelope){ .fault = message.len ? wire_fault_of_json(failure.fault)
                                                          : wire_fault(WIRE_TOO_LARGE) };

    const struct json_node *cancelled = json_member(request.params, "requestId");
    if (request.is_response)
        return;
    if (request.fault)
        rpc_add_error(response, (struct text){ hints->id, hints->id_len }, request.fault->code,
                      request.fault->reason);
    else if (request.method == MCP_METHOD_CANCELLED && cancelled)
        crew_cancel(&counter->crew, cancelled);
    else if (!request.id || !rpc_check_version(response, &request))
        return;
    else if (request.method == MCP_METHOD_TOOLS_CALL)
        start_call(counter, &request, response);
    else
        rpc_add_answer(response, &request, buf_text(&counter->toolbox->definitions));
}

static void take_frame(struct counter *counter)
{
    AUTO(buf_free) struct buf replies = { 0 }, response = { 0 };
    struct frame frame = { .len = counter->framer.len, .hints = &counter->framer.hints };

    if (counter->frame.len == frame.len)
        frame.bytes = buf_text(&counter->frame);
    struct admission admission = counter->gate->admit(counter->gate->context, frame, &replies);
    send_lines(counter, &replies);
    if (admission.ends_server)
        abandon(counter, log_error(-EPERM, "the policy stops the server after this call"));
    else if (admission.is_admitted)
        take_message(counter, admission.message, &response);
    if (response.len || response.failed)
        respond(counter, &response);
    buf_clear(&counter->frame);
}

static void take_input(struct counter *counter)
{
    char block[64 * KIB];

    ssize_t len = read(STDIN_FILENO, block, sizeof(block));
    if (len < 0 && errno != EINTR && errno != EAGAIN)
        abandon(counter, log_errno(-errno, "cannot read stdin"));
    if (len == 0 && framer_finish(&counter->framer))
        take_frame(counter);
    counter->is_closed |= len == 0;

    for (struct text input = { block, MAX(len, 0) }; input.len && !counter->is_closed;) {
        struct framer_step step = framer_feed(&counter->framer, input);
        if (step.taken && counter->framer.len <= counter->gate->message_bytes)
            buf_add(&counter->frame, input.ptr + step.skipped, step.taken);
        if (step.ended)
            take_frame(counter);
        input = text_skip(input, step.skipped + step.taken);
    }
}

static void answer_finished_calls(struct counter *counter)
{
    eventfd_t count;

    eventfd_read(counter->crew.done_fd, &count);
    for (struct crew_call *call; (call = crew_collect(&counter->crew)); crew_call_free(call)) {
        AUTO(buf_free) struct buf response = { 0 };
        struct text id = buf_text(&call->id);
        if (call->job.cancelled)
            continue;
        if (call->status == 0)
            rpc_add_tool_result(&response, id, call->is_stateless, buf_text(&call->job.result));
        else
            rpc_add_tool_trouble(&response, id, call->is_stateless, &call->job.trouble);
        respond(counter, &response);
    }
}

static int watch_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

int serve_tools(struct workshop *workshop, struct toolbox *toolbox, const struct serve_gate *gate)
{
    AUTO(counter_free)
    struct counter counter = { workshop, toolbox, gate, .crew.done_fd = eventfd(0, EFD_CLOEXEC),
                               .signal_fd = watch_signals() };
    struct signalfd_siginfo received;

    if (counter.crew.done_fd < 0 || counter.signal_fd < 0)
        return log_errno(-errno, "cannot start");
    while (!counter.is_closed || counter.crew.count) {
        struct pollfd sources[] = { { counter.signal_fd, POLLIN, 0 },
                                    { counter.crew.done_fd, POLLIN, 0 },
                                    { counter.is_closed ? -1 : STDIN_FILENO, POLLIN, 0 } };
        if (poll(sources, ARRAY_SIZE(sources), -1) <= 0)
            continue;
        if (sources[0].revents && read(counter.signal_fd, &received, sizeof(received)) > 0)
            abandon(&counter, 0);
        if (sources[1].revents)
            answer_finished_calls(&counter);
        if (sources[2].revents && !counter.is_closed)
            take_input(&counter);
    }
    return counter.error;
}

#include "sandbox/execution.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "audit/emit.h"
#include "base/clock.h"
#include "sandbox/api.h"

#define SLICE_MS 50                /* how soon a cancellation is noticed */
#define SETTLING_NS (5 * NS_PER_S) /* for killed processes to go, and for an exit code to show */
#define SCRIPT_TIMEOUT_S 30
#define MAX_EXEC_ID 64

struct attachment {
    struct execution *execution;
    char id[MAX_EXEC_ID + 1];
    int fd;
    struct text input; /* still to send */
    bool ended;
};

static void attachment_close(struct attachment *attachment)
{
    closep(&attachment->fd);
}

void execution_free(struct execution *execution)
{
    streams_free(&execution->streams);
}

static int task_ended(struct trouble *trouble, const char *when)
{
    return trouble_set(trouble, TROUBLE_TASK_ENDED, "the task stopped %s", when);
}

static int prepare(const struct containers *containers, struct attachment *attachment,
                   struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    AUTO(buf_free) struct buf body = { 0 };
    const struct execution *execution = attachment->execution;

    buf_printf(&body,
               "{\"User\":\"" TASK_USER "\",\"AttachStdout\":true,\"AttachStderr\":true,"
               "\"Cmd\":%.*s,\"Env\":%.*s",
               TEXT_ARGS(execution->argv),
               TEXT_ARGS(execution->environment.len ? execution->environment : TEXT("[]")));
    emit_flag(&body, "AttachStdin", execution->input.len);
    emit_string(&body, "WorkingDir", execution->directory ?: SANDBOX_WORKSPACE);
    buf_add_char(&body, '}');
    if (body.failed)
        return trouble_set(trouble, TROUBLE_INTERNAL, "out of memory");

    const struct api_request request = { containers->settings->socket, "POST", buf_text(&body),
                                         "prepare the command" };
    int r = api_send(&request, &reply, trouble, "/containers/" TASK_CONTAINER "/exec",
                     execution->task_id);
    if (reply.status == API_NOT_FOUND || reply.status == API_CONFLICT)
        return task_ended(trouble, "before the command began");
    if (r < 0)
        return r;
    const struct json_node *id = json_member(reply.json, "Id");
    size_t len = json_is(id, JSON_KIND_STRING) ? strspn(id->start + 1, "0123456789abcdef") : 0;
    if (len == 0 || len > MAX_EXEC_ID)
        return trouble_set(trouble, TROUBLE_ENGINE, "the container engine gave the command no id");
    memcpy(attachment->id, id->start + 1, len);
    return 0;
}

static int attach(const struct containers *containers, struct attachment *attachment,
                  struct trouble *trouble)
{
    const struct api_request request = { containers->settings->socket, "POST",
                                         TEXT("{\"Detach\":false,\"Tty\":false}"),
                                         "start the command" };
    char path[sizeof("/exec//start") + MAX_EXEC_ID];

    snprintf(path, sizeof(path), "/exec/%s/start", attachment->id);
    attachment->fd = api_attach(&request, path, trouble);
    return attachment->fd < 0 ? TROUBLE : 0;
}

static void send_input(struct attachment *attachment)
{
    struct text *input = &attachment->input;

    ssize_t len = send(attachment->fd, input->ptr, input->len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    /* A program need not read it all. */
    *input = text_skip(*input, len < 0 ? input->len : (size_t)len);
    if (input->len == 0)
        shutdown(attachment->fd, SHUT_WR);
}

static void take_output(struct attachment *attachment)
{
    char block[64 * KIB];

    ssize_t len = recv(attachment->fd, block, sizeof(block), MSG_DONTWAIT);
    if (len > 0)
        streams_feed(&attachment->execution->streams, (struct text){ block, (size_t)len });
    else if (len == 0 || (errno != EAGAIN && errno != EINTR))
        attachment->ended = true;
}

/* Returns whether the output has ended. */
static bool relay_until(struct attachment *attachment, uint64_t deadline_ns,
                        const atomic_bool *cancelled)
{
    while (!attachment->ended && monotonic_ns() < deadline_ns && !(cancelled && *cancelled)) {
        struct pollfd stream = { attachment->fd, POLLIN | (attachment->input.len ? POLLOUT : 0),
                                 0 };
        if (poll(&stream, 1, SLICE_MS) <= 0)
            continue;
        if (stream.revents & POLLOUT)
            send_input(attachment);
        take_output(attachment);
    }
    return attachment->ended;
}

/* Returns 1 once there is an exit code, 0 until then, or TROUBLE. */
static int find_exit_code(const struct containers *containers, struct attachment *attachment,
                          struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    const struct api_request request = { containers->settings->socket, "GET",
                                         .purpose = "give the exit code" };

    int r = api_send(&request, &reply, trouble, "/exec/%s/json", attachment->id);
    if (reply.status == API_NOT_FOUND)
        return task_ended(trouble, "while the command ran");
    if (r < 0)
        return r;
    return json_is(json_member(reply.json, "Running"), JSON_KIND_FALSE) &&
           json_read_count(json_member(reply.json, "ExitCode"), &attachment->execution->exit_code);
}

/* A program can close its output and run on. Returns as find_exit_code() does. */
static int await_exit(const struct containers *containers, struct attachment *attachment,
                      uint64_t deadline_ns, struct trouble *trouble)
{
    const atomic_bool *cancelled = attachment->execution->cancelled;

    if (!relay_until(attachment, deadline_ns, cancelled))
        return 0;
    for (;;) {
        int r = find_exit_code(containers, attachment, trouble);
        if (r != 0 || monotonic_ns() >= deadline_ns || (cancelled && *cancelled))
            return r;
        poll(NULL, 0, SLICE_MS);
    }
}

/* No engine can kill a command, and its children can leave its group and session. So everything in
 * the task goes. That is repeated until the output ends, since the command may not have begun yet,
 * and is believed only when the engine's own count agrees. Failing that, the task is stopped. */
static int cut_short(const struct containers *containers, struct attachment *attachment,
                     struct trouble *trouble)
{
    struct execution *execution = attachment->execution;
    uint64_t deadline_ns = monotonic_ns() + SETTLING_NS;

    execution->was_cut = true;
    while (monotonic_ns() < deadline_ns && containers_sweep(containers, execution->task_id)) {
        if (!relay_until(attachment, monotonic_ns() + 4 * SLICE_MS * NS_PER_MS, NULL))
            continue;
        poll(NULL, 0, SLICE_MS);
        if (containers_is_idle(containers, execution->task_id))
            return 0;
    }
    execution->ended_task = true;
    return containers_stop(containers, execution->task_id, trouble) < 0 ? TROUBLE : 0;
}

int execution_run(const struct containers *containers, struct execution *execution,
                  struct trouble *trouble)
{
    AUTO(attachment_close)
    struct attachment attachment = { execution, .fd = -1, .input = execution->input };
    struct trouble ignored;

    if (prepare(containers, &attachment, trouble) < 0)
        return TROUBLE;
    uint64_t start_ns = monotonic_ns();
    execution->began = true;
    int r = attach(containers, &attachment, trouble);
    if (r == 0)
        r = await_exit(containers, &attachment, start_ns + execution->timeout_s * NS_PER_S,
                       trouble);
    execution->duration_ms = (monotonic_ns() - start_ns) / NS_PER_MS;
    if (r >= 0)
        return r ? 0 : cut_short(containers, &attachment, trouble);
    /* It may be running, with nobody to time it. */
    attachment.ended = true;
    cut_short(containers, &attachment, &ignored);
    return TROUBLE;
}

int execution_run_script(const struct containers *containers, struct execution *execution,
                         const char *script, const char *const *words, struct trouble *trouble)
{
    AUTO(buf_free) struct buf argv = { 0 };

    emit_open(&argv, NULL, "[\"/bin/sh\",\"-c\"");
    emit_string(&argv, NULL, script);
    emit_string(&argv, NULL, "sh");
    while (*words)
        emit_string(&argv, NULL, *words++);
    buf_add_char(&argv, ']');
    if (argv.failed)
        return trouble_set(trouble, TROUBLE_INTERNAL, "out of memory");
    execution->argv = buf_text(&argv);
    execution->timeout_s = SCRIPT_TIMEOUT_S;
    int r = execution_run(containers, execution, trouble);
    execution->argv = (struct text){ 0 };
    return r;
}

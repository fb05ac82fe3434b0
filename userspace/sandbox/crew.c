#include "sandbox/crew.h"

#include <sys/eventfd.h>

#include "export/worker.h"

struct crew_call *crew_call_new(struct workshop *workshop, const struct json_node *id,
                                const struct json_node *arguments)
{
    AUTO(crew_call_freep) struct crew_call *call = calloc(1, sizeof(*call));
    struct json_failure failure;

    if (!call)
        return NULL;
    call->job.workshop = workshop;
    call->job.task_lock = -1;
    buf_add_text(&call->id, json_source(id));
    buf_add_text(&call->arguments, arguments ? json_source(arguments) : TEXT("{}"));
    call->job.arguments =
        json_scan(&call->doc, buf_text(&call->arguments), JSON_DEFAULT_DEPTH, &failure);
    return call->job.arguments && !call->id.failed ? MOVE(call) : NULL;
}

void crew_call_free(struct crew_call *call)
{
    buf_free(&call->job.subject);
    buf_free(&call->job.result);
    arena_free(&call->job.arena);
    buf_free(&call->id);
    buf_free(&call->arguments);
    json_doc_free(&call->doc);
    free(call);
}

static void *run(void *context)
{
    struct crew_call *call = context;

    call->status = toolbox_run(call->tool, &call->job);
    call->is_done = true;
    eventfd_write(call->done_fd, 1);
    return NULL;
}

int crew_start(struct crew *crew, const struct toolbox_tool *tool, struct crew_call *call)
{
    call->tool = tool;
    call->done_fd = crew->done_fd;
    if (crew->count == CREW_MAX_CALLS || worker_start(&call->thread, run, call) < 0)
        return trouble_set(&call->job.trouble, TROUBLE_OVERLOAD, "%zu calls are in progress",
                           crew->count);
    crew->calls[crew->count++] = call;
    return 0;
}

void crew_cancel(struct crew *crew, const struct json_node *id)
{
    for (size_t i = 0; i < crew->count; i++)
        if (!id || text_equal(buf_text(&crew->calls[i]->id), json_source(id)))
            crew->calls[i]->job.cancelled = true;
}

struct crew_call *crew_collect(struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++) {
        struct crew_call *call = crew->calls[i];
        if (!call->is_done)
            continue;
        pthread_join(call->thread, NULL);
        crew->calls[i] = crew->calls[--crew->count];
        return call;
    }
    return NULL;
}

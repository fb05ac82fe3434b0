#include "supervisor/requests.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/log.h"
#include "engine/slots.h"
#include "supervisor/effects.h"
#include "supervisor/held.h"
#include "supervisor/helpers.h"
#include "supervisor/outbox.h"
#include "supervisor/pinfiles.h"
#include "supervisor/pods.h"
#include "supervisor/predecessors.h"
#include "supervisor/spawn.h"
#include "supervisor/store.h"
#include "supervisor/targets.h"
#include "workload/cgroup_path.h"

#define REQUESTS_PER_TURN 64
#define MAX_RECALLS 3

static int resume(struct supervisor *supervisor, uint64_t ticket)
{
    const struct hold *hold = &supervisor->probes.holds->slots[SLOT_OF(ticket)];

    if (!ticket || __atomic_load_n(&hold->ticket, __ATOMIC_ACQUIRE) != ticket)
        return -ESTALE;
    targets_resume(supervisor, (pid_t)hold->pid);
    if (hold->flags & EVENT_INHERITED)
        predecessors_attend(supervisor);
    targets_flush(supervisor);
    return 0;
}

static int plan(struct supervisor *supervisor, const struct link_request *request)
{
    struct probes *probes = &supervisor->probes;
    struct stream before = { 0 };

    if (request->plan > PLAN_DISMISS || request->closure > CLOSURE_SURE)
        return -EINVAL;
    /* The engine may have heard of a pod first, and is about to let its call go. */
    pods_catch_up(supervisor);
    if (probes->charter->anchored)
        probes_get_stream(probes, request->stream, &before);
    if (!probes_command(probes, COMMAND_PLAN, request->stream, request->plan, request->plan_flags,
                        request->closure))
        return -ENOENT;
    if (probes->charter->anchored && !before.closure != !request->closure && before.users > 1)
        targets_review_all(supervisor);
    else
        targets_review(supervisor, (pid_t)before.reader_pid);
    return 0;
}

static bool uses_stream(struct supervisor *supervisor, const struct link_request *request)
{
    struct process process;

    return probes_get_process(&supervisor->probes, (pid_t)request->pid, &process) == 0 &&
           request->stream &&
           (process.stream == request->stream || process.host == request->stream);
}

static int identify(struct supervisor *supervisor, const struct link_request *request)
{
    struct introduction found = { 0 };
    struct stream stream;

    if (!uses_stream(supervisor, request) ||
        probes_get_stream(&supervisor->probes, request->stream, &stream) < 0)
        return -ESRCH;
    int r = identity_read((pid_t)request->pid, &found.reader);
    if (r < 0)
        return r;
    if (!stream.root_pid && !(request->stream & ID_HOST))
        party_find_caller(&found.party, found.reader.parent_pid, stream.in.number);
    cgroup_path_read((pid_t)request->pid, &found.placement);
    found.plan_flags =
        (stream.settled ? PLAN_SETTLED : 0) | (stream.holds_writes ? PLAN_WITH_WRITES : 0);
    store_note_server(supervisor, request->stream, &found.reader);
    memcpy(supervisor->exchange->payload, &found, sizeof(found));
    return 0;
}

static int find_hold(struct supervisor *supervisor, uint64_t ticket, struct hold *ret)
{
    int r = held_find(&supervisor->probes, ticket, ret);

    /* Its probe is about to do the same, and the engine must not let it go first. */
    if (r == -ETIME && (ret->flags & EVENT_KILLS) && held_kill(supervisor, ret) == 0)
        board_count_loss(supervisor->probes.board, LOSS_KILLED, 1);
    return r < 0 ? -ESTALE : 0;
}

static int recall(struct supervisor *supervisor, uint64_t ticket)
{
    __auto_type recalls = &supervisor->watchdog.recalls[SLOT_OF(ticket)];
    char *payload = supervisor->exchange->payload;
    struct hold hold;

    int r = find_hold(supervisor, ticket, &hold);
    if (r < 0)
        return r;
    recalls->count = recalls->ticket == ticket ? recalls->count + 1 : 1;
    recalls->ticket = ticket;
    if (recalls->count > MAX_RECALLS)
        return -EIO;
    if (held_len(&hold) > LINK_PAYLOAD_BYTES - sizeof(struct event))
        return -EMSGSIZE;

    const struct event event = { .ticket = ticket,
                                 .time_ns = hold.since_ns,
                                 .position = hold.position,
                                 .stream = hold.stream,
                                 .pid = hold.pid,
                                 .total_len = held_len(&hold),
                                 .len = held_len(&hold),
                                 .losses = hold.losses,
                                 .kind = hold.is_write ? EVENT_OFFERED : EVENT_READ,
                                 .flags = hold.flags & ~EVENT_OVERTAKING };
    memcpy(payload, &event, sizeof(event));
    return held_read(&hold, payload + sizeof(event)) ?: (int)(sizeof(event) + event.len);
}

static int abandon(struct supervisor *supervisor, uint64_t ticket)
{
    struct hold hold;

    int r = find_hold(supervisor, ticket, &hold);
    if (r < 0)
        return r;
    held_abandon(supervisor, &hold);
    return hold.flags & EVENT_CLOSES ? 0 : LINK_PASSED;
}

static int peek(struct supervisor *supervisor, const struct link_request *request)
{
    struct hold hold;
    int r = find_hold(supervisor, request->ticket, &hold);

    return r < 0 ? r : held_peek(supervisor, &hold, request->len, supervisor->exchange->payload);
}

static int alter(struct supervisor *supervisor, const struct link_request *request)
{
    const char *payload = supervisor->exchange->payload;
    struct hold hold;

    int r = find_hold(supervisor, request->ticket, &hold);
    if (r < 0)
        return r;
    r = held_rewrite(&hold, request->offset, (struct text){ payload, request->len });
    if (r == -ERANGE || r == -ESRCH || (r < 0 && request->may_fail))
        return r;
    outbox_post(supervisor, &hold, (struct text){ payload + request->len, request->replies_len });
    if (request->hang_up)
        held_hang_up(supervisor, &hold);
    if (r == 0 && !request->kill)
        return 0;

    if (r < 0)
        log_errno(r, "killing process %u, since its %s cannot be overwritten", hold.pid,
                  hold.is_write ? "result" : "refused call");
    return held_kill(supervisor, &hold) == 0 ? LINK_KILLED : r;
}

static int load(struct supervisor *supervisor, uint32_t stream)
{
    struct text content;
    int r = store_load(supervisor, stream, &content);

    if (r == 0 && content.len)
        memcpy(supervisor->exchange->payload, content.ptr, content.len);
    return r < 0 ? r : (int)content.len;
}

int requests_perform(struct supervisor *supervisor, const struct link_request *request)
{
    const struct text payload = { supervisor->exchange->payload, request->len };
    const struct text name = { request->name, strnlen(request->name, sizeof(request->name)) };

    if ((uint64_t)request->len + request->replies_len > LINK_PAYLOAD_BYTES)
        return -EMSGSIZE;

    switch (request->operation) {
    case LINK_RESUME:
        return resume(supervisor, request->ticket);
    case LINK_PLAN:
        return plan(supervisor, request);
    case LINK_IDENTIFY:
        return identify(supervisor, request);
    case LINK_ADOPT:
        if (!uses_stream(supervisor, request))
            return effects_named_domain(supervisor, request->stream);
        return effects_adopt(supervisor, request->stream, (pid_t)request->pid);
    case LINK_PEEK:
        return peek(supervisor, request);
    case LINK_ALTER:
        return alter(supervisor, request);
    case LINK_ATTEND:
        return 0;
    case LINK_RECALL:
        return recall(supervisor, request->ticket);
    case LINK_INTRODUCE:
        return probes_get_opening(&supervisor->probes, request->stream,
                                  (struct opening *)supervisor->exchange->payload);
    case LINK_ABANDON:
        return abandon(supervisor, request->ticket);
    case LINK_SAVE:
        return store_save(supervisor, request->stream, payload);
    case LINK_LOAD:
        return load(supervisor, request->stream);
    case LINK_SAVE_PINS:
        return pinfiles_save(supervisor, name, payload);
    case LINK_LOAD_PINS:
        return pinfiles_load(supervisor, name, supervisor->exchange->payload);
    case LINK_RESOLVE:
        if (!uses_stream(supervisor, request))
            return -ESRCH;
        return helpers_resolve(supervisor, request->stream, (pid_t)request->pid, payload,
                               request->restart);
    case LINK_PREVIEW:
        if (!uses_stream(supervisor, request))
            return -ESRCH;
        return helpers_preview(supervisor, request->stream, (pid_t)request->pid, payload,
                               request->restart);
    case LINK_PROBE_WRITES:
        if (!uses_stream(supervisor, request) || !supervisor->probes.settings->may_hold)
            return -ESRCH;
        return targets_probe_writes(supervisor, (pid_t)request->pid);
    default:
        return -EOPNOTSUPP;
    }
}

void requests_serve(struct supervisor *supervisor)
{
    int *fd = &supervisor->engine.link_fd;

    for (int i = 0; i < REQUESTS_PER_TURN; i++) {
        struct link_request request;
        ssize_t len = recv(*fd, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC);
        if (len < 0 && errno == EAGAIN)
            return;
        if (len != sizeof(request)) {
            /* It has gone, or makes no sense; either way it is replaced. */
            if (!supervisor->stopping)
                spawn_kill_engine(supervisor);
            closep(fd);
            return;
        }
        int64_t answer = requests_perform(supervisor, &request);
        if (request.operation != LINK_RESUME)
            send(*fd, &answer, sizeof(answer), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

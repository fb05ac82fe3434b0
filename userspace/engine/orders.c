#include "engine/orders.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "engine/channel.h"
#include "engine/hosts.h"

#define MAX_PACKED_BYTES (1024 * MIB)

static int load_policy(const struct engine *engine, const struct order *order, int packed_fd,
                       struct policy **ret)
{
    AUTO(policy_files_free) struct policy_files files = { 0 };
    AUTO(buf_free) struct buf packed = { 0 };
    struct policy_options options = *engine->setup.policy_options;

    options.files = &files;
    options.override = order->override;
    int r = file_read_fd(packed_fd, MAX_PACKED_BYTES, &packed);
    if (r == 0)
        r = policy_files_unpack(&files, buf_text(&packed));
    log_quiet = true; /* the supervisor has loaded it, and said all there is to say */
    if (r == 0)
        r = policy_load(&options, ret);
    log_quiet = false;
    return r;
}

/* Between two messages, so that each is judged by one policy alone. */
static bool reload(struct engine *engine, const struct order *order, int packed_fd, int client_fd)
{
    AUTO(policy_freep) struct policy *old = NULL;
    struct policy *policy = NULL;

    /* The next engine will inherit the supervisor's copy. */
    if (load_policy(engine, order, packed_fd, &policy) < 0)
        return false;
    old = engine->setup.policy;
    engine->setup.policy = policy;
    judge_set_policy(engine->judge, policy);
    engine_note_policy(engine);
    TABLE_EACH(entry, &engine->channels)
        channel_note_policy(entry->value);
    hosts_note_policy(engine);
    roster_note_reload(engine, order->reread ? RELOAD_OF_POLICY : RELOAD_OF_PINS);
    if (client_fd >= 0)
        packet_send(client_fd, TEXT("ok"), NULL, MSG_DONTWAIT);
    return true;
}

static enum document document_of(struct text request)
{
    if (text_is(request, CONTROL_INVENTORY))
        return DOCUMENT_INVENTORY;
    return text_is(request, CONTROL_SURVEY) ? DOCUMENT_SURVEY : DOCUMENT_STATUS;
}

static void serve_client(struct engine *engine, int *client_fd)
{
    AUTO(buf_free) struct buf request = { 0 }, reply = { 0 };
    const struct text verb = TEXT(CONTROL_APPROVALS);

    char *room = buf_extend(&request, CONTROL_REQUEST_BYTES);
    ssize_t len = room ? recv(*client_fd, room, request.len, MSG_DONTWAIT) : -1;
    if (len < 0)
        return;
    buf_truncate(&request, len);
    if (text_starts_with(buf_text(&request), verb))
        judge_serve_approvals(engine->judge, engine_now(), text_skip(buf_text(&request), verb.len),
                              &reply);
    else if (errands_add(&engine->errands, document_of(buf_text(&request)), client_fd))
        return;
    else
        buf_add_string(&reply, "error: too many are asking at once");
    packet_send(*client_fd, reply.len ? buf_text(&reply) : TEXT("\n"), NULL, MSG_DONTWAIT);
}

bool orders_take(struct engine *engine)
{
    struct order order;
    int fds[PACKET_FDS];
    bool well = true;

    ssize_t len =
        packet_receive(engine->setup.lifeline_fd, &order, sizeof(order), fds, MSG_DONTWAIT);
    if (len != sizeof(order))
        return len == -EAGAIN;
    if (order.kind == ORDER_RELOAD)
        well = reload(engine, &order, fds[0], fds[1]);
    else if (order.kind == ORDER_RECALL)
        orphans_suspect(engine);
    else if (order.kind == ORDER_CONTROL)
        serve_client(engine, &fds[0]);
    else
        engine_report_event(
            engine, &(struct event_report){ .event = order.event,
                                            .kind = order.event_kind,
                                            .reason = order.reason[0] ? order.reason : NULL });
    closep(&fds[0]);
    closep(&fds[1]);
    return well;
}

#include "engine/link.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define KEPT_PAYLOAD_BYTES (128 * KIB)

static int tell(struct link *link, const struct link_request *request)
{
    ssize_t len = TEMP_FAILURE_RETRY(send(link->fd, request, sizeof(*request), MSG_NOSIGNAL));

    link->broken |= len != sizeof(*request);
    return link->broken ? -ESTALE : 0;
}

static int ask(struct link *link, const struct link_request *request)
{
    int64_t answer;
    int r = tell(link, request);

    if (r < 0)
        return r;
    link->broken = TEMP_FAILURE_RETRY(recv(link->fd, &answer, sizeof(answer), 0)) != sizeof(answer);
    return link->broken ? -ESTALE : (int)answer;
}

static int ask_for_payload(struct link *link, const struct link_request *request, struct text *ret)
{
    int len = ask(link, request);
    if (len < 0)
        return len;

    link->payload_used = MAX(link->payload_used, (size_t)len);
    *ret = (struct text){ link->exchange->payload, len };
    return 0;
}

static bool put_payload(struct link *link, size_t offset, struct text bytes)
{
    if (bytes.len > LINK_PAYLOAD_BYTES - offset)
        return false;
    if (bytes.len)
        memcpy(link->exchange->payload + offset, bytes.ptr, bytes.len);
    link->payload_used = MAX(link->payload_used, offset + bytes.len);
    return true;
}

void link_attend(struct link *link)
{
    ask(link, &(struct link_request){ .operation = LINK_ATTEND });
}

void link_resume(struct link *link, uint64_t ticket)
{
    tell(link, &(struct link_request){ .operation = LINK_RESUME, .ticket = ticket });
}

void link_plan(struct link *link, uint32_t stream, enum plan plan, enum plan_flags flags,
               enum closure closure)
{
    ask(link, &(struct link_request){ .operation = LINK_PLAN,
                                      .stream = stream,
                                      .plan = plan,
                                      .plan_flags = flags,
                                      .closure = closure });
}

int link_probe_writes(struct link *link, uint32_t stream, pid_t pid)
{
    return ask(link, &(struct link_request){
                         .operation = LINK_PROBE_WRITES, .stream = stream, .pid = pid });
}

int link_adopt(struct link *link, uint32_t stream, pid_t pid)
{
    return ask(link,
               &(struct link_request){ .operation = LINK_ADOPT, .stream = stream, .pid = pid });
}

int link_identify(struct link *link, uint32_t stream, pid_t pid, struct introduction *ret)
{
    struct link_request request = { .operation = LINK_IDENTIFY, .stream = stream, .pid = pid };
    int r = ask(link, &request);

    if (r == 0)
        memcpy(ret, link->exchange->payload, sizeof(*ret));
    return r;
}

int link_peek(struct link *link, uint64_t ticket, size_t known_len, struct text *ret)
{
    struct link_request request = { .operation = LINK_PEEK, .ticket = ticket, .len = known_len };
    return ask_for_payload(link, &request, ret);
}

int link_alter(struct link *link, uint64_t ticket, const struct alteration *alteration)
{
    struct link_request request = {
        .operation = LINK_ALTER,
        .ticket = ticket,
        .offset = alteration->offset,
        .kill = alteration->kill,
        .may_fail = alteration->may_fail,
        .hang_up = alteration->hang_up,
    };

    if (put_payload(link, 0, alteration->bytes))
        request.len = alteration->bytes.len;
    else
        request.kill = true;
    if (put_payload(link, request.len, alteration->replies))
        request.replies_len = alteration->replies.len;
    return ask(link, &request);
}

int link_recall(struct link *link, uint64_t ticket, struct event *event, struct text *bytes)
{
    struct link_request request = { .operation = LINK_RECALL, .ticket = ticket };
    int r = ask_for_payload(link, &request, bytes);

    if (r < 0)
        return r;
    memcpy(event, bytes->ptr, sizeof(*event));
    *bytes = text_skip(*bytes, sizeof(*event));
    return 0;
}

int link_introduce(struct link *link, uint32_t connection, struct opening *ret)
{
    int r = ask(link, &(struct link_request){ .operation = LINK_INTRODUCE, .stream = connection });

    if (r == 0)
        memcpy(ret, link->exchange->payload, sizeof(*ret));
    return r;
}

int link_abandon(struct link *link, uint64_t ticket)
{
    return ask(link, &(struct link_request){ .operation = LINK_ABANDON, .ticket = ticket });
}

int link_save(struct link *link, uint32_t stream, struct text saved)
{
    struct link_request request = { .operation = LINK_SAVE, .stream = stream, .len = saved.len };
    return put_payload(link, 0, saved) ? ask(link, &request) : -EFBIG;
}

int link_load(struct link *link, uint32_t stream, struct text *ret)
{
    struct link_request request = { .operation = LINK_LOAD, .stream = stream };
    return ask_for_payload(link, &request, ret);
}

int link_save_pins(struct link *link, const char *name, struct text content)
{
    struct link_request request = { .operation = LINK_SAVE_PINS, .len = content.len };

    snprintf(request.name, sizeof(request.name), "%s", name);
    return put_payload(link, 0, content) ? ask(link, &request) : -EFBIG;
}

int link_load_pins(struct link *link, const char *name, struct text *ret)
{
    struct link_request request = { .operation = LINK_LOAD_PINS };

    snprintf(request.name, sizeof(request.name), "%s", name);
    return ask_for_payload(link, &request, ret);
}

int link_resolve(struct link *link, uint32_t stream, pid_t pid, struct text items, bool restart)
{
    struct link_request request = { .operation = LINK_RESOLVE,
                                    .stream = stream,
                                    .pid = pid,
                                    .len = items.len,
                                    .restart = restart };
    return put_payload(link, 0, items) ? ask(link, &request) : -EFBIG;
}

int link_preview(struct link *link, uint32_t stream, pid_t pid, struct text head,
                 struct text question, bool restart)
{
    struct link_request request = { .operation = LINK_PREVIEW,
                                    .stream = stream,
                                    .pid = pid,
                                    .len = head.len + question.len,
                                    .restart = restart };
    return put_payload(link, 0, head) && put_payload(link, head.len, question) ? ask(link, &request)
                                                                               : -EFBIG;
}

void link_trim(struct link *link)
{
    if (link->payload_used <= KEPT_PAYLOAD_BYTES)
        return;
    madvise((char *)link->exchange + KEPT_PAYLOAD_BYTES, link->payload_used - KEPT_PAYLOAD_BYTES,
            MADV_REMOVE);
    link->payload_used = 0;
}

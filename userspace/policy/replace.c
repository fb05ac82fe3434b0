#include "policy/replace.h"

#include "policy/decoy.h"
#include "policy/head_rules.h"
#include "policy/rewrite.h"

char *replace_editable_frame(struct judge *judge)
{
    const struct frame *frame = &judge->request->frame;

    if (judge->replacement.len == 0 && frame->bytes.len == frame->len)
        buf_add_text(&judge->replacement, frame->bytes);
    return judge->replacement.len ? judge->replacement.ptr : NULL;
}

static bool needs_decoy(const struct judge *judge, size_t index)
{
    return judge->request->http && judge->decisions[index].id.len &&
           !judge->members[index].envelope.is_response;
}

static bool put_decoy(struct judge *judge, size_t index, char *message, size_t len, size_t fixed)
{
    const struct decoy decoy = {
        .envelope = &judge->members[index].envelope,
        .decision = &judge->decisions[index],
        .mend = judge->members[index].mend,
        .head = judge->request->http->head,
        .nameless = head_rules_forbid_named_decoys(judge->policy, judge->request->server),
        .room = judge->request->room,
        .fixed = fixed,
    };
    return decoy_write(&decoy, message, len);
}

static bool replace_whole(const struct judge *judge, char *frame)
{
    const struct judge_request *request = judge->request;
    size_t len = request->frame.len;

    /* Ending the line here lets a server that reads lines act on the message before this one. */
    if (request->frame.hints && request->frame.hints->trailing && request->released == 0) {
        frame[0] = '\n';
        return rewrite_as_harmless(frame + 1, len - 1, 0);
    }
    return rewrite_as_harmless(frame, len, MIN(request->released, len));
}

static bool replace_member(struct judge *judge, char *frame, size_t index)
{
    const struct json_node *message = judge->members[index].envelope.message;
    size_t start = offset_of(judge, message), fixed = released_of(judge, message);

    if (needs_decoy(judge, index))
        return put_decoy(judge, index, frame + start, message->len, fixed);
    if (rewrite_has_room(message->len))
        return rewrite_as_harmless(frame + start, message->len, fixed);
    return rewrite_blank_item(frame, start, start + message->len) >= judge->request->released;
}

static bool replace_members(struct judge *judge, char *frame)
{
    for (size_t i = 0; i < judge->ruling.count; i++)
        if (is_refused(&judge->decisions[i]) && !replace_member(judge, frame, i))
            return false;
    return true;
}

static bool replace_over_http(struct judge *judge, char *frame)
{
    const struct judge_request *request = judge->request;
    size_t len = request->frame.len, fixed = MIN(request->released, len);

    if (judge->is_batch)
        return replace_members(judge, frame);
    /* What could not be read may hold requests, whose client a 202 would leave waiting. */
    if (!needs_decoy(judge, 0))
        return judge->members[0].envelope.message && rewrite_has_room(len) &&
               rewrite_as_harmless(frame, len, fixed);
    if (judge->members[0].envelope.message)
        return replace_member(judge, frame, 0);
    return put_decoy(judge, 0, frame, len, fixed);
}

/* Nothing in the frame will reach the server, so every request in it needs an answer from us. */
static void spoil(struct judge *judge, char *frame)
{
    const struct judge_request *request = judge->request;
    size_t fixed = MIN(request->released, request->frame.len);

    if (frame) {
        memcpy(frame, request->frame.bytes.ptr, fixed);
        rewrite_spoil(frame, request->frame.len, fixed);
    }
    judge->ruling.spoiled = true;
    for (size_t i = 0; i < judge->ruling.count; i++) {
        if (!is_refused(&judge->decisions[i]))
            deny_by_wire(judge, i, wire_fault(WIRE_SPOILED));
        judge->decisions[i].enforced = true;
    }
}

void replace_refused(struct judge *judge)
{
    size_t refused = 0;

    for (size_t i = 0; i < judge->ruling.count; i++)
        refused += is_refused(&judge->decisions[i]);
    if (refused == 0 || judge->request->fault || judge->request->frame.len == 0)
        return;

    char *frame = replace_editable_frame(judge);
    if (!frame) {
        if (judge->request->released || refused < judge->ruling.count)
            spoil(judge, NULL);
        return;
    }
    if (judge->request->http) {
        if (!replace_over_http(judge, frame))
            spoil(judge, frame);
        return;
    }
    if (refused == judge->ruling.count && replace_whole(judge, frame))
        return;
    if (!judge->is_batch || !replace_members(judge, frame))
        spoil(judge, frame);
}

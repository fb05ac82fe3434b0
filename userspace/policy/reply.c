#include "policy/reply.h"

#include <limits.h>

#include "wire/framer.h"

/* Bytes that each part may take, once escaped. */
#define TOOL_ROOM 200
#define POINTER_ROOM 500
#define REASON_ROOM 800
#define MEND_ROOM 1100
#define FIXED_ROOM 400 /* the envelope, the rule's id and our own words */
_Static_assert(WIRE_MAX_ID + TOOL_ROOM + POINTER_ROOM + REASON_ROOM + MEND_ROOM + FIXED_ROOM <=
                   PIPE_BUF,
               "a reply must fit one atomic write");

#define FIRST_VERSION_WITH_RESULT_TYPE "2026-07-28"

/* Adds as much of `text` as is sure to fit in `room` bytes of a JSON string. */
static void add_within(struct buf *message, struct text text, size_t room)
{
    size_t len = 0;

    while (len < text.len) {
        uint32_t c = 0;
        size_t step = utf8_decode(text_skip(text, len), &c);
        size_t cost = c < 0x20 || c >= 0x7f ? sizeof("\\u0000") - 1 : c == '"' || c == '\\' ? 2 : 1;
        if (cost > room)
            break;
        room -= cost;
        len += MAX(step, 1);
    }
    buf_add(message, text.ptr, len);
    if (len < text.len)
        buf_add_string(message, "...");
}

static void add_message(struct buf *out, const struct decision *decision, struct text mend)
{
    AUTO(buf_free) struct buf message = { 0 };

    buf_add_string(&message, "callgate refused this ");
    if (decision->tool.len) {
        buf_add_string(&message, "call to '");
        add_within(&message, decision->tool, TOOL_ROOM);
        buf_add_char(&message, '\'');
    } else {
        buf_add_string(&message, decision->is_call ? "request" : "message");
    }
    buf_printf(&message, " (rule %s", decision->rule);
    if (decision->pointer.len) {
        buf_add_string(&message, ", argument ");
        add_within(&message, decision->pointer, POINTER_ROOM);
    }
    buf_add_string(&message, "): ");
    add_within(&message, decision->reason, REASON_ROOM);
    buf_add_string(&message, message.len && message.ptr[message.len - 1] == '?' ? " " : ". ");
    add_within(&message, mend, MEND_ROOM);
    if (decision->verdict == VERDICT_KILL)
        buf_add_string(&message, " The policy also stops the server.");
    out->failed |= message.failed;
    buf_add_json_string(out, buf_text(&message));
}

/* Versions are dates, so they sort as text. */
static bool has_result_type(struct text version)
{
    struct text first = TEXT(FIRST_VERSION_WITH_RESULT_TYPE);
    return version.len >= first.len && memcmp(version.ptr, first.ptr, first.len) >= 0;
}

void reply_add(struct buf *out, const struct decision *decision, struct text mend, int error_code)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_add_text(out, decision->id.len ? decision->id : TEXT("null"));
    if (error_code) {
        buf_printf(out, ",\"error\":{\"code\":%d,\"message\":", error_code);
        add_message(out, decision, mend);
    } else {
        buf_add_string(out, ",\"result\":{\"content\":[{\"type\":\"text\",\"text\":");
        add_message(out, decision, mend);
        buf_add_string(out, "}],\"isError\":true");
        if (has_result_type(decision->protocol_version))
            buf_add_string(out, ",\"resultType\":\"complete\"");
    }
    buf_add_string(out, "}}\n");
}

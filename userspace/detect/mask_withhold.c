/* Replaces a whole response with an error of the same length. */
#include <errno.h>

#include "detect/mask_stream.h"

#define LEAST_TEXT "callgate"
#define OPENING "{\"jsonrpc\":\"2.0\",\"id\":"

struct form {
    const char *before;
    const char *after;
};

/* Clients of the older protocol ignore `resultType`, and newer ones assume it if it is missing. */
static const struct form forms[] = {
    { ",\"result\":{\"resultType\":\"complete\",\"isError\":true,"
      "\"content\":[{\"type\":\"text\",\"text\":",
      "}]}" },
    { ",\"result\":{\"isError\":true,\"content\":[{\"type\":\"text\",\"text\":", "}]}" },
    { ",\"error\":{\"code\":-32603,\"message\":", "}" },
};

static void describe_findings(struct buf *out, const struct mask_message *message)
{
    buf_add_string(out, LEAST_TEXT " withheld this result");
    for (size_t i = 0; i < message->kind_count; i++)
        buf_printf(out, "%s%s", i ? ", " : ": ", message->counts[i].kind);
}

static bool compose(struct buf *out, const struct mask_message *message, const struct form *form,
                    struct text text)
{
    buf_clear(out);
    buf_add_string(out, OPENING);
    buf_add_text(out, message->id);
    buf_add_string(out, form->before);
    buf_add_json_string(out, text);
    buf_add_string(out, form->after);
    return out->len < message->whole.len;
}

/* Prefers a shorter form to a shorter text. */
static bool fit(struct buf *out, const struct mask_progress *message, struct text text)
{
    const struct form *shortest = &forms[ARRAY_SIZE(forms) - 1];

    for (const struct form *form = forms; message->has_content && form < shortest; form++)
        if (compose(out, &message->report, form, text))
            return true;
    while (!compose(out, &message->report, shortest, text)) {
        /* A byte takes up to six when escaped. */
        size_t excess = (out->len - message->report.whole.len) / 6 + 1;
        if (text.len < strlen(LEAST_TEXT) + excess)
            return false;
        text = text_clip(text, text.len - excess);
    }
    return true;
}

int masker_withhold(struct masker *masker, const char *text)
{
    const struct mask_message *message = &masker->message.report;
    AUTO(buf_free) struct buf words = { 0 }, reply = { 0 };

    if (message->role != MASK_ROLE_RESPONSE || !message->whole.len || !message->id.len)
        return -EINVAL;
    if (text)
        buf_add_string(&words, text);
    else
        describe_findings(&words, message);
    bool fits = fit(&reply, &masker->message, buf_text(&words));
    if (words.failed || reply.failed)
        return -ENOMEM;
    if (!fits)
        return -ENOSPC;

    size_t start = message->whole.ptr - masker->view.piece;
    char *out = mempcpy(masker->view.piece + start, reply.ptr, reply.len);
    memset(out, ' ', message->whole.len - reply.len - 1);
    out[message->whole.len - reply.len - 1] = '}';
    mask_view_touch(&masker->view, start, start + message->whole.len);
    return 0;
}

/* Takes the JSON out of a stream's framing. */
#include "detect/mask.h"

#include <errno.h>

#include "detect/mask_stream.h"

#define DATA_FIELD "data:"

struct masker *masker_new(struct mask_rules *rules, enum mask_syntax syntax)
{
    struct masker *masker = calloc(1, sizeof(*masker));

    if (!masker)
        return NULL;
    masker->syntax = syntax;
    masker->view.rules = rules;
    rules->references++;
    return masker;
}

void masker_free(struct masker *masker)
{
    if (!masker)
        return;
    mask_rules_free(masker->view.rules);
    buf_free(&masker->id);
    free(masker);
}

static const char *find(const char *at, const char *end, char byte)
{
    return memchr(at, byte, end - at) ?: end;
}

static void read_lines(struct masker *masker, const char *at, const char *end)
{
    while (at < end) {
        const char *line_end = find(at, end, '\n');
        mask_json_read(masker, at, line_end);
        if (line_end == end)
            return;
        mask_json_reset(masker);
        at = line_end + 1;
    }
}

static void read_event_line(struct masker *masker, const char *at, const char *end)
{
    for (; at < end && masker->line == MASK_LINE_FIELD; at++) {
        if (masker->field_len == 0 && mask_is_one_of(*at, UTF8_BOM))
            continue;
        if (*at != DATA_FIELD[masker->field_len++])
            masker->line = MASK_LINE_OTHER;
        else if (masker->field_len == strlen(DATA_FIELD))
            masker->line = MASK_LINE_DATA_START;
    }
    if (at < end && masker->line == MASK_LINE_DATA_START) {
        at += *at == ' ';
        masker->line = MASK_LINE_DATA;
    }
    if (masker->line == MASK_LINE_DATA)
        mask_json_read(masker, at, end);
    /* Overwriting the message would take this line with it. */
    if (masker->line == MASK_LINE_OTHER)
        masker->message_start = NULL;
}

static void end_event_line(struct masker *masker)
{
    bool is_data = masker->line == MASK_LINE_DATA || masker->line == MASK_LINE_DATA_START;

    if (masker->field_len == 0)
        mask_json_reset(masker);
    else if (is_data && masker->state != MASK_STATE_STRING)
        mask_json_read(masker, "\n", &"\n"[1]);
    masker->line = MASK_LINE_FIELD;
    masker->field_len = 0;
}

static void read_events(struct masker *masker, const char *at, const char *end)
{
    const char *line_feed = find(at, end, '\n');

    while (at < end) {
        if (line_feed < at)
            line_feed = find(at, end, '\n');
        const char *line_end = find(at, line_feed, '\r');
        bool completes_crlf = masker->after_cr && line_feed == at;
        masker->after_cr = line_end < line_feed;
        read_event_line(masker, at, line_end);
        if (line_end == end)
            return;
        if (!completes_crlf)
            end_event_line(masker);
        at = line_end + 1;
    }
}

int masker_feed(struct masker *masker, char *piece, size_t len, mask_message_fn *on_message,
                void *context, struct mask_change *change)
{
    *change = (struct mask_change){ 0 };
    if (len == 0)
        return 0;
    int r = len > MASK_MAX_PIECE ? -EMSGSIZE : mask_view_start_piece(&masker->view, piece, len);
    if (r < 0)
        return r;

    masker->on_message = on_message;
    masker->context = context;
    masker->message_start = NULL;
    if (masker->syntax == MASK_SYNTAX_LINES)
        read_lines(masker, piece, piece + len);
    else if (masker->syntax == MASK_SYNTAX_SSE)
        read_events(masker, piece, piece + len);
    else
        mask_json_read(masker, piece, piece + len);
    if (masker->depth > 0)
        mask_view_end_piece(&masker->view, &masker->message.report);
    *change = masker->view.change;
    return masker->view.error;
}

const struct mask_message *masker_unfinished(struct masker *masker)
{
    if (masker->depth == 0)
        return NULL;
    mask_json_describe(masker);
    return &masker->message.report;
}

void masker_blank_rest(struct masker *masker)
{
    masker->view.blanking = masker->depth > 0;
}

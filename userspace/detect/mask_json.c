/* Follows JSON across pieces, and puts the content of each message in the view. */
#include "detect/mask_stream.h"

void mask_json_describe(struct masker *masker)
{
    struct mask_progress *message = &masker->message;

    if (message->has_outcome)
        message->report.role = MASK_ROLE_RESPONSE;
    else if (message->has_method)
        message->report.role = message->has_id ? MASK_ROLE_REQUEST : MASK_ROLE_NOTIFICATION;
    bool is_known = message->has_id && masker->id.len <= MASK_MAX_ID && !masker->id.failed;
    message->report.id = is_known ? buf_text(&masker->id) : (struct text){ 0 };
}

/* `end` is NULL if the message broke off. */
static void end_message(struct masker *masker, const char *end)
{
    struct mask_message *report = &masker->message.report;

    mask_view_end_message(&masker->view, report);
    mask_json_describe(masker);
    if (!end)
        report->role = MASK_ROLE_OTHER;
    else if (masker->message_start)
        report->whole = (struct text){ masker->message_start, end - masker->message_start };
    if (masker->on_message)
        masker->on_message(masker, report, masker->context);
    buf_clear(&masker->view.rules->originals);
    masker->message = (struct mask_progress){ 0 };
    masker->depth = 0;
    masker->after_label = masker->after_backslash = false;
    masker->state = MASK_STATE_OUTSIDE;
}

void mask_json_reset(struct masker *masker)
{
    if (masker->depth > 0)
        end_message(masker, NULL);
    masker->state = MASK_STATE_OUTSIDE;
    masker->in_batch = false;
}

static void add_joint(struct masker *masker, bool after_key)
{
    mask_view_add_context(&masker->view, after_key ? TEXT(MASK_AFTER_KEY) : TEXT(MASK_AFTER_VALUE),
                          &masker->message.report);
    masker->after_label = after_key;
}

/* A key says nothing about the strings deeper in its value, or after it. */
static void drop_label(struct masker *masker)
{
    if (masker->after_label)
        add_joint(masker, false);
}

static struct mask_level current_level(const struct masker *masker)
{
    if (masker->depth <= MASK_MAX_DEPTH)
        return masker->levels[masker->depth - 1];
    bool is_kept = masker->levels[MASK_MAX_DEPTH - 1].place == MASK_PLACE_KEPT;
    return (struct mask_level){ is_kept ? MASK_PLACE_KEPT : MASK_PLACE_DATA, false };
}

static void expect_member(struct masker *masker)
{
    struct mask_level level = current_level(masker);

    drop_label(masker);
    masker->expects_key = level.is_object;
    masker->place = level.place;
}

/* Some places are spared only for a value of the type that the protocol gives them. */
static void settle_place(struct masker *masker, char first_byte)
{
    const struct mask_progress *message = &masker->message;
    bool is_string = first_byte == '"', is_kept;

    switch (masker->place) {
    case MASK_PLACE_STRING:
        is_kept = is_string;
        break;
    case MASK_PLACE_NUMBER:
        is_kept = !mask_is_one_of(first_byte, "\"{[");
        break;
    case MASK_PLACE_URL:
        /* The method may be still to come. */
        is_kept = is_string &&
                  (!message->has_method || text_is(message->report.method, "elicitation/create"));
        break;
    case MASK_PLACE_TAG:
        if (first_byte == '{')
            masker->place = MASK_PLACE_DATA;
        return;
    default:
        return;
    }
    masker->place = is_kept ? MASK_PLACE_KEPT : MASK_PLACE_DATA;
}

static void open_container(struct masker *masker, bool is_object)
{
    bool is_scalar_place = masker->place == MASK_PLACE_ID || masker->place == MASK_PLACE_METHOD;

    settle_place(masker, is_object ? '{' : '[');
    if (masker->depth < MASK_MAX_DEPTH)
        masker->levels[masker->depth] =
            (struct mask_level){ is_scalar_place ? MASK_PLACE_KEPT : masker->place, is_object };
    masker->depth++;
    expect_member(masker);
}

static void keep(struct masker *masker, const char *at, size_t len)
{
    if (masker->sink == MASK_SINK_ID && masker->id.len <= MASK_MAX_ID)
        buf_add(&masker->id, at, MIN(len, MASK_MAX_ID + 1));
    if (masker->sink == MASK_SINK_NAME) {
        len = MIN(len, sizeof(masker->name) - masker->name_len);
        memcpy(masker->name + masker->name_len, at, len);
        masker->name_len += len;
    }
}

static struct text decode_name(struct masker *masker)
{
    struct text raw = { masker->name, masker->name_len };
    size_t len = 0;

    if (!memchr(raw.ptr, '\\', raw.len))
        return raw;
    while (raw.len > 0) {
        struct mask_escape escape = { 1, 1, { raw.ptr[0] } };
        if (raw.ptr[0] == '\\')
            escape = mask_escape_read(raw, false);
        memcpy(masker->name + len, escape.bytes, escape.len);
        len += escape.len;
        raw = text_skip(raw, escape.raw_len);
    }
    return (struct text){ masker->name, len };
}

static void end_protocol_key(struct masker *masker)
{
    struct text key = decode_name(masker);
    struct mask_progress *message = &masker->message;

    if (!mask_place_of_member(masker->place, key, &masker->place)) {
        mask_view_add_context(&masker->view, key, &message->report);
        add_joint(masker, true);
    }
    if (masker->depth == 1 && masker->place == MASK_PLACE_PAYLOAD)
        message->has_outcome = true;
    if (masker->depth == 2 && (text_is(key, "content") || text_is(key, "structuredContent")))
        message->has_content = true;
}

static void end_method(struct masker *masker)
{
    struct text method = text_clip(decode_name(masker), sizeof(masker->method));

    memcpy(masker->method, method.ptr, method.len);
    masker->message.report.method = (struct text){ masker->method, method.len };
    masker->message.has_method = true;
}

static void start_token(struct masker *masker, const char *at)
{
    bool is_string = *at == '"', is_number = *at == '-' || isdigit((uint8_t)*at);

    masker->state = is_string ? MASK_STATE_STRING : MASK_STATE_SCALAR;
    masker->expects_key &= is_string;
    masker->name_len = 0;
    settle_place(masker, *at);
    if (masker->place == MASK_PLACE_ID) {
        masker->sink = MASK_SINK_ID;
        buf_clear(&masker->id);
        keep(masker, at, is_string);
    } else if (masker->place == MASK_PLACE_KEPT || !(is_string || is_number)) {
        masker->sink = MASK_SINK_NONE;
    } else if (masker->place == MASK_PLACE_METHOD ||
               (masker->expects_key && masker->place != MASK_PLACE_DATA)) {
        masker->sink = MASK_SINK_NAME;
    } else {
        enum mask_token string =
            masker->place == MASK_PLACE_TAG ? MASK_TOKEN_TAG : MASK_TOKEN_STRING;
        masker->sink = MASK_SINK_VIEW;
        mask_view_start_token(&masker->view, masker->expects_key ? MASK_TOKEN_KEY
                                             : is_string         ? string
                                                                 : MASK_TOKEN_NUMBER);
    }
}

static void end_token(struct masker *masker)
{
    if (masker->sink == MASK_SINK_VIEW)
        add_joint(masker, masker->expects_key);
    else if (masker->sink == MASK_SINK_NAME && masker->expects_key)
        end_protocol_key(masker);
    else if (masker->sink == MASK_SINK_NAME)
        end_method(masker);
    else if (masker->sink == MASK_SINK_ID)
        masker->message.has_id = true;
    masker->expects_key = false;
    masker->state = MASK_STATE_STRUCTURE;
}

/* Returns the closing quote or `end`, at the speed of memchr() where quotes are rare. */
static const char *skip_string(struct masker *masker, const char *at, const char *end)
{
    for (at += masker->after_backslash;; at++) {
        const char *quote = memchr(at, '"', end - at) ?: end, *run = quote;
        while (run > at && run[-1] == '\\')
            run--;
        bool is_escaped = (quote - run) % 2;
        masker->after_backslash = is_escaped && quote == end;
        if (!is_escaped || quote == end)
            return quote;
        at = quote;
    }
}

static const char *read_string(struct masker *masker, const char *at, const char *end)
{
    const char *stop = masker->sink == MASK_SINK_VIEW ? mask_view_add_string(&masker->view, at, end)
                                                      : skip_string(masker, at, end);

    keep(masker, at, stop - at + (stop < end && masker->sink == MASK_SINK_ID));
    if (stop == end)
        return end;
    end_token(masker);
    return stop + 1;
}

static bool is_scalar_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '.' || byte == '-' || byte == '+';
}

static const char *read_scalar(struct masker *masker, const char *at, const char *end)
{
    const char *stop = at;

    while (stop < end && is_scalar_byte(*stop))
        stop++;
    if (masker->sink == MASK_SINK_VIEW)
        mask_view_add_number(&masker->view, at, stop);
    keep(masker, at, stop - at);
    if (stop < end)
        end_token(masker);
    return stop;
}

static const char *read_structure(struct masker *masker, const char *at)
{
    switch (*at) {
    case '{':
    case '[':
        open_container(masker, *at == '{');
        break;
    case '}':
    case ']':
        if (--masker->depth > 0)
            expect_member(masker);
        break;
    case ',':
        expect_member(masker);
        break;
    case '"':
        start_token(masker, at);
        break;
    default:
        if (!is_scalar_byte(*at))
            break;
        start_token(masker, at);
        return at;
    }
    return at + 1;
}

static void read_outside(struct masker *masker, const char *at)
{
    if (*at == '{') {
        masker->message_start = at;
        masker->state = MASK_STATE_STRUCTURE;
        masker->place = MASK_PLACE_ENVELOPE;
        open_container(masker, true);
    } else if (*at == (masker->in_batch ? ']' : '[')) {
        masker->in_batch = !masker->in_batch;
    } else if (!mask_is_one_of(*at, " \t\r\n" UTF8_BOM) && !(masker->in_batch && *at == ',')) {
        masker->state = MASK_STATE_FOREIGN;
    }
}

void mask_json_read(struct masker *masker, const char *at, const char *end)
{
    while (at < end && masker->state != MASK_STATE_FOREIGN) {
        const char *from = at;
        if (masker->state == MASK_STATE_OUTSIDE) {
            read_outside(masker, at++);
            masker->message.report.len = masker->depth;
            continue;
        }
        if (masker->state == MASK_STATE_STRING)
            at = read_string(masker, at, end);
        else if (masker->state == MASK_STATE_SCALAR)
            at = read_scalar(masker, at, end);
        else
            at = read_structure(masker, at);
        masker->message.report.len += at - from;
        if (masker->depth == 0)
            end_message(masker, at);
    }
}

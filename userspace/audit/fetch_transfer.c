#include "audit/fetch_transfer.h"

#include <errno.h>

#include "base/transfer.h"

#define MAX_REDIRECTS 5
#define MAX_URL_BYTES (8 * KIB)
#define MAX_LINE_BYTES (MAX_EVENT_ID_BYTES + sizeof("id: "))

static int out_of_memory(struct site *site)
{
    return transport_fail(site->transport, -ENOMEM, "out of memory");
}

static char *part_of(CURLU *url, CURLUPart part)
{
    char *value = NULL;

    curl_url_get(url, part, &value, CURLU_DEFAULT_PORT);
    return value;
}

static bool has_same_origin(CURLU *a, CURLU *b)
{
    static const CURLUPart parts[] = { CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO(curl_freep) char *of_a = part_of(a, parts[i]), *of_b = part_of(b, parts[i]);
        if (!of_a || !of_b || strcasecmp(of_a, of_b))
            return false;
    }
    return true;
}

/* The errors do not quote a header or the URL, since either may hold a secret. */
static int check_options(struct site *site)
{
    const struct fetch_options *options = site->options;

    for (size_t i = 0; i < options->header_count; i++) {
        const char *header = options->headers[i];
        size_t name_len = strcspn(header, ":");
        if (!header[name_len] || !is_header_token((struct text){ header, name_len }, SIZE_MAX) ||
            strpbrk(header, "\r\n"))
            return transport_fail(site->transport, -EINVAL,
                                  "header %zu is not one line of the form \"Name: value\"", i + 1);
    }
    if (options->ca_file && access(options->ca_file, R_OK) < 0)
        return transport_fail(site->transport, -errno, "cannot read %s: %s", options->ca_file,
                              strerror(errno));
    return 0;
}

int site_open(struct site *site, const char *url)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return transport_fail(site->transport, -EIO, "cannot initialise libcurl");
    site->multi = curl_multi_init();
    site->home = curl_url();
    if (!site->multi || !site->home)
        return out_of_memory(site);
    if (strncasecmp(url, "http://", strlen("http://")) &&
        strncasecmp(url, "https://", strlen("https://")))
        return transport_fail(site->transport, -EINVAL,
                              "the URL must start with http:// or https://");

    CURLUcode code = curl_url_set(site->home, CURLUPART_URL, url, 0);
    if (code != CURLUE_OK)
        return transport_fail(site->transport, -EINVAL, "the URL is malformed: %s",
                              curl_url_strerror(code));
    return check_options(site);
}

void site_close(struct site *site)
{
    curl_multi_cleanup(site->multi);
    curl_url_cleanup(site->home);
    buf_free(&site->inbox);
}

int site_follow(struct site *site, CURLU *url, struct text reference, const char *what)
{
    AUTO(freep) char *copy = strndup(reference.ptr, reference.len);
    AUTO(curl_url_cleanupp) CURLU *moved = curl_url_dup(url);

    if (!copy || !moved)
        return out_of_memory(site);
    if (!is_header_token(reference, MAX_URL_BYTES) ||
        curl_url_set(moved, CURLUPART_URL, copy, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return transport_fail(site->transport, -EPROTO, "the server's %s is not a URL", what);
    if (has_same_origin(moved, site->home))
        return curl_url_set(url, CURLUPART_URL, copy, 0) ? out_of_memory(site) : 0;
    transport_fail(site->transport, -EXDEV,
                   "the server's %s leads to another origin, and was not followed: ", what);
    transport_quote(site->transport, (struct text){ copy, strcspn(copy, "?#") });
    return -EXDEV;
}

void site_deliver(struct site *site, struct text message)
{
    uint32_t len = message.len;

    buf_add(&site->inbox, &len, sizeof(len));
    buf_add_text(&site->inbox, message);
    if (site->inbox.failed && !site->error)
        site->error = out_of_memory(site);
}

bool site_take(struct site *site, struct buf *message)
{
    uint32_t len;

    if (site->inbox.failed || site->inbox_read == site->inbox.len)
        return false;
    memcpy(&len, site->inbox.ptr + site->inbox_read, sizeof(len));
    buf_clear(message);
    buf_add(message, site->inbox.ptr + site->inbox_read + sizeof(len), len);
    site->inbox_read += sizeof(len) + len;
    if (site->inbox_read == site->inbox.len) {
        buf_clear(&site->inbox);
        site->inbox_read = 0;
    }
    return true;
}

int site_advance(struct site *site)
{
    int count, left_ms = site->error ?: transport_time_left(site->transport);

    if (left_ms < 0)
        return left_ms;
    CURLMcode code = curl_multi_poll(site->multi, NULL, 0, left_ms, NULL)
                         ?: curl_multi_perform(site->multi, &count);
    if (code != CURLM_OK)
        return transport_fail(site->transport, -EIO, "libcurl: %s", curl_multi_strerror(code));
    for (CURLMsg *news; (news = curl_multi_info_read(site->multi, &count));) {
        struct transfer *transfer = NULL;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &transfer);
        transfer->is_done = true;
        transfer->outcome = news->data.result;
    }
    return site->error;
}

static void take_event(void *context, enum answer_kind kind, struct text bytes)
{
    struct transfer *transfer = context;
    struct site *site = transfer->site;

    if (kind == ANSWER_MESSAGE)
        site_deliver(site, bytes);
    else if (kind == ANSWER_ENDPOINT && !transfer->endpoint.len)
        buf_add_text(&transfer->endpoint, bytes);
    else if (kind == ANSWER_MISSED && !site->error)
        site->error = out_of_memory(site);
}

static size_t event_limit(UNUSED void *context)
{
    return FETCH_MAX_BYTES;
}

static void note_line(struct transfer *transfer)
{
    const char *line = buf_string(&transfer->line), *value = strchrnul(line, ':');
    struct text name = { line, value - line };

    value += *value == ':';
    value += *value == ' ';
    if (transfer->line.len == 0) {
        buf_clear(&transfer->last_event_id);
        buf_add_text(&transfer->last_event_id, buf_text(&transfer->event_id));
    } else if (text_is(name, "retry")) {
        transfer->retry_ms = strtoull(value, NULL, 10);
    } else if (text_is(name, "id")) {
        buf_clear(&transfer->event_id);
        if (is_header_token(text_of(value), MAX_EVENT_ID_BYTES))
            buf_add_string(&transfer->event_id, value);
    }
}

/* The gate's reader has no use for the two fields that resuming a stream needs. */
static void note_resumption(struct transfer *transfer, struct text bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        bool ends_crlf = transfer->after_cr && bytes.ptr[i] == '\n';
        transfer->after_cr = bytes.ptr[i] == '\r';
        if (ends_crlf)
            continue;
        if (bytes.ptr[i] == '\n' || bytes.ptr[i] == '\r') {
            note_line(transfer);
            buf_clear(&transfer->line);
        } else if (transfer->line.len < MAX_LINE_BYTES) {
            buf_add_char(&transfer->line, bytes.ptr[i]);
        }
    }
}

static bool admit(struct site *site, size_t len)
{
    if (!site->error)
        site->error = transport_count(site->transport, len);
    return !site->error;
}

static size_t take_body(char *bytes, UNUSED size_t one, size_t len, void *context)
{
    struct transfer *transfer = context;

    if (!admit(transfer->site, len))
        return 0;
    if (transfer->has_events) {
        note_resumption(transfer, (struct text){ bytes, len });
        sse_feed(&transfer->sse, (struct text){ bytes, len }, &transfer->draft);
        answers_draft_copy_borrowed(&transfer->draft);
    } else {
        buf_add(&transfer->body, bytes, len);
    }
    return transfer->body.failed ? 0 : len;
}

static size_t take_head_line(char *bytes, UNUSED size_t one, size_t len, void *context)
{
    struct transfer *transfer = context;
    const char *type = NULL;
    long status = 0;

    if (!admit(transfer->site, len))
        return 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200 || transfer->status || (bytes[0] != '\r' && bytes[0] != '\n'))
        return len;
    curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);
    transfer->status = status;
    transfer->has_events = status < 300 && type && strcasestr(type, "text/event-stream") == type;
    return len;
}

static bool add_field(struct transfer *transfer, struct text field)
{
    AUTO(freep) char *line = strndup(field.ptr, field.len);

    return line && transfer_add_header(&transfer->fields, line);
}

static bool set_fields(struct transfer *transfer, const struct buf *own)
{
    const struct fetch_options *options = transfer->site->options;
    bool fits = !own->failed && add_field(transfer, TEXT("Expect:"));

    for (const char *line = buf_string(own), *end; (end = strchr(line, '\n')); line = end + 1)
        fits &= add_field(transfer, (struct text){ line, end - line });
    for (size_t i = 0; i < options->header_count; i++)
        fits &= add_field(transfer, text_of(options->headers[i]));
    return fits && !curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, transfer->fields);
}

static bool set_request(struct transfer *transfer, CURLU *url, const struct http_ask *ask)
{
    AUTO(curl_freep) char *address = part_of(url, CURLUPART_URL);
    const char *ca_file = transfer->site->options->ca_file;
    CURL *curl = transfer->curl;

    /* A named authority replaces the system's. */
    if (ca_file && (curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file) ||
                    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL)))
        return false;
    if (ask->body.len && (curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)ask->body.len) ||
                          curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, ask->body.ptr)))
        return false;
    return address && set_fields(transfer, ask->fields) && transfer_prepare(curl, address) &&
           !(curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, ask->method) ||
             curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_error) ||
             curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer) ||
             curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_head_line) ||
             curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer));
}

static int explain_failure(struct transfer *transfer)
{
    struct transport *transport = transfer->site->transport;

    transport_quote(transport,
                    text_of(*transfer->curl_error ? transfer->curl_error
                                                  : curl_easy_strerror(transfer->outcome)));
    return transfer->outcome == CURLE_COULDNT_CONNECT ? -ECONNREFUSED : -EIO;
}

static int ask_once(struct transfer *transfer, struct site *site, CURLU *url,
                    const struct http_ask *ask)
{
    int r = 0;

    transfer_free(transfer);
    transfer->site = site;
    transfer->curl = curl_easy_init();
    transfer->draft = (struct answers_draft){ { take_event, event_limit }, .context = transfer };
    if (!transfer->curl || !set_request(transfer, url, ask) ||
        curl_multi_add_handle(site->multi, transfer->curl) != CURLM_OK)
        return transport_fail(site->transport, -EIO, "cannot set up libcurl");
    while (r >= 0 && !transfer->status && !transfer->is_done)
        r = site_advance(site);
    return r < 0 || transfer->status ? r : explain_failure(transfer);
}

int transfer_start(struct transfer *transfer, struct site *site, CURLU *url,
                   const struct http_ask *ask)
{
    for (unsigned redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        int r = ask_once(transfer, site, url, ask);
        const char *location = r < 0 ? NULL : transfer_field(transfer, "Location");
        if (!location || transfer->status / 100 != 3)
            return r;
        r = site_follow(site, url, text_of(location), "redirect");
        if (r < 0)
            return r;
    }
    return transport_fail(site->transport, -ELOOP, "the server redirected more than %d times",
                          MAX_REDIRECTS);
}

int transfer_finish(struct transfer *transfer)
{
    int r = 0;

    while (r >= 0 && !transfer->is_done)
        r = site_advance(transfer->site);
    return r < 0 || transfer->outcome == CURLE_OK ? r : explain_failure(transfer);
}

const char *transfer_field(const struct transfer *transfer, const char *name)
{
    struct curl_header *field;

    return curl_easy_header(transfer->curl, name, 0, CURLH_HEADER, -1, &field) ? NULL
                                                                               : field->value;
}

void transfer_free(struct transfer *transfer)
{
    if (transfer->curl)
        curl_multi_remove_handle(transfer->site->multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->fields);
    answers_draft_discard(&transfer->draft);
    buf_free(&transfer->body);
    buf_free(&transfer->endpoint);
    buf_free(&transfer->last_event_id);
    buf_free(&transfer->line);
    buf_free(&transfer->event_id);
    *transfer = (struct transfer){ 0 };
}

#include "audit/agents.h"

#include <netdb.h>

#include "audit/merge.h"
#include "base/clock.h"
#include "base/transfer.h"

#define CONNECT_TIMEOUT_MS 5000
#define IDLE_WAIT_MS 100
#define RETRIES 3 /* an agent writes few inventories at once, and answers 503 to the rest */
#define RETRY_AFTER_NS NS_PER_S
#define SHORTEST_HIDDEN_TOKEN 8 /* a shorter one would occur by chance */

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

struct transfer {
    struct transfer *next;
    struct source *source;
    struct buf url;
    struct transfer_body body;
    struct curl_slist *connect_to;
    CURL *curl;
    unsigned retries;
    uint64_t not_before_ns;
    char error[CURL_ERROR_SIZE];
};

struct fetcher {
    struct fleet *fleet;
    const struct agents_options *options;
    struct transfer *transfers, **end; /* in the order in which they are to begin */
    struct table by_name;
    struct curl_slist *headers;
    CURLM *multi;
    unsigned running;
};

static CURLU *parse_url(const char *url)
{
    AUTO(curl_url_cleanupp) CURLU *parsed = curl_url();
    AUTO(buf_free) struct buf whole = { 0 };

    buf_printf(&whole, "%s%s", strstr(url, "://") ? "" : "http://", url);
    return parsed && !curl_url_set(parsed, CURLUPART_URL, buf_string(&whole), 0) ? MOVE(parsed)
                                                                                 : NULL;
}

/* NULL if it has no such part. */
static char *part_of(CURLU *url, CURLUPart which)
{
    char *part = NULL;

    return url && !curl_url_get(url, which, &part, 0) ? part : NULL;
}

const char *agents_check_url(const char *url)
{
    AUTO(curl_url_cleanupp) CURLU *parsed = parse_url(url);
    AUTO(curl_freep) char *scheme = part_of(parsed, CURLUPART_SCHEME);
    AUTO(curl_freep) char *user = part_of(parsed, CURLUPART_USER);

    if (!scheme || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
        return "expected HOST:PORT, or an http or https URL";
    return user ? "a URL may not hold credentials; use --token-file" : NULL;
}

void buf_add_public_url(struct buf *out, const char *url)
{
    static const CURLUPart secret[] = { CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                        CURLUPART_FRAGMENT };
    AUTO(curl_url_cleanupp) CURLU *parsed = parse_url(url);

    for (size_t i = 0; parsed && i < ARRAY_SIZE(secret); i++)
        curl_url_set(parsed, secret[i], NULL, 0);
    AUTO(curl_freep) char *shown = part_of(parsed, CURLUPART_URL);
    buf_add_string(out, shown ? shown : "(not a URL)");
}

static void enqueue(struct fetcher *fetcher, struct transfer *transfer)
{
    *fetcher->end = transfer;
    fetcher->end = &transfer->next;
}

/* NULL if it is there already. With `address`, the URL's host still names it to HTTP and TLS. */
static struct transfer *add_transfer(struct fetcher *fetcher, const char *url, const char *address)
{
    AUTO(buf_free) struct buf name = { 0 }, key = { 0 }, route = { 0 };
    struct fleet *fleet = fetcher->fleet;

    buf_printf(&key, "%s %s", url, address ? address : "");
    if (table_get(&fetcher->by_name, buf_text(&key)))
        return NULL;
    buf_add_public_url(&name, url);
    if (address)
        buf_printf(&name, " at %s", address);

    struct source *source = fleet_add_source(fleet, SOURCE_AGENT, buf_text(&name));
    struct transfer *transfer = fleet_alloc(fleet, 1, sizeof(*transfer));
    if (fleet->failed)
        return NULL;
    transfer->source = source;
    enqueue(fetcher, transfer);
    buf_add_string(&transfer->url, url);
    if (address) {
        buf_printf(&route, strchr(address, ':') ? "::[%s]:" : "::%s:", address);
        transfer->connect_to = curl_slist_append(NULL, buf_string(&route));
        fleet->failed |= route.failed || !transfer->connect_to;
    }
    fleet->failed |= key.failed || table_put(&fetcher->by_name, buf_text(&key), transfer) < 0;
    return transfer;
}

static void add_each_address(struct fetcher *fetcher, const char *url, const char *host)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    AUTO(freeaddrinfop) struct addrinfo *found = NULL;
    char address[NI_MAXHOST];

    int r = getaddrinfo(host, NULL, &hints, &found);
    for (const struct addrinfo *each = found; each && r == 0; each = each->ai_next) {
        r = getnameinfo(each->ai_addr, each->ai_addrlen, address, sizeof(address), NULL, 0,
                        NI_NUMERICHOST);
        if (r == 0)
            add_transfer(fetcher, url, strcmp(address, host) == 0 ? NULL : address);
    }
    struct transfer *failed = r ? add_transfer(fetcher, url, NULL) : NULL;
    if (failed)
        fleet_note_problem(fetcher->fleet, failed->source, "cannot resolve %s: %s", host,
                           gai_strerror(r));
}

static void add_agent(struct fetcher *fetcher, const char *given)
{
    AUTO(curl_url_cleanupp) CURLU *parsed = parse_url(given);
    AUTO(curl_freep) char *path = part_of(parsed, CURLUPART_PATH);
    AUTO(curl_freep) char *host = part_of(parsed, CURLUPART_HOST);

    if (path && strcmp(path, "/") == 0)
        curl_url_set(parsed, CURLUPART_PATH, "/inventory", 0);
    AUTO(curl_freep) char *url = part_of(parsed, CURLUPART_URL);
    if (!url || !host)
        fetcher->fleet->failed = true;
    else if (fetcher->options->all_addresses && host[0] != '[')
        add_each_address(fetcher, url, host);
    else
        add_transfer(fetcher, url, NULL);
}

/* Sees the bytes after decompression. */
static bool configure(const struct fetcher *fetcher, struct transfer *transfer)
{
    const struct agents_options *options = fetcher->options;
    long timeout_ms = (long)MAX(options->timeout_ns / NS_PER_MS, 1);
    CURL *curl = transfer->curl;

    transfer->body.limit = MERGE_MAX_BYTES;
    return transfer_prepare(curl, buf_string(&transfer->url)) &&
           transfer_collect(curl, &transfer->body) &&
           !(curl_easy_setopt(curl, CURLOPT_CONNECT_TO, transfer->connect_to) ||
             curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fetcher->headers) ||
             curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "") ||
             (options->ca_file && (curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file) ||
                                   curl_easy_setopt(curl, CURLOPT_CAPATH, NULL))) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms) ||
             curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS) ||
             curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB)) ||
             curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error) ||
             curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer));
}

static void begin(struct fetcher *fetcher, struct transfer *transfer)
{
    if (transfer->source->problem.len)
        return;
    transfer->curl = curl_easy_init();
    if (transfer->curl && configure(fetcher, transfer) &&
        curl_multi_add_handle(fetcher->multi, transfer->curl) == CURLM_OK)
        fetcher->running++;
    else
        fleet_note_problem(fetcher->fleet, transfer->source, "the request could not be set up");
}

static void release(struct fetcher *fetcher, struct transfer *transfer)
{
    if (transfer->curl)
        curl_multi_remove_handle(fetcher->multi, transfer->curl);
    curl_easy_cleanup(MOVE(transfer->curl));
    curl_slist_free_all(MOVE(transfer->connect_to));
    buf_free(&transfer->url);
    buf_free(&transfer->body.bytes);
}

/* Whatever answers may repeat the request, and reports are passed around. */
static void hide_token(char *bytes, size_t len, struct text token)
{
    if (token.len < SHORTEST_HIDDEN_TOKEN || !len)
        return;
    for (char *at = bytes; (at = memmem(at, bytes + len - at, token.ptr, token.len));
         at += token.len)
        memset(at, '*', token.len);
}

static const char *advice_on(long status, bool has_token)
{
    if (status == 403)
        return "; an agent with --listen-cert wants https";
    if (status == 401)
        return has_token ? "; it does not accept the token" : "; give --token-file";
    if (status == 404)
        return "; does the agent have --inventory-token?";
    return status / 100 == 3 ? "; redirects are not followed" : "";
}

/* Queues a copy, which takes over the URL. */
static void try_later(struct fetcher *fetcher, struct transfer *transfer)
{
    struct transfer *again = fleet_alloc(fetcher->fleet, 1, sizeof(*again));

    if (!again)
        return;
    *again = (struct transfer){ .source = transfer->source,
                                .url = transfer->url,
                                .connect_to = MOVE(transfer->connect_to),
                                .retries = transfer->retries + 1,
                                .not_before_ns = monotonic_ns() + RETRY_AFTER_NS };
    transfer->url = (struct buf){ 0 };
    enqueue(fetcher, again);
}

static void take_answer(struct fetcher *fetcher, struct transfer *transfer, CURLcode code)
{
    struct text token = fetcher->options->token;
    struct source *source = transfer->source;
    struct fleet *fleet = fetcher->fleet;
    long status = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    hide_token(transfer->body.bytes.ptr, transfer->body.bytes.len, token);
    hide_token(transfer->error, strlen(transfer->error), token);
    if (status == 503 && transfer->retries < RETRIES)
        try_later(fetcher, transfer);
    else if (status > 200)
        fleet_note_problem(fleet, source, "it answered HTTP %ld%s", status,
                           advice_on(status, token.len));
    else if (code == CURLE_WRITE_ERROR)
        fleet_note_problem(fleet, source, "its answer is over %zu MiB", MERGE_MAX_BYTES / MIB);
    else if (code == CURLE_OPERATION_TIMEDOUT)
        fleet_note_problem(fleet, source, "it did not answer in time");
    else if (code == CURLE_COULDNT_CONNECT)
        fleet_note_problem(fleet, source, "cannot connect");
    else if (code != CURLE_OK)
        fleet_note_problem(fleet, source, "%s",
                           transfer->error[0] ? transfer->error : curl_easy_strerror(code));
    else
        merge_inventory(fleet, source, buf_text(&transfer->body.bytes));
}

static bool may_begin(const struct fetcher *fetcher, const struct transfer *transfer)
{
    return transfer && fetcher->running < fetcher->options->parallel &&
           transfer->not_before_ns <= monotonic_ns();
}

static void run(struct fetcher *fetcher)
{
    struct transfer **waiting = &fetcher->transfers;
    int count;

    while (!fetcher->fleet->failed && (*waiting || fetcher->running)) {
        for (; may_begin(fetcher, *waiting); waiting = &(*waiting)->next)
            begin(fetcher, *waiting);
        unsigned before = fetcher->running;
        fetcher->fleet->failed |= curl_multi_perform(fetcher->multi, &count) != CURLM_OK;
        for (CURLMsg *done; (done = curl_multi_info_read(fetcher->multi, &count));) {
            char *transfer = NULL;
            curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &transfer);
            take_answer(fetcher, (struct transfer *)transfer, done->data.result);
            release(fetcher, (struct transfer *)transfer);
            fetcher->running--;
        }
        if (fetcher->running == before)
            curl_multi_poll(fetcher->multi, NULL, 0, IDLE_WAIT_MS, NULL);
    }
}

void agents_fetch(struct fleet *fleet, const char *const *urls, size_t count,
                  const struct agents_options *options)
{
    struct fetcher fetcher = { .fleet = fleet, .options = options, .end = &fetcher.transfers };
    AUTO(buf_free) struct buf header = { 0 };

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fleet->failed = true;
        return;
    }
    if (options->token.len) {
        buf_printf(&header, "Authorization: Bearer %.*s", TEXT_ARGS(options->token));
        fetcher.headers = curl_slist_append(NULL, buf_string(&header));
        fleet->failed |= header.failed || !fetcher.headers;
    }
    fetcher.multi = curl_multi_init();
    fleet->failed |= !fetcher.multi;
    for (size_t i = 0; i < count; i++)
        add_agent(&fetcher, urls[i]);
    run(&fetcher);

    for (struct transfer *transfer = fetcher.transfers; transfer; transfer = transfer->next)
        release(&fetcher, transfer);
    table_free(&fetcher.by_name);
    curl_multi_cleanup(fetcher.multi);
    curl_slist_free_all(fetcher.headers);
    curl_global_cleanup();
}

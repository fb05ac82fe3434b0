/* Just enough HTTP/1.1 for a scraper and a probe: one request a connection, and no waiting on any.
 */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "export/metrics.h"
#include "export/worker.h"

#define MAX_CLIENTS 32
#define MAX_HEAD (16 * KIB)
#define PATIENCE_NS (10 * NS_PER_S)
#define EXPIRY_CHECK_MS 1000
#define ACCEPT_PAUSE_MS 100

enum phase {
    PHASE_VACANT,
    PHASE_READING,
    PHASE_WRITING,
    PHASE_DRAINING, /* closing with input unread would reset the connection, reply and all */
};

struct client {
    enum phase phase;
    int fd;
    uint64_t arrival_ns;
    struct buf bytes; /* the request so far, and then the rest of the response */
};

struct listener {
    const struct metrics *metrics;
    int fd;
    struct client clients[MAX_CLIENTS];
};

static void dismiss(struct client *client)
{
    if (client->phase != PHASE_VACANT)
        close(client->fd);
    buf_free(&client->bytes);
    *client = (struct client){ 0 };
}

/* Splits off what comes before the next of `separators`, and drops that one. */
static struct text next_word(struct text *rest, const char *separators)
{
    struct text word = { rest->ptr, 0 };

    while (word.len < rest->len && !strchr(separators, rest->ptr[word.len]))
        word.len++;
    *rest = text_skip(*rest, MIN(word.len + 1, rest->len));
    return word;
}

/* Returns the status. */
static const char *route(const struct metrics *metrics, struct text head, struct buf *body)
{
    struct text line = next_word(&head, "\r\n");
    struct text method = next_word(&line, " "), target = next_word(&line, " ");
    struct text path = next_word(&target, "?");

    if (!text_is(line, "HTTP/1.1") && !text_is(line, "HTTP/1.0"))
        return "400 Bad Request";
    if (!text_is(method, "GET") && !text_is(method, "HEAD"))
        return "405 Method Not Allowed";
    if (text_is(path, "/metrics")) {
        metrics_add_text(metrics, body);
        return "200 OK";
    }
    if (text_is(path, "/readyz"))
        return metrics_is_ready(metrics) ? "200 OK" : "503 Service Unavailable";
    return text_is(path, "/healthz") ? "200 OK" : "404 Not Found";
}

static void respond(const struct metrics *metrics, struct client *client, bool head_is_whole)
{
    AUTO(buf_free) struct buf body = { 0 };
    struct text head = buf_text(&client->bytes);
    const char *status =
        head_is_whole ? route(metrics, head, &body) : "431 Request Header Fields Too Large";
    bool wants_body = !text_starts_with(head, TEXT("HEAD "));
    bool is_exposition = body.len > 0;

    if (!is_exposition)
        buf_printf(&body, "%s\n", status);
    buf_clear(&client->bytes);
    buf_printf(&client->bytes,
               "HTTP/1.1 %s\r\nContent-Type: text/plain;%s charset=utf-8\r\n"
               "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
               status, is_exposition ? " version=0.0.4;" : "", body.len,
               wants_body ? buf_string(&body) : "");
    client->phase = PHASE_WRITING;
    if (body.failed || client->bytes.failed)
        dismiss(client);
}

static bool has_blank_line(const struct buf *head)
{
    return memmem(head->ptr, head->len, "\n\r\n", 3) || memmem(head->ptr, head->len, "\n\n", 2);
}

static void receive(const struct metrics *metrics, struct client *client)
{
    char block[4 * KIB];
    ssize_t len = recv(client->fd, block, sizeof(block), 0);

    if (len > 0 && client->phase == PHASE_READING)
        buf_add(&client->bytes, block, len);
    if (len == 0 || (len < 0 && errno != EAGAIN) || client->bytes.failed) {
        dismiss(client);
    } else if (client->bytes.len) {
        bool whole = has_blank_line(&client->bytes);
        if (whole || client->bytes.len >= MAX_HEAD)
            respond(metrics, client, whole);
    }
}

static void transmit(struct client *client)
{
    ssize_t len = send(client->fd, client->bytes.ptr, client->bytes.len, MSG_NOSIGNAL);

    if (len < 0) {
        if (errno != EAGAIN)
            dismiss(client);
        return;
    }
    buf_drop_front(&client->bytes, len);
    if (client->bytes.len == 0) {
        shutdown(client->fd, SHUT_WR);
        client->phase = PHASE_DRAINING;
    }
}

/* When all places are taken the oldest client goes, so idle ones cannot keep a probe out. */
static void admit(struct listener *listener)
{
    struct client *oldest = listener->clients;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0) {
        /* Out of descriptors, say, the socket stays readable. */
        if (errno != EAGAIN && errno != ECONNABORTED)
            poll(NULL, 0, ACCEPT_PAUSE_MS);
        return;
    }
    for (size_t i = 1; i < MAX_CLIENTS; i++)
        if (listener->clients[i].arrival_ns < oldest->arrival_ns)
            oldest = &listener->clients[i];
    dismiss(oldest);
    *oldest = (struct client){ .phase = PHASE_READING, .fd = fd, .arrival_ns = monotonic_ns() };
}

static void take_turn(struct listener *listener)
{
    struct pollfd watched[MAX_CLIENTS + 1];
    int timeout_ms = -1;

    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        const struct client *client = &listener->clients[i];
        watched[i] = (struct pollfd){ .fd = client->phase == PHASE_VACANT ? -1 : client->fd,
                                      .events = client->phase == PHASE_WRITING ? POLLOUT : POLLIN };
        if (client->phase != PHASE_VACANT)
            timeout_ms = EXPIRY_CHECK_MS;
    }
    watched[MAX_CLIENTS] = (struct pollfd){ .fd = listener->fd, .events = POLLIN };
    poll(watched, ARRAY_SIZE(watched), timeout_ms);

    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        struct client *client = &listener->clients[i];
        if (watched[i].revents && client->phase != PHASE_WRITING)
            receive(listener->metrics, client);
        if (client->phase == PHASE_WRITING)
            transmit(client);
        if (client->phase != PHASE_VACANT && monotonic_ns() - client->arrival_ns > PATIENCE_NS)
            dismiss(client);
    }
    if (watched[MAX_CLIENTS].revents)
        admit(listener);
}

static void *run(void *listener)
{
    for (;;)
        take_turn(listener);
    return NULL;
}

int metrics_serve(struct metrics *metrics, int listen_fd)
{
    struct listener *listener = calloc(1, sizeof(*listener));
    pthread_t thread;

    if (!listener)
        return -ENOMEM;
    listener->metrics = metrics;
    listener->fd = listen_fd;
    int r = worker_start(&thread, run, listener);
    if (r < 0)
        free(listener);
    return r < 0 ? r : -pthread_detach(thread);
}

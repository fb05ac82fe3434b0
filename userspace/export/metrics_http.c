/* The connections to --listen: one request on each, and no waiting on any. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "export/caller.h"
#include "export/metrics_routes.h"
#include "export/worker.h"

#define MAX_CLIENTS 64
#define MAX_RELAYS 8
#define MAX_HEAD (16 * KIB) /* also the most in a TLS record, so a read leaves none behind */
#define MAX_PACKET (128 * KIB)
#define PATIENCE_NS (10 * NS_PER_S)
#define EXPIRY_CHECK_MS 1000
#define ACCEPT_PAUSE_MS 100

enum phase {
    PHASE_VACANT,
    PHASE_READING,
    PHASE_FETCHING, /* the next packet of the inventory */
    PHASE_WRITING,
    PHASE_DRAINING, /* closing with input unread would reset the connection, reply and all */
};

struct client {
    enum phase phase;
    struct caller caller;
    uint64_t since_ns; /* its arrival, or the last packet of its inventory */
    struct buf bytes;  /* the request so far, and then the rest of the response */
    int source_fd;     /* of the inventory, while more is to come */
    bool chunked;
};

struct listener {
    struct site site;
    int fd;
    struct client clients[MAX_CLIENTS];
    char block[MAX_PACKET];
};

static void dismiss(struct client *client)
{
    if (client->phase != PHASE_VACANT) {
        caller_close(&client->caller);
        closep(&client->source_fd);
    }
    buf_free(&client->bytes);
    *client = (struct client){ 0 };
}

static bool is_relay(const struct client *client)
{
    return client->phase != PHASE_VACANT && client->source_fd >= 0;
}

static bool order_inventory(struct listener *listener, struct client *client)
{
    AUTO(closep) int ours = -1, theirs = -1;
    size_t relays = 0;

    for (size_t i = 0; i < MAX_CLIENTS; i++)
        relays += is_relay(&listener->clients[i]);
    if (relays == MAX_RELAYS || packet_pair(&ours, &theirs) < 0 ||
        packet_send(listener->site.door_fd, TEXT("?"), (int[]){ theirs, -1 }, MSG_DONTWAIT) < 0)
        return false;
    client->source_fd = MOVE_FD(ours);
    /* Megabytes in the kernel would make a slow reader look like one that has stalled. */
    setsockopt(client->caller.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ MAX_PACKET },
               sizeof(int));
    return true;
}

static void turn_away(struct client *client)
{
    buf_clear(&client->bytes);
    site_add_busy(&client->bytes);
    client->phase = PHASE_WRITING;
}

static void respond(struct listener *listener, struct client *client, bool head_is_whole)
{
    AUTO(buf_free) struct buf head = client->bytes;
    enum response response = RESPONSE_WHOLE;

    client->bytes = (struct buf){ 0 };
    if (head_is_whole)
        response = site_respond(&listener->site, buf_text(&head), client->caller.tls != NULL,
                                &client->bytes);
    else
        site_add_too_large(&client->bytes);
    client->chunked = response == RESPONSE_INVENTORY_CHUNKED;
    client->phase = response == RESPONSE_WHOLE ? PHASE_WRITING : PHASE_FETCHING;
    if (client->phase == PHASE_FETCHING && !order_inventory(listener, client))
        turn_away(client);
}

static bool has_blank_line(const struct buf *head)
{
    return memmem(head->ptr, head->len, "\n\r\n", 3) || memmem(head->ptr, head->len, "\n\n", 2);
}

static void receive(struct listener *listener, struct client *client)
{
    ssize_t len =
        caller_receive(&client->caller, listener->site.access.tls, listener->block, MAX_HEAD);

    if (len < 0 && len != -EAGAIN)
        dismiss(client);
    if (len < 0 || client->phase != PHASE_READING)
        return;
    buf_add(&client->bytes, listener->block, len);
    bool whole = !client->bytes.failed && has_blank_line(&client->bytes);
    if (whole || client->bytes.len >= MAX_HEAD)
        respond(listener, client, whole);
}

/* The head of the response waits for the first packet, so that a refusal can take its place. */
static void fetch(struct listener *listener, struct client *client)
{
    ssize_t len = recv(client->source_fd, listener->block, MAX_PACKET, MSG_DONTWAIT);

    if (len < 0 && errno == EAGAIN)
        return;
    bool is_last = len > 0 && listener->block[len - 1] == '\n';
    if (len <= 0 || is_last)
        closep(&client->source_fd);
    if (len <= 0) {
        (client->bytes.len ? turn_away : dismiss)(client);
        return;
    }
    if (client->chunked)
        buf_printf(&client->bytes, "%zx\r\n", (size_t)len);
    buf_add(&client->bytes, listener->block, len);
    if (client->chunked)
        buf_add_string(&client->bytes, is_last ? "\r\n0\r\n\r\n" : "\r\n");
    client->since_ns = monotonic_ns();
    client->phase = PHASE_WRITING;
}

static void transmit(struct client *client)
{
    while (client->bytes.len) {
        ssize_t len = caller_send(&client->caller, buf_text(&client->bytes));
        if (len < 0) {
            if (len != -EAGAIN)
                dismiss(client);
            return;
        }
        buf_drop_front(&client->bytes, len);
    }
    client->phase = is_relay(client) ? PHASE_FETCHING : PHASE_DRAINING;
    if (client->phase == PHASE_DRAINING)
        caller_finish(&client->caller);
}

static void serve(struct listener *listener, struct client *client)
{
    if (client->phase == PHASE_FETCHING)
        fetch(listener, client);
    else if (client->phase != PHASE_WRITING)
        receive(listener, client);
    if (client->bytes.failed)
        dismiss(client);
    if (client->phase == PHASE_WRITING)
        transmit(client);
}

/* When all places are taken the oldest client goes, so idle ones cannot keep a probe out. The few
 * that are being sent the inventory have shown the token, and stay. */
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
    for (struct client *client = oldest; client < listener->clients + MAX_CLIENTS; client++)
        if (is_relay(oldest) || (!is_relay(client) && client->since_ns < oldest->since_ns))
            oldest = client;
    dismiss(oldest);
    *oldest = (struct client){ .phase = PHASE_READING,
                               .caller = { .fd = fd, .awaited = POLLIN },
                               .since_ns = monotonic_ns(),
                               .source_fd = -1 };
}

static struct pollfd awaited_by(const struct client *client)
{
    if (client->phase == PHASE_FETCHING)
        return (struct pollfd){ .fd = client->source_fd, .events = POLLIN };
    return (struct pollfd){ .fd = client->phase == PHASE_VACANT ? -1 : client->caller.fd,
                            .events = client->caller.awaited };
}

static void take_turn(struct listener *listener)
{
    struct pollfd watched[MAX_CLIENTS + 1];
    int timeout_ms = -1;

    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        watched[i] = awaited_by(&listener->clients[i]);
        if (watched[i].fd >= 0)
            timeout_ms = EXPIRY_CHECK_MS;
    }
    watched[MAX_CLIENTS] = (struct pollfd){ .fd = listener->fd, .events = POLLIN };
    poll(watched, ARRAY_SIZE(watched), timeout_ms);

    access_refresh(&listener->site.access);
    for (size_t i = 0; i < MAX_CLIENTS; i++) {
        struct client *client = &listener->clients[i];
        if (watched[i].revents)
            serve(listener, client);
        if (client->phase != PHASE_VACANT && monotonic_ns() - client->since_ns > PATIENCE_NS)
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

int metrics_serve(struct metrics *metrics, int listen_fd, const struct access *access, int door_fd)
{
    struct listener *listener = calloc(1, sizeof(*listener));
    pthread_t thread;

    if (!listener)
        return -ENOMEM;
    listener->site = (struct site){ metrics, { .access = access }, door_fd };
    listener->fd = listen_fd;
    int r = worker_start(&thread, run, listener);
    if (r < 0)
        free(listener);
    return r < 0 ? r : -pthread_detach(thread);
}

/* One accepted connection, or the plaintext of one. Its reads go through the HTTP decoder, and each
 * request is judged no later than the read that lets a server act on it. */
#pragma once

#include "engine/feed.h"
#include "engine/hosts.h"
#include "engine/patches.h"
#include "wire/http.h"

enum course {
    COURSE_SEEKING, /* the start of a request */
    COURSE_FOLLOWING,
    COURSE_IGNORING,
    COURSE_ENDING, /* nothing more reaches the server */
};

struct connection {
    struct feed feed;
    struct host *host;
    struct listener *listener;
    struct peer peer;
    struct advice advice;

    enum course course;
    struct http *http;
    uint64_t decoded; /* the position that the decoder has reached */
    bool fresh;       /* it has been seen from its first byte */
    bool on_trial;    /* picked up later, and the server has yet to show that we read it rightly */
    bool in_doubt;    /* on trial, it has carried bytes in which a request could hide */
    bool wants_mcp_tunnel;
    bool out_of_memory; /* for a request */
    bool reported_unsynced;
    bool responses_lost;
    unsigned reads_sought;

    LIST_HEAD(, request) requests;
    STAILQ_HEAD(, request) ready; /* to be judged, in order */
    struct buf spans;             /* of struct body_span, for the read in hand */
    struct patches patches;
    struct patches out_patches; /* kept until the kernel has taken those bytes */
    uint64_t written;           /* the position that the decoder has reached in writes */
    struct outflow *outflow;    /* while a write is being decoded */
    size_t requests_memory;
    size_t charged;
};

void connections_take_event(struct engine *engine, const struct event *event, struct text bytes);
void connections_note_exit(struct engine *engine, const struct host *host);
void connections_tick(struct engine *engine, uint64_t now_ns);

static inline const struct policy_server *connection_entry(const struct connection *connection)
{
    return connection->host->program.entry;
}

/* Whether what cannot be read on it is refused, and gaps in it are reported. */
static inline bool connection_is_gated(const struct connection *connection)
{
    return connection->advice.hold || connection->host->proven ||
           program_is_named(&connection->host->program);
}

void connection_note_mcp(struct connection *connection);
void connection_note_proof(struct connection *connection);

/* Makes the changes since `mark` in the held read. Returns as link_alter(). */
int connection_alter(struct connection *connection, struct piece *piece, size_t mark, bool kill);

/* Spoils all from `position` on, and has the server see the connection's end. */
int connection_end(struct connection *connection, struct piece *piece, uint64_t position,
                   bool kill);

/* Drops the decoder, and with it the requests. */
void connection_set_course(struct connection *connection, enum course course);

/* Brings its share of the budget up to date. */
void connection_charge(struct connection *connection);

/* The calls that a server has been given and has yet to answer, so that what it does meanwhile can
 * be put down to them. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "base/table.h"
#include "export/report.h"
#include "policy/policy.h"
#include "wire/framer.h"
#include "json/json.h"

#define FLIGHTS_PER_SERVER 256
#define FLIGHTS_IN_ALL 16384
#define FLIGHT_MAX_AGE_NS (600 * NS_PER_S)
#define FLIGHT_MAX_EFFECTS 64 /* allowed ones, and again refused ones */

struct engine;

/* The effects that have been reported, each as a hash. */
struct tally {
    uint64_t seen[2][FLIGHT_MAX_EFFECTS]; /* by whether they were refused */
    size_t count[2];
    uint64_t dropped;
};

/* Over HTTP, ids are unique only within one of these. Neither is ever followed. */
struct flight_path {
    const void *session;
    const void *exchange; /* whose response has the answer; NULL if that comes on another */
};

struct flight {
    TAILQ_ENTRY(flight) by_age;
    struct flight_path path;
    uint64_t key; /* of its id */
    uint64_t start_ns;
    struct trace_context trace;
    struct tally *tally; /* NULL until it has an effect */
    struct text tool, id;
    char texts[];
};

/* What a server's reports say of it. */
struct flights_owner {
    struct report_source source;
    const struct policy_server *entry;
    struct standing *standing;
};

/* One stream's or one host's. */
struct flights {
    struct engine *engine;
    struct flights_owner (*describe)(const struct flights *flights);
    uint32_t domain;      /* 0 until it is known to be a server */
    pid_t reader;         /* whose domain that is */
    struct flights *next; /* of the same domain */
    TAILQ_HEAD(flight_list, flight) list;
    size_t count;
    struct tally *idle; /* of refusals while no call was in flight */

    /* On stdio. */
    struct framer *output;
    bool mid_line;
};

/* The engine's. All zeroes is empty. */
struct airspace {
    struct table domains; /* the first struct flights of each */
    size_t count;
    struct json_doc doc;
    struct buf scratch;
    struct buf postponed; /* see effects.c */
    uint64_t idle_since_ns;
};

void flights_init(struct flights *flights, struct engine *engine,
                  struct flights_owner (*describe)(const struct flights *flights));
void flights_free(struct flights *flights);

/* Has the supervisor put the process under its `effects`. Call it before a request is released. */
void flights_note_server(struct flights *flights, uint32_t stream, pid_t pid);

/* Starts a flight if the decision lets a call reach the server. */
void flights_note_decision(struct flights *flights, const struct decision *decision,
                           struct trace_context trace, struct flight_path path, uint64_t read_ns);

/* Ends the flights that a message from the client, or a batch, cancels. */
void flights_note_input(struct flights *flights, const void *session,
                        const struct decision *decisions, size_t count, struct text message);

/* Each of the rest takes the time of the write, and ends the flights that it answers. */

/* Stdio: any piece of the output, of which nothing is kept. */
void flights_note_output(struct flights *flights, struct text bytes, uint64_t time_ns);
void flights_note_lost_output(struct flights *flights, uint64_t time_ns);

/* HTTP: a whole message, and the end of all hope for an exchange. */
void flights_note_message(struct flights *flights, struct flight_path path, struct text message,
                          uint64_t time_ns);
void flights_end_exchange(struct flights *flights, const void *exchange, uint64_t time_ns);

/* The exchange's calls will be answered on the session's own stream. */
void flights_detach(struct flights *flights, const void *exchange);
bool flights_have_detached(const struct flights *flights, const void *session);

/* Ends those that are too old. */
void flights_tick(struct engine *engine, uint64_t now_ns);

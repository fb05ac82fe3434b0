/* An MCP server over HTTP: one program at one port or socket, however many processes it has. */
#pragma once

#include "engine/program.h"
#include "engine/standing.h"

#define LISTENER_PATHS 16

struct listener_key {
    uint64_t place;
    uint64_t workload;
    uint64_t container;
    uint64_t port;
};

struct listener {
    struct engine *engine;
    struct listener_key key;
    size_t users;
    struct program program; /* as its first process was */
    char address[128];
    bool proven; /* to be an MCP server */
    bool tls;
    bool speaks_http;
    struct standing standing;

    /* Hashes of the paths at which it has answered MCP. */
    uint64_t paths[LISTENER_PATHS];
    size_t path_count;

    struct table visits;  /* by session id, or by caller */
    struct table lenders; /* the latest visit to be shown tools, by credential */
    struct visit *latest_lender;
};

/* With one more user. NULL if memory has run out. */
struct listener *listener_take(struct engine *engine, const struct program *program,
                               const struct opening *opening);
void listener_put(struct listener *listener);

void listener_note_proof(struct listener *listener);
void listener_note_policy(struct listener *listener);

void listener_note_path(struct listener *listener, struct text target);
bool listener_knows_path(const struct listener *listener, struct text target);

/* Its latest contracts are kept for the next engine under the host that learned them. */
void listener_save(struct listener *listener, uint32_t host);
void listener_restore(struct listener *listener, uint32_t host);

/* With `once`, only the first of its kind is a record. */
void listener_report_gap(struct listener *listener, const char *kind, const char *reason,
                         bool once);

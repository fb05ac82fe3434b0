/* What each running client has done, across all of its sessions on this node. */
#pragma once

#include "policy/ledger.h"

#define CLIENTS_MAX 16384 /* of each kind */

struct client {
    enum client_kind kind;
    uint8_t remote_key[16];
    pid_t pid;            /* 0 over HTTP, or if it is unknown: then it has one session only */
    uint64_t start_ticks; /* or for an unknown one, a serial number */
    size_t users;         /* the ledger, and each session that has met it */
    uint64_t seen_ns;     /* when it last had a session, or was found running */
    bool was_met;         /* over HTTP, where a session may be brief, since the last sweep */

    struct table usage;   /* rates.c */
    struct table marks;   /* order.c */
    struct table handles; /* to the time of issue, oldest first */
    uint64_t handle_life_ns;
};

/* The session's client, made if need be. NULL if there is no room for it. */
struct client *client_of(struct ledger *ledger, struct session *session, struct moment now);

/* The same, but NULL if nothing is known of it yet. */
struct client *client_find(struct ledger *ledger, struct session *session);

/* What is known of a client stays on this node, so over HTTP the rule `key` needs the promise that
 * its calls do too. The first is for when the policy loads; the second returns whether it refused.
 */
int clients_verify_affinity(const struct guard *guard, const struct policy_server *server,
                            const char *key);
bool clients_check_affinity(struct call *call, const char *key);

/* For a session that ends. `client` may be NULL. */
void client_release(struct client *client);

#define CLIENT_MAX_HANDLES 65536

/* Remembers it for at least `life_ns`. Without room, the client's own oldest gives way. */
void client_add_handle(struct ledger *ledger, struct client *client, uint64_t key, uint64_t life_ns,
                       struct moment now);
bool client_find_handle(const struct client *client, uint64_t key, uint64_t *issued_ns);

void clients_sweep(struct ledger *ledger, struct moment now);
void clients_free(struct ledger *ledger);

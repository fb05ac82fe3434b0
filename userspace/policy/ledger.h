/* What the rules of history.h share: the ledger's parts, and the two notions of who calls.
 *
 * An identity is an entry, a workload and the caller's program and user, so it outlasts processes.
 * A client is one running process, across all the servers that it talks to; see clients.h.
 * Over HTTP the caller that `callers` names stands for both the program and the process. */
#pragma once

#include "policy/history.h"
#include "policy/jwt.h"

/* Entries are removed only by the sweep, which resumes where it stopped. */
struct swept_table {
    struct table table;
    struct table_entry *cursor;
    bool ended;
};

/* Each has its own share of the table, so that made-up names cannot crowd out the others. */
enum client_kind {
    CLIENT_PROCESS,
    CLIENT_VERIFIED,
    CLIENT_UNVERIFIED,
    CLIENT_KINDS,
};

struct ledger {
    uint64_t calls_passed; /* the call being committed is number one more */

    struct swept_table accounts; /* rates.c */
    size_t tally_count;
    size_t tally_bytes;

    struct swept_table clients; /* clients.c */
    size_t client_counts[CLIENT_KINDS];
    uint64_t unknown_clients;
    size_t handle_count;

    struct table approvals;      /* approvals.c */
    uint64_t last_approved_call; /* so that two rules on one call use up one approval */

    struct swept_table spent_grants; /* grants.c */

    struct table turns; /* preview_turns.c */

    struct jwt_cache tokens;
};

/* The next entry to look over, or NULL at the end of a round. The caller may remove it. */
struct table_entry *swept_table_next(struct swept_table *swept);

static inline struct text key_of_entry(const struct table_entry *entry)
{
    return (struct text){ entry->key, entry->key_len };
}

/* Folds one more part into a key. The hash is keyed, so a client cannot aim for a collision. */
uint64_t key_with_text(uint64_t key, struct text part);
uint64_t key_with_number(uint64_t key, uint64_t part);

/* The caller's part of an identity. The texts are empty if the caller is unknown. Over HTTP
 * `script` is its key, in a form that no path has. */
struct caller_name {
    struct text exe;
    char script[sizeof(((struct party *)NULL)->workload)]; /* the executable, if it runs none */
    uid_t uid;
};

void caller_name_of(const struct party *party, struct caller_name *ret);
uint64_t identity_key(const struct call *call);

static inline uint64_t elapsed_ns(uint64_t since_ns, struct moment now)
{
    return now.monotonic_ns > since_ns ? now.monotonic_ns - since_ns : 0;
}

/* What the file says for these rules. Each part belongs to the file of its name. */
struct history_settings {
    struct role *roles;
    size_t role_count;
    struct watch *watches; /* order.c */
    struct grants *grants;
    struct service *service;
};

/* The policy's settings, made if need be. NULL if memory has run out. */
struct history_settings *history_settings_of(struct policy *policy);

/* Adds "Try again in 5 s." or the like, and returns the wait in milliseconds, rounded up. */
uint64_t add_retry_advice(struct buf *mend, uint64_t wait_ns);

/* For a key that takes one value or a list of them. */
static inline size_t field_item_count(const struct field *field)
{
    return field->value->kind == TREE_SEQUENCE ? field->value->count : 1;
}

/* Has `read` fill an array with objects of `size` bytes, one for each value. None is an error. */
int field_read_items(const struct field *field, size_t size,
                     int (*read)(const struct field *field, void *item), void **ret);

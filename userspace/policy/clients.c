#include "policy/clients.h"

#include <errno.h>

#include "base/clock.h"
#include "policy/awaited.h"
#include "policy/rates.h"

#define MAX_HANDLES ((size_t)8 * CLIENT_MAX_HANDLES)
/* A server may still be reading what a client wrote before it ended. */
#define GRACE_NS (600 * NS_PER_S)
#define UNSEEN_LIFE_NS (86400 * NS_PER_S)

/* One sweep's work, in clients looked at or handles dropped. */
#define SWEEP_WORK 4096
#define WORK_OF_READING_PROC 128

struct client_key {
    uint64_t pid;
    uint64_t start_ticks;
    uint8_t remote[16];
};

void client_release(struct client *client)
{
    if (client && --client->users == 0)
        free(client);
}

static struct client_key key_of_party(const struct party *party)
{
    struct client_key key = { 0 };

    if (party_is_remote(party))
        memcpy(key.remote, party->remote.key, sizeof(key.remote));
    else if (party->caller.pid)
        key = (struct client_key){ .pid = party->caller.pid,
                                   .start_ticks = party->caller.start_ticks };
    return key;
}

static enum client_kind kind_of_party(const struct party *party)
{
    if (!party_is_remote(party))
        return CLIENT_PROCESS;
    return party->remote.verified ? CLIENT_VERIFIED : CLIENT_UNVERIFIED;
}

static bool is_known(const struct party *party)
{
    return party_is_remote(party) || party->caller.pid;
}

static bool has_key(const struct client *client, const struct client_key *key)
{
    return (uint64_t)client->pid == key->pid &&
           (key->pid == 0 || client->start_ticks == key->start_ticks) &&
           memcmp(client->remote_key, key->remote, sizeof(key->remote)) == 0;
}

/* While a session holds a client, the client is not forgotten. */
static struct client *attach(struct session *session, struct client *client)
{
    struct awaited_results *awaited = client ? awaited_results_of(session) : NULL;

    if (awaited) {
        client->users++;
        client_release(awaited->client);
        awaited->client = client;
    }
    return client;
}

struct client *client_find(struct ledger *ledger, struct session *session)
{
    const struct client_key key = key_of_party(&session->party);
    struct client *client = session->awaited ? session->awaited->client : NULL;

    if (client && has_key(client, &key))
        return client;
    if (!is_known(&session->party))
        return NULL;
    client = table_get(&ledger->clients.table, TABLE_KEY(key));
    if (client && client->kind != CLIENT_PROCESS)
        client->was_met = true;
    return attach(session, client);
}

struct client *client_of(struct ledger *ledger, struct session *session, struct moment now)
{
    enum client_kind kind = kind_of_party(&session->party);
    struct client *found = client_find(ledger, session);
    if (found || ledger->client_counts[kind] == CLIENTS_MAX || !awaited_results_of(session))
        return found;

    struct client_key key = key_of_party(&session->party);
    if (!is_known(&session->party))
        key.start_ticks = ++ledger->unknown_clients;
    AUTO(freep) struct client *client = malloc(sizeof(*client));
    if (!client || table_put(&ledger->clients.table, TABLE_KEY(key), client) < 0)
        return NULL;
    *client = (struct client){ .kind = kind,
                               .pid = (pid_t)key.pid,
                               .start_ticks = key.start_ticks,
                               .users = 1,
                               .seen_ns = now.monotonic_ns };
    memcpy(client->remote_key, key.remote, sizeof(key.remote));
    ledger->client_counts[kind]++;
    return attach(session, MOVE(client));
}

/* Affinity */

int clients_verify_affinity(const struct guard *guard, const struct policy_server *server,
                            const char *key)
{
    /* A preset's rule may be for tags that the entry gives no tool. */
    if (!server->is_for_http || server->session_affinity || guard->preset)
        return 0;
    return tree_error(guard->path, guard->line,
                      "'%s' counts the calls on one node, and '%s' is an HTTP server; if all calls "
                      "of a client reach the same node, say so with 'affinity: session'",
                      key, server->name);
}

bool clients_check_affinity(struct call *call, const char *key)
{
    char reason[128];

    if (!call->http || call->server->session_affinity)
        return false;
    snprintf(reason, sizeof(reason),
             "the rule '%s' cannot be judged, since earlier calls may have reached another node",
             key);
    return call_refuse(
        call, &(struct objection){
                  .rule = "policy.affinity",
                  .reason = text_of(reason),
                  .mend = TEXT("The operator can set affinity: session if they cannot have.") });
}

/* Handles. A table's value is the time plus one, since NULL means absent. */

static void drop_handle(struct ledger *ledger, struct client *client, struct text key)
{
    ledger->handle_count -= table_remove(&client->handles, key) != NULL;
}

void client_add_handle(struct ledger *ledger, struct client *client, uint64_t key, uint64_t life_ns,
                       struct moment now)
{
    struct table *handles = &client->handles;

    client->handle_life_ns = MAX(client->handle_life_ns, life_ns);
    drop_handle(ledger, client, TABLE_KEY(key));
    if (handles->count == CLIENT_MAX_HANDLES || ledger->handle_count == MAX_HANDLES) {
        if (!handles->first)
            return;
        drop_handle(ledger, client, key_of_entry(handles->first));
    }
    ledger->handle_count +=
        table_put(handles, TABLE_KEY(key), (void *)(uintptr_t)(now.monotonic_ns + 1)) == 0;
}

bool client_find_handle(const struct client *client, uint64_t key, uint64_t *issued_ns)
{
    void *value = table_get(&client->handles, TABLE_KEY(key));

    *issued_ns = (uintptr_t)value - 1;
    return value != NULL;
}

static void drop_old_handles(struct ledger *ledger, struct client *client, struct moment now,
                             size_t *work)
{
    TABLE_EACH(entry, &client->handles) {
        if (elapsed_ns((uintptr_t)entry->value - 1, now) < client->handle_life_ns ||
            ++*work > SWEEP_WORK)
            return;
        drop_handle(ledger, client, key_of_entry(entry));
    }
    table_free(&client->handles);
}

/* Forgetting */

static void drop_client(struct ledger *ledger, struct table_entry *entry)
{
    struct client *client = table_remove(&ledger->clients.table, key_of_entry(entry));

    ledger->client_counts[client->kind]--;
    ledger->handle_count -= client->handles.count;
    rates_empty_account(ledger, &client->usage);
    table_free(&client->marks);
    table_free(&client->handles);
    client_release(client);
}

/* Closing its servers must not clear a client's record, so that is kept while the process runs.
 * Where /proc is hidden from us, as process 1 shows, only a long silence says that it has ended. */
static bool has_ended(struct client *client, struct moment now, size_t *work)
{
    struct identity process;

    if (client->users > 1 || client->was_met)
        client->seen_ns = now.monotonic_ns;
    else if (client->kind == CLIENT_PROCESS && client->pid == 0)
        return true;
    client->was_met = false;
    if (client->kind != CLIENT_PROCESS)
        return elapsed_ns(client->seen_ns, now) >= UNSEEN_LIFE_NS;
    if (elapsed_ns(client->seen_ns, now) < GRACE_NS)
        return false;

    *work += WORK_OF_READING_PROC;
    int r = identity_read_stat(client->pid, &process);
    if (r == 0 && process.start_ticks == client->start_ticks) {
        client->seen_ns = now.monotonic_ns;
        return false;
    }
    return r == 0 || ((r == -ENOENT || r == -ESRCH) && identity_read_stat(1, &process) == 0) ||
           elapsed_ns(client->seen_ns, now) >= UNSEEN_LIFE_NS;
}

void clients_sweep(struct ledger *ledger, struct moment now)
{
    struct table_entry *entry;

    for (size_t work = 0; work < SWEEP_WORK && (entry = swept_table_next(&ledger->clients));
         work++) {
        struct client *client = entry->value;
        if (has_ended(client, now, &work)) {
            work += client->handles.count;
            drop_client(ledger, entry);
        } else {
            drop_old_handles(ledger, client, now, &work);
        }
    }
}

void clients_free(struct ledger *ledger)
{
    TABLE_EACH(entry, &ledger->clients.table)
        drop_client(ledger, entry);
    table_free(&ledger->clients.table);
}

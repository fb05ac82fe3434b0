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
};

void client_release(struct client *client)
{
    if (client && --client->users == 0)
        free(client);
}

static bool is_caller(const struct client *client, const struct identity *caller)
{
    return client->pid == caller->pid &&
           (caller->pid == 0 || client->start_ticks == caller->start_ticks);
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
    const struct identity *caller = &session->party.caller;
    const struct client_key key = { caller->pid, caller->start_ticks };
    struct client *client = session->awaited ? session->awaited->client : NULL;

    if (client && is_caller(client, caller))
        return client;
    return caller->pid ? attach(session, table_get(&ledger->clients.table, TABLE_KEY(key))) : NULL;
}

struct client *client_of(struct ledger *ledger, struct session *session, struct moment now)
{
    const struct identity *caller = &session->party.caller;
    struct client *found = client_find(ledger, session);
    if (found || ledger->clients.table.count == CLIENTS_MAX || !awaited_results_of(session))
        return found;

    const struct client_key key = { caller->pid,
                                    caller->pid ? caller->start_ticks : ++ledger->unknown_clients };
    AUTO(freep) struct client *client = malloc(sizeof(*client));
    if (!client || table_put(&ledger->clients.table, TABLE_KEY(key), client) < 0)
        return NULL;
    *client = (struct client){
        .pid = caller->pid, .start_ticks = key.start_ticks, .users = 1, .seen_ns = now.monotonic_ns
    };
    return attach(session, MOVE(client));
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

    if (client->users > 1)
        client->seen_ns = now.monotonic_ns;
    else if (client->pid == 0)
        return true;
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

#include "policy/ledger.h"

#include "policy/approvals.h"
#include "policy/clients.h"
#include "policy/grants.h"
#include "policy/preview_turns.h"
#include "policy/rates.h"

struct ledger *ledger_new(void)
{
    return calloc(1, sizeof(struct ledger));
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    rates_free(ledger);
    clients_free(ledger);
    approvals_free(ledger);
    turns_free(ledger);
    table_free(&ledger->spent_grants.table);
    jwt_cache_empty(&ledger->tokens);
    free(ledger);
}

void ledger_sweep(struct ledger *ledger, struct moment now)
{
    rates_sweep(ledger, now);
    clients_sweep(ledger, now);
    approvals_sweep(ledger, now);
    grants_sweep(ledger, now);
    turns_sweep(ledger, now);
}

struct table_entry *swept_table_next(struct swept_table *swept)
{
    struct table_entry *entry = swept->cursor ? swept->cursor : swept->table.first;

    if (swept->ended || !entry) {
        swept->ended = false;
        return NULL;
    }
    swept->cursor = entry->next;
    swept->ended = !entry->next;
    return entry;
}

uint64_t key_with_number(uint64_t key, uint64_t part)
{
    const uint64_t pair[] = { key, part };
    return table_hash(TABLE_KEY(pair));
}

uint64_t key_with_text(uint64_t key, struct text part)
{
    return key_with_number(key, table_hash(part));
}

void caller_name_of(const struct party *party, struct caller_name *ret)
{
    const struct identity *caller = &party->caller;
    struct party named;

    *ret = (struct caller_name){ .uid = (uid_t)-1 };
    if (party_is_remote(party)) {
        char *at = stpcpy(ret->script, "remote ");
        for (size_t i = 0; i < sizeof(party->remote.key); i++)
            at += snprintf(at, 3, "%02x", party->remote.key[i]);
        return;
    }
    if (caller->pid == 0)
        return;
    party_name_workload(&named, caller);
    memcpy(ret->script, named.workload, sizeof(ret->script));
    ret->exe = (struct text){ caller->exe, strnlen(caller->exe, sizeof(caller->exe)) };
    ret->uid = caller->uid;
}

uint64_t identity_key(const struct call *call)
{
    const struct party *party = &call->session->party;
    struct caller_name caller;

    caller_name_of(party, &caller);
    uint64_t key = key_with_text(caller.uid, text_of(call->server->name));
    key = key_with_text(key, text_of(party->workload));
    key = key_with_text(key, caller.exe);
    return key_with_text(key, text_of(caller.script));
}

#include "policy/preview_turns.h"

#include "base/clock.h"
#include "policy/awaited.h"
#include "policy/ledger.h"
#include "policy/preview_rules.h"

/* A call that is cancelled, or has no id, is never answered. */
#define LONGEST_TURN_NS (30 * NS_PER_S)
#define FORGOTTEN_NS (3600 * NS_PER_S)

enum turn_state {
    TURN_OVER,
    TURN_AWAITED,
    TURN_BLIND, /* no answer can end it */
    TURN_BEGUN, /* the session does not follow the request yet */
};

struct turn {
    enum turn_state state;
    const struct session *session; /* while it is begun or awaited */
    uint64_t request;              /* the key of its id */
    uint64_t since_ns;
    uint64_t count;
};

static struct text repository_of(const struct policy_server *server)
{
    return text_of(policy_server_preview(server)->repository);
}

static struct turn *find(const struct ledger *ledger, const struct policy_server *server)
{
    return ledger->turns.count ? table_get(&ledger->turns, repository_of(server)) : NULL;
}

/* Whether it goes on, time aside. */
static bool is_open(struct turn *turn)
{
    const struct awaited_results *awaited =
        turn->state == TURN_AWAITED ? turn->session->awaited : NULL;

    if (awaited && !awaited_may_be_open(awaited, turn->request))
        turn->state = TURN_OVER;
    return turn->state != TURN_OVER;
}

uint64_t turns_count(const struct call *call)
{
    const struct turn *turn = find(call->ledger, call->server);
    return turn ? turn->count : 0;
}

bool turns_is_taken(const struct call *call)
{
    struct turn *turn = find(call->ledger, call->server);
    return turn && is_open(turn) && elapsed_ns(turn->since_ns, call->now) < LONGEST_TURN_NS;
}

bool turns_take(struct call *call)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *id = call->envelope->id;
    struct turn *turn = find(call->ledger, call->server);

    if (!turn) {
        turn = calloc(1, sizeof(*turn));
        if (!turn || table_put(&call->ledger->turns, repository_of(call->server), turn) < 0) {
            free(turn);
            return false;
        }
    }
    *turn = (struct turn){ .state = id ? TURN_BEGUN : TURN_BLIND,
                           .session = call->session,
                           .request = id ? awaited_key_of_id(id, &scratch) : 0,
                           .since_ns = call->now.monotonic_ns,
                           .count = turn->count + 1 };
    return true;
}

void turns_note_request(struct ledger *ledger, const struct policy_server *server)
{
    struct turn *turn = find(ledger, server);

    if (turn && turn->state == TURN_BEGUN && turn->session->awaited &&
        awaited_may_be_open(turn->session->awaited, turn->request))
        turn->state = TURN_AWAITED;
}

void turns_forget_session(struct ledger *ledger, const struct session *session)
{
    TABLE_EACH(entry, &ledger->turns) {
        struct turn *turn = entry->value;
        if (turn->session == session && is_open(turn))
            turn->state = TURN_BLIND;
    }
}

void turns_sweep(struct ledger *ledger, struct moment now)
{
    TABLE_EACH(entry, &ledger->turns)
        if (elapsed_ns(((struct turn *)entry->value)->since_ns, now) >= FORGOTTEN_NS)
            free(table_remove(&ledger->turns, key_of_entry(entry)));
}

void turns_free(struct ledger *ledger)
{
    TABLE_EACH(entry, &ledger->turns)
        free(entry->value);
    table_free(&ledger->turns);
}

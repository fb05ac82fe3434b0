#include "engine/visits.h"

#include <errno.h>
#include <openssl/sha.h>

#include "engine/listener.h"

#define MAX_VISITS 4096
#define MAX_LENDERS 64
#define MAX_WEIGHT (128 * MIB)
#define WEIGHT_PER_LIST_BYTE 4 /* a contract's text, its tree and its compiled schema */

static struct visit_queue *queue_of(const struct visit *visit)
{
    struct visit_queue *queue = &visit->listener->engine->visits.queues[visit->issued];

    if (TAILQ_EMPTY(queue))
        TAILQ_INIT(queue);
    return queue;
}

static void review(struct visit *visit)
{
    struct listener *listener = visit->listener;

    if (listener->proven)
        judge_review(listener->engine->judge, listener->program.entry, &visit->session);
}

void visit_put(struct visit *visit)
{
    if (!visit || --visit->users)
        return;
    judge_end_session(visit->listener->engine->judge, &visit->session);
    free(visit);
}

void visit_end(struct visit *visit)
{
    struct visits *visits = &visit->listener->engine->visits;

    if (!visit->listed)
        return;
    visit->listed = false;
    table_remove(&visit->listener->visits, TABLE_KEY(visit->key));
    TAILQ_REMOVE(&visits->queues[visit->issued], visit, by_age);
    visits->count--;
    visits->weight -= visit->weight;
    visit_put(visit);
}

static void make_room(struct visits *visits)
{
    for (int issued = 0; issued < 2; issued++) {
        struct visit *visit = TAILQ_FIRST(&visits->queues[issued]);
        while (visit && (visits->count > MAX_VISITS || visits->weight > MAX_WEIGHT)) {
            struct visit *next = TAILQ_NEXT(visit, by_age);
            /* One that has a request or stream open would lose its answers. */
            if (visit->users == 1 || visits->count > 2 * MAX_VISITS)
                visit_end(visit);
            visit = next;
        }
    }
}

static void touch(struct visit *visit, bool issued)
{
    if (!visit->listed)
        return;
    TAILQ_REMOVE(queue_of(visit), visit, by_age);
    visit->issued = issued;
    TAILQ_INSERT_TAIL(queue_of(visit), visit, by_age);
}

static struct visit *create(struct listener *listener)
{
    struct visit *visit = calloc(1, sizeof(*visit));

    if (!visit || judge_begin_session(listener->engine->judge, &visit->session) < 0) {
        free(visit);
        return NULL;
    }
    visit->listener = listener;
    visit->users = 1;
    visit->session.over_http = true;
    visit->session.placement = &listener->program.tenancy.placement;
    visit->session.party.caller.uid = (uid_t)-1;
    memcpy(visit->session.party.workload, listener->program.workload,
           sizeof(listener->program.workload));
    return visit;
}

struct visit *visit_find_session(struct listener *listener, struct text session_id)
{
    uint8_t key[SHA256_DIGEST_LENGTH];

    if (session_id.len == 0)
        return NULL;
    SHA256((const uint8_t *)session_id.ptr, session_id.len, key);
    return table_get(&listener->visits, TABLE_KEY(key));
}

struct visit *visit_take(struct listener *listener, struct text session_id,
                         const struct remote *remote)
{
    struct visits *visits = &listener->engine->visits;
    uint8_t key[SHA256_DIGEST_LENGTH];

    if (session_id.len)
        SHA256((const uint8_t *)session_id.ptr, session_id.len, key);
    else
        memcpy(mempcpy(key, remote->key, sizeof(remote->key)), remote->credential,
               sizeof(remote->credential));

    struct visit *visit = table_get(&listener->visits, TABLE_KEY(key));
    if (visit) {
        visit->users++;
        visit->session.party.remote = *remote;
        touch(visit, visit->issued);
        return visit;
    }
    visit = create(listener);
    if (!visit)
        return NULL;
    visit->session.party.remote = *remote;
    memcpy(visit->key, key, sizeof(key));
    if (table_put(&listener->visits, TABLE_KEY(key), visit) == 0) {
        visit->listed = true;
        visit->users++;
        visits->count++;
        TAILQ_INSERT_TAIL(queue_of(visit), visit, by_age);
        make_room(visits);
    }
    review(visit);
    return visit;
}

void visit_note_issued(struct visit *visit)
{
    touch(visit, true);
}

void visit_note_list(struct visit *visit, size_t len)
{
    struct visits *visits = &visit->listener->engine->visits;
    struct table *lenders = &visit->listener->lenders;
    struct text credential = TABLE_KEY(visit->session.party.remote.credential);

    visit->users += 2;
    visit_put(visit->listener->latest_lender);
    visit->listener->latest_lender = visit;
    visit_put(table_remove(lenders, credential));
    if (lenders->count == MAX_LENDERS)
        visit_put(table_remove(lenders, (struct text){ lenders->first->key, credential.len }));
    if (table_put(lenders, credential, visit) < 0)
        visit->users--;

    size_t weight = MAX(visit->weight, len * WEIGHT_PER_LIST_BYTE);
    if (visit->listed)
        visits->weight += weight - visit->weight;
    visit->weight = weight;
    make_room(visits);
}

struct session *visit_choose_lender(const struct visit *visit, bool *same_credential)
{
    struct listener *listener = visit->listener;
    struct visit *lender =
        table_get(&listener->lenders, TABLE_KEY(visit->session.party.remote.credential));

    *same_credential = lender != NULL;
    if (!lender)
        lender = listener->latest_lender;
    return lender && lender != visit ? &lender->session : NULL;
}

void visit_save(const struct visit *visit, struct buf *out)
{
    const struct remote *remote = &visit->session.party.remote;

    conversation_save(visit->session.conversation, out);
    if (out->failed)
        return;
    buf_truncate(out, out->len - 1);
    buf_add_string(out, ",\"shown_to\":\"");
    for (size_t i = 0; i < sizeof(remote->credential); i++)
        buf_printf(out, "%02x", remote->credential[i]);
    buf_add_string(out, "\"}");
}

static void restore_credential(struct remote *remote, struct text saved)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *hex =
        json_member(json_scan(&doc, saved, JSON_MAX_DEPTH, &failure), "shown_to");

    snprintf(remote->name, sizeof(remote->name), "an earlier client");
    if (!json_is(hex, JSON_KIND_STRING) || hex->len != 2 * sizeof(remote->credential) + 2)
        return;
    for (size_t i = 0; i < sizeof(remote->credential); i++)
        remote->credential[i] =
            strtoul((char[]){ hex->start[1 + 2 * i], hex->start[2 + 2 * i], 0 }, NULL, 16);
}

int visit_restore(struct listener *listener, struct text saved, struct buf *why)
{
    struct visit *visit = create(listener);
    if (!visit) {
        buf_add_string(why, "out of memory");
        return -ENOMEM;
    }
    int r = conversation_restore(visit->session.conversation, saved, why);
    restore_credential(&visit->session.party.remote, saved);
    if (r == 0)
        visit_note_list(visit, saved.len);
    visit_put(visit);
    return r;
}

struct report_source visit_source(const struct visit *visit)
{
    const struct remote *remote = &visit->session.party.remote;
    struct report_source source = program_source(&visit->listener->program);

    source.caller = unless_empty(remote->name);
    source.caller_verified = remote->verified;
    source.session = unless_empty(remote->session);
    return source;
}

void visits_review_all(struct listener *listener)
{
    TABLE_EACH(entry, &listener->visits)
        review(entry->value);
    TABLE_EACH(entry, &listener->lenders)
        if (!((struct visit *)entry->value)->listed)
            review(entry->value);
    if (listener->latest_lender && !listener->latest_lender->listed)
        review(listener->latest_lender);
}

void visits_end_all(struct listener *listener)
{
    TABLE_EACH(entry, &listener->visits)
        visit_end(entry->value);
    TABLE_EACH(entry, &listener->lenders)
        visit_put(entry->value);
    visit_put(listener->latest_lender);
    table_free(&listener->visits);
    table_free(&listener->lenders);
}

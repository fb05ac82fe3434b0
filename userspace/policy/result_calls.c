#include "policy/result_calls.h"

#include "base/clock.h"
#include "policy/awaited.h"
#include "policy/ledger.h"

#define ABANDONED_NS (600 * NS_PER_S)
#define UNSURE_NS (3600 * NS_PER_S)

static size_t size_of(const struct asked *asked)
{
    return offsetof(struct asked, name) + asked->name_len;
}

static struct asked copy_of(const struct asked *kept)
{
    struct asked copy = { 0 };

    if (kept)
        memcpy(&copy, kept, size_of(kept));
    return copy;
}

static void drop(struct result_calls *calls, struct table *table, struct text key)
{
    struct asked *asked = table_remove(table, key);

    *calls->total -= asked != NULL;
    free(asked);
}

/* Returns false if this request or another had to be left out. */
static bool put(struct result_calls *calls, struct table *table, uint64_t key,
                const struct asked *asked)
{
    drop(calls, table, TABLE_KEY(key));
    bool is_full = table->count == RESULT_CALLS_MAX || *calls->total == RESULT_CALLS_MAX_TOTAL;
    if (is_full && !table->first)
        return false;
    if (is_full)
        drop(calls, table, key_of_entry(table->first));

    void *kept = malloc(size_of(asked));
    if (!kept || table_put(table, TABLE_KEY(key), memcpy(kept, asked, size_of(asked))) < 0) {
        free(kept);
        return false;
    }
    ++*calls->total;
    return !is_full;
}

static uint64_t key_of_task(struct result_calls *calls, const struct json_node *holder)
{
    const struct json_node *id = json_member(holder, "taskId");
    return json_is(id, JSON_KIND_STRING) ? table_hash(json_decode(id, &calls->scratch)) | 1 : 0;
}

struct asked result_calls_task(struct result_calls *calls, const struct json_node *holder)
{
    uint64_t key = calls ? key_of_task(calls, holder) : 0;
    return copy_of(key ? table_get(&calls->tasks, TABLE_KEY(key)) : NULL);
}

static struct asked describe(struct result_calls *calls, const struct envelope *request,
                             const struct target *target, const struct decision *decision)
{
    bool is_poll = text_is(decision->method, "tasks/get");
    struct asked asked = { 0 };

    if (decision->is_call && target->name.len <= sizeof(asked.name)) {
        asked = (struct asked){ .form = ANSWER_DIRECT,
                                .kind = target->kind,
                                .hints = target->hints,
                                .serial = decision->call_serial,
                                .name_len = target->name.len };
        memcpy(asked.name, target->name.ptr, target->name.len);
        snprintf(asked.traceparent, sizeof(asked.traceparent), "%.*s",
                 TEXT_ARGS(decision->traceparent));
    } else if (is_poll || text_is(decision->method, "tasks/result")) {
        asked = result_calls_task(calls, request->params);
        if (is_poll && asked.form)
            asked.form = ANSWER_TASK_STATE;
    } else if (!decision->is_call && request->method != MCP_METHOD_FOREIGN &&
               !text_starts_with(decision->method, TEXT("tasks/"))) {
        asked.form = ANSWER_PROTOCOL;
    }
    return asked;
}

static void share_id(struct asked *earlier, const struct asked *later)
{
    earlier->open++;
    earlier->serial = 0;
    earlier->traceparent[0] = '\0';
    if (earlier->form != later->form || earlier->kind != later->kind ||
        earlier->name_len != later->name_len ||
        memcmp(earlier->name, later->name, later->name_len) != 0) {
        earlier->form = ANSWER_UNKNOWN;
        earlier->name_len = 0;
    }
}

void result_calls_note(struct session *session, size_t *total, const struct envelope *request,
                       const struct target *target, const struct decision *decision,
                       struct moment now)
{
    if (request->is_response || !request->id)
        return;
    if (!session->calls)
        session->calls = calloc(1, sizeof(*session->calls));
    struct result_calls *calls = session->calls;
    if (!calls)
        return;
    calls->total = total;
    calls->is_stateless |= mcp_version_is_stateless(decision->protocol_version);

    struct asked asked = describe(calls, request, target, decision);
    uint64_t key = awaited_key_of_id(request->id, &calls->scratch);
    struct asked *earlier = table_get(&calls->requests, TABLE_KEY(key));
    asked.since_ns = now.monotonic_ns;
    asked.open = 1;
    if (earlier && elapsed_ns(earlier->since_ns, now) < ABANDONED_NS)
        share_id(earlier, &asked);
    else if (!put(calls, &calls->requests, key, &asked) || earlier)
        calls->unsure_until_ns = now.monotonic_ns + UNSURE_NS;
}

static struct asked find(struct result_calls *calls, const struct json_node *id, bool closes)
{
    if (!calls || !id)
        return copy_of(NULL);
    uint64_t key = awaited_key_of_id(id, &calls->scratch);
    struct asked *kept = table_get(&calls->requests, TABLE_KEY(key));
    struct asked asked = copy_of(kept);

    if (kept && closes && --kept->open == 0)
        drop(calls, &calls->requests, TABLE_KEY(key));
    return asked;
}

struct asked result_calls_peek(struct result_calls *calls, const struct json_node *id)
{
    return find(calls, id, false);
}

struct asked result_calls_close(struct result_calls *calls, const struct json_node *id)
{
    return find(calls, id, true);
}

bool result_calls_defer(struct result_calls *calls, const struct asked *asked,
                        const struct json_node *result, struct moment now)
{
    bool is_flat = json_decodes_to(json_member(result, "resultType"), TEXT("task"));
    uint64_t key = calls ? key_of_task(calls, is_flat ? result : json_member(result, "task")) : 0;

    if (!key || json_member(result, "content"))
        return false;
    if (asked->form == ANSWER_DIRECT && now.monotonic_ns >= calls->unsure_until_ns)
        put(calls, &calls->tasks, key, asked);
    return true;
}

void result_calls_free(struct result_calls *calls)
{
    if (!calls)
        return;
    TABLE_EACH(entry, &calls->requests)
        drop(calls, &calls->requests, key_of_entry(entry));
    TABLE_EACH(entry, &calls->tasks)
        drop(calls, &calls->tasks, key_of_entry(entry));
    table_free(&calls->requests);
    table_free(&calls->tasks);
    buf_free(&calls->scratch);
    free(calls);
}

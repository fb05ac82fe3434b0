#include "policy/awaited.h"

#include "mcp/pending.h"
#include "policy/clients.h"
#include "policy/handles.h"

#define MAX_TASKS 256
#define MAX_PRODUCER_BYTES (4 * MIB)
#define FILTER_BITS (1U << 19)
#define FILTER_PROBES 3
#define MAX_NUMERIC_ID 32
#define RELATED_TASK "io.modelcontextprotocol/related-task"

/* The open requests that have one id. */
struct request {
    uint64_t open;
    struct producer *producer;
    uint64_t task; /* the key of the one that it asks about, or 0 */
    bool expected;
};

struct awaited_results *awaited_results_of(struct session *session)
{
    if (!session->awaited)
        session->awaited = calloc(1, sizeof(*session->awaited));
    return session->awaited;
}

/* Producers */

static size_t producer_size(const struct producer *producer)
{
    return sizeof(*producer) + producer->tool_len + producer->echoes.hashes.capacity;
}

static void producer_free(struct awaited_results *awaited, struct producer *producer)
{
    if (!producer)
        return;
    awaited->producer_bytes -= producer_size(producer);
    buf_free(&producer->echoes.hashes);
    free(producer);
}

static struct producer *producer_new(struct awaited_results *awaited, struct text tool,
                                     const struct json_node *params)
{
    struct producer *producer = awaited->producer_bytes < MAX_PRODUCER_BYTES
                                    ? calloc(1, sizeof(*producer) + tool.len)
                                    : NULL;
    if (!producer)
        return NULL;
    producer->tool_len = tool.len;
    memcpy(producer->tool, tool.ptr, tool.len);
    echoes_gather(&producer->echoes, params);
    awaited->producer_bytes += producer_size(producer);
    return producer;
}

/* Ids */

/* Some servers answer the id "5" with 5. */
uint64_t awaited_key_of_id(const struct json_node *id, struct buf *scratch)
{
    char digits[MAX_NUMERIC_ID + 1];

    if (!json_is(id, JSON_KIND_STRING))
        return pending_key(id, scratch);
    struct text string = json_decode(id, scratch);
    snprintf(digits, sizeof(digits), "%.*s", TEXT_ARGS(string));
    const char *number = digits + strspn(digits, " +-");
    if (!*number || number + strspn(number, "0123456789") != digits + string.len)
        return pending_key(id, scratch);
    const struct json_node as_number = { .start = digits,
                                         .len = string.len,
                                         .kind = JSON_KIND_NUMBER };
    return pending_key(&as_number, scratch);
}

static uint64_t key_of_task(struct awaited_results *awaited, const struct json_node *holder)
{
    const struct json_node *id = json_member(holder, "taskId");
    return json_is(id, JSON_KIND_STRING) ? table_hash(json_decode(id, &awaited->scratch)) | 1 : 0;
}

static size_t filter_bit(uint64_t key, unsigned probe)
{
    return key_with_number(key, probe) % FILTER_BITS;
}

static bool may_be_forgotten(const struct awaited_results *awaited, uint64_t key)
{
    if (awaited->confused || !awaited->forgotten)
        return awaited->confused;
    for (unsigned i = 0; i < FILTER_PROBES; i++) {
        size_t bit = filter_bit(key, i);
        if (!(awaited->forgotten[bit / 8] & 1U << bit % 8))
            return false;
    }
    return true;
}

bool awaited_may_be_open(const struct awaited_results *awaited, uint64_t key)
{
    return table_get(&awaited->requests, TABLE_KEY(key)) || may_be_forgotten(awaited, key);
}

/* Requests */

static void distrust(struct awaited_results *awaited, struct request *request)
{
    producer_free(awaited, MOVE(request->producer));
    request->task = 0;
}

/* An answer may still come, so the id stays taken. */
static void give_up(struct awaited_results *awaited, struct request *request)
{
    distrust(awaited, request);
    awaited->expected -= request->expected;
    request->expected = false;
}

static void remove_request(struct awaited_results *awaited, struct text key)
{
    struct request *request = table_remove(&awaited->requests, key);

    give_up(awaited, request);
    free(request);
}

static void forget_oldest(struct awaited_results *awaited)
{
    uint64_t key;

    memcpy(&key, awaited->requests.first->key, sizeof(key));
    remove_request(awaited, TABLE_KEY(key));
    if (!awaited->forgotten)
        awaited->forgotten = calloc(FILTER_BITS / 8, 1);
    awaited->confused |= !awaited->forgotten;
    for (unsigned i = 0; awaited->forgotten && i < FILTER_PROBES; i++) {
        size_t bit = filter_bit(key, i);
        awaited->forgotten[bit / 8] |= 1U << bit % 8;
    }
}

/* NULL unless the request has its id to itself. */
static struct request *open_request(struct awaited_results *awaited, uint64_t key)
{
    struct request *earlier = table_get(&awaited->requests, TABLE_KEY(key));

    if (earlier) {
        earlier->open++;
        distrust(awaited, earlier);
        return NULL;
    }
    if (awaited->requests.count == AWAITED_MAX_REQUESTS)
        forget_oldest(awaited);
    AUTO(freep) struct request *request = calloc(1, sizeof(*request));
    if (!request || table_put(&awaited->requests, TABLE_KEY(key), request) < 0) {
        awaited->confused = true;
        return NULL;
    }
    *request = (struct request){ .open = 1, .expected = true };
    awaited->expected++;
    struct request *opened = MOVE(request);
    return may_be_forgotten(awaited, key) ? NULL : opened;
}

static void note_cancellation(struct awaited_results *awaited, const struct json_node *id)
{
    uint64_t key = awaited_key_of_id(id, &awaited->scratch);
    struct request *request = table_get(&awaited->requests, TABLE_KEY(key));

    if (request)
        give_up(awaited, request);
}

void awaited_note_request(struct awaited_results *awaited, const struct envelope *request,
                          struct text tool)
{
    awaited->errors_prove_nothing |= request->is_response;
    if (request->method == MCP_METHOD_CANCELLED)
        note_cancellation(awaited, json_member(request->params, "requestId"));
    if (request->is_response || !request->id)
        return;
    struct request *opened =
        open_request(awaited, awaited_key_of_id(request->id, &awaited->scratch));
    if (!opened)
        return;

    if (tool.len) {
        opened->producer = producer_new(awaited, tool, request->params);
    } else if (json_decodes_to(request->method_name, TEXT("tasks/result")) ||
               json_decodes_to(request->method_name, TEXT("tasks/get"))) {
        uint64_t task = key_of_task(awaited, request->params);
        opened->task = table_get(&awaited->tasks, TABLE_KEY(task)) ? task : 0;
    }
}

/* Answers */

static void drop_task(struct awaited_results *awaited, struct text key)
{
    producer_free(awaited, table_remove(&awaited->tasks, key));
}

/* Returns whether `result` only names a task, and if so has the producer wait for that. */
static bool defer(struct awaited_results *awaited, struct request *request,
                  const struct json_node *result)
{
    bool is_flat = json_decodes_to(json_member(result, "resultType"), TEXT("task"));
    uint64_t task = key_of_task(awaited, is_flat ? result : json_member(result, "task"));

    if (!task)
        return false;
    drop_task(awaited, TABLE_KEY(task));
    if (awaited->tasks.count == MAX_TASKS)
        drop_task(awaited, key_of_entry(awaited->tasks.first));
    if (table_put(&awaited->tasks, TABLE_KEY(task), request->producer) == 0)
        request->producer = NULL;
    return true;
}

/* The server must name the task too: it may have read the request's `taskId` otherwise. */
static const struct json_node *task_output(struct awaited_results *awaited, uint64_t task,
                                           const struct json_node *result)
{
    if (key_of_task(awaited, result) == task)
        return json_member(result, "result");
    const struct json_node *related = json_member(json_member(result, "_meta"), RELATED_TASK);
    return key_of_task(awaited, related) == task ? result : NULL;
}

void awaited_note_answer(struct awaited_results *awaited, const struct json_node *answer,
                         void (*take)(void *context, const struct producer *producer,
                                      const struct json_node *result),
                         void *context)
{
    const struct json_node *id = json_member(answer, "id"), *result = json_member(answer, "result");
    if (!id || json_member(answer, "method"))
        return;
    uint64_t key = awaited_key_of_id(id, &awaited->scratch);
    struct request *request = table_get(&awaited->requests, TABLE_KEY(key));
    if (!request)
        return;

    const struct producer *deferred = table_get(&awaited->tasks, TABLE_KEY(request->task));
    const struct json_node *output = deferred ? task_output(awaited, request->task, result) : NULL;
    if (output) {
        take(context, deferred, output);
        drop_task(awaited, TABLE_KEY(request->task));
    } else if (result && request->producer && !defer(awaited, request, result)) {
        take(context, request->producer, result);
    }

    if (!result && awaited->errors_prove_nothing)
        give_up(awaited, request);
    else if (--request->open == 0)
        remove_request(awaited, TABLE_KEY(key));
}

void awaited_results_free(struct awaited_results *awaited)
{
    if (!awaited)
        return;
    TABLE_EACH(entry, &awaited->requests)
        remove_request(awaited, key_of_entry(entry));
    TABLE_EACH(entry, &awaited->tasks)
        producer_free(awaited, entry->value);
    table_free(&awaited->requests);
    table_free(&awaited->tasks);
    client_release(awaited->client);
    json_doc_free(&awaited->doc);
    buf_free(&awaited->scratch);
    free(awaited->forgotten);
    free(awaited);
}

#include "policy/labour.h"

#define MAX_TASKS 256
#define MAX_TASK_BYTES (4 * MIB)

/* All of a validation, in terms that hold for any scan of the message. No steps: only compile. */
struct terms {
    struct digest contract;
    size_t node; /* 0 for absent arguments */
    unsigned flags;
    uint64_t max_steps;
    uint64_t excuses;
};

struct task {
    struct task *next;
    struct terms terms;
    struct text schema; /* a copy, since the server may withdraw the tool meanwhile */
    enum labour_state state;
    struct schema *compiled;
    struct schema_result result;
};

struct labour {
    unsigned nesting;
    bool scanned;
    struct text message;
    struct json_doc doc;
    const struct json_node *root;
    struct json_failure failure;

    struct task *tasks;
    size_t task_count, schema_bytes;
    struct arena memory;
};

void labour_free(struct labour *labour)
{
    if (!labour)
        return;
    for (struct task *task = labour->tasks; task; task = task->next)
        schema_free(task->compiled);
    json_doc_free(&labour->doc);
    arena_free(&labour->memory);
    free(labour);
}

/* Doing */

static bool keep_text(struct labour *labour, struct text *text)
{
    text->ptr = arena_copy(&labour->memory, *text);
    return text->ptr != NULL;
}

static bool keep_result(struct labour *labour, struct schema_result *result)
{
    if (result->unknown_count) {
        void *keys = arena_alloc(&labour->memory, result->unknown_count, sizeof(*result->unknown));
        if (!keys)
            return false;
        result->unknown =
            memcpy(keys, result->unknown, result->unknown_count * sizeof(*result->unknown));
    }
    return keep_text(labour, &result->pointer) && keep_text(labour, &result->reason) &&
           keep_text(labour, &result->mend);
}

static bool do_task(struct labour *labour, struct task *task)
{
    AUTO(schema_freep) struct schema *schema = NULL;
    AUTO(buf_free) struct buf why = { 0 };
    const struct terms *terms = &task->terms;

    if (!labour->root || terms->node >= labour->root->span ||
        contract_compile_schema(task->schema, &schema, &why) < 0)
        return false;
    if (terms->max_steps == 0) {
        task->compiled = MOVE(schema);
        return true;
    }
    AUTO(schema_validator_freep) struct schema_validator *validator = schema_validator_new();
    if (!validator)
        return false;
    task->result = *schema_validate_excusing(
        validator, schema, terms->node ? labour->root + terms->node : &json_empty_object,
        terms->flags, terms->max_steps, terms->excuses);
    return keep_result(labour, &task->result);
}

void labour_do(struct labour *labour, struct text message)
{
    if (!labour->scanned) {
        labour->message = message;
        labour->root = json_scan(&labour->doc, message, labour->nesting, &labour->failure);
        labour->scanned = true;
    }
    for (struct task *task = labour->tasks; task; task = task->next)
        if (task->state == LABOUR_AWAITED)
            task->state = do_task(labour, task) ? LABOUR_DONE : LABOUR_NONE;
}

/* Asking */

/* One that was given up on may still be at work, so it is not even looked at. */
static struct labour *usable_labour(const struct labour_site *site)
{
    return site->facts && !site->facts->labour_failed ? site->facts->labour : NULL;
}

static struct labour *open_labour(const struct labour_site *site)
{
    struct facts *facts = site->facts;

    if (!site->may_ask || facts->labour_failed || facts->closed)
        return NULL;
    if (!facts->labour) {
        facts->labour = calloc(1, sizeof(*facts->labour));
        if (facts->labour)
            facts->labour->nesting = site->nesting;
    }
    return facts->labour;
}

enum labour_state labour_scan(struct labour_site *site, struct text message,
                              struct json_failure *failure)
{
    const struct labour *labour = usable_labour(site);

    if (labour && labour->scanned) {
        /* A reload can change the limit. */
        site->facts->labour_failed = labour->nesting != site->nesting ||
                                     labour->message.ptr != message.ptr ||
                                     labour->message.len != message.len;
        if (site->facts->labour_failed)
            return LABOUR_NONE;
        site->root = labour->root;
        *failure = labour->failure;
        return LABOUR_DONE;
    }
    if (message.len <= LABOUR_MESSAGE_BYTES || !open_labour(site))
        return LABOUR_NONE;
    facts_await_labour(site->facts);
    return LABOUR_AWAITED;
}

static struct terms terms_of(const struct labour_site *site, const struct validation *validation)
{
    return (struct terms){
        .contract = validation->contract->hash,
        .node = validation->arguments ? (size_t)(validation->arguments - site->root) : 0,
        .flags = validation->flags,
        .max_steps = validation->max_steps,
        .excuses = validation->excuses,
    };
}

static bool is_same_contract(const struct task *task, const struct terms *terms)
{
    return strcmp(task->terms.contract.text, terms->contract.text) == 0;
}

static struct task *find_task(const struct labour_site *site, const struct validation *validation)
{
    const struct labour *labour = usable_labour(site);

    if (!labour)
        return NULL;
    struct terms terms = terms_of(site, validation);
    for (struct task *task = labour->tasks; task; task = task->next)
        if (is_same_contract(task, &terms) && task->terms.node == terms.node &&
            task->terms.flags == terms.flags && task->terms.max_steps == terms.max_steps &&
            task->terms.excuses == terms.excuses)
            return task;
    return NULL;
}

/* Another member of a batch may have asked for it just now. */
static enum labour_state state_of(const struct labour_site *site, const struct task *task)
{
    if (task->state == LABOUR_AWAITED)
        facts_await_labour(site->facts);
    return task->state;
}

enum labour_state labour_recall(const struct labour_site *site, const struct validation *validation,
                                const struct schema_result **ret)
{
    const struct task *task = find_task(site, validation);

    if (!task)
        return LABOUR_NONE;
    *ret = &task->result;
    return state_of(site, task);
}

static bool copy_schema(struct labour *labour, struct task *task)
{
    for (const struct task *other = labour->tasks; other; other = other->next) {
        if (is_same_contract(other, &task->terms)) {
            task->schema = other->schema;
            return true;
        }
    }
    if (labour->schema_bytes >= MAX_TASK_BYTES)
        return false;
    labour->schema_bytes += task->schema.len;
    return keep_text(labour, &task->schema);
}

bool labour_ask(const struct labour_site *site, const struct validation *validation)
{
    struct labour *labour = open_labour(site);

    if (!labour || labour->task_count == MAX_TASKS || find_task(site, validation))
        return false;
    struct task *task = arena_alloc(&labour->memory, 1, sizeof(*task));
    if (!task)
        return false;
    *task = (struct task){ .next = labour->tasks,
                           .terms = terms_of(site, validation),
                           .schema = validation->contract->input_schema,
                           .state = LABOUR_AWAITED };
    if (!copy_schema(labour, task))
        return false;
    labour->tasks = task;
    labour->task_count++;
    facts_await_labour(site->facts);
    return true;
}

enum labour_state labour_compile(const struct labour_site *site, struct contract *contract,
                                 const struct mcp_limits *limits)
{
    const struct validation compilation = { .contract = contract };

    if (contract->input_schema.len <= LABOUR_SCHEMA_BYTES ||
        !contract_awaits_compiling(contract, limits))
        return LABOUR_NONE;
    struct task *task = find_task(site, &compilation);
    if (!task)
        return labour_ask(site, &compilation) ? LABOUR_AWAITED : LABOUR_NONE;
    if (task->compiled)
        contract_adopt_schema(contract, MOVE(task->compiled));
    return state_of(site, task);
}

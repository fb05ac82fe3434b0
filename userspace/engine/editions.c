#include "engine/editions.h"

#include "audit/grade.h"
#include "export/worker.h"

/* Servers can change their tools faster than they can be graded. */
#define MAX_UNGRADED_BYTES (2 * CONTRACT_SET_MAX_BYTES)

struct content {
    struct digest key;
    char protocol_version[sizeof(((struct edition *)0)->protocol_version)];
};

struct edition *edition_share(struct edition *edition)
{
    if (edition)
        __atomic_add_fetch(&edition->users, 1, __ATOMIC_RELAXED);
    return edition;
}

void edition_release(struct edition *edition)
{
    if (edition)
        __atomic_sub_fetch(&edition->users, 1, __ATOMIC_RELEASE);
}

char edition_grade(const struct edition *edition)
{
    int score = edition_score(edition);

    return score < 0 ? '\0' : grade_letter((unsigned)score);
}

static int score_of(const struct edition *edition)
{
    AUTO(buf_free) struct buf tools = { 0 }, why = { 0 };
    struct grade grade;

    buf_add_char(&tools, '[');
    for (size_t i = 0; i < edition->count; i++) {
        buf_add_string(&tools, i ? "," : "");
        buf_add_text(&tools, edition->tools[i]->definition);
    }
    buf_add_char(&tools, ']');
    if (tools.failed ||
        grade_definitions(buf_text(&tools), text_of(edition->protocol_version), &grade, &why) < 0)
        return SCORE_UNAVAILABLE;
    int score = (int)grade.score;
    grade_free(&grade);
    return score;
}

static size_t weight_of(const struct edition *edition)
{
    return sizeof(*edition) + edition->bytes + edition->count * sizeof(struct contract);
}

/* There is one popper, so the head cannot be popped and pushed again behind its back. */
static struct edition *pop(struct editions *editions)
{
    struct edition *top = __atomic_load_n(&editions->to_grade, __ATOMIC_ACQUIRE);

    while (top && !__atomic_compare_exchange_n(&editions->to_grade, &top, top->next_to_grade, true,
                                               __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
        continue;
    return top;
}

static void *grade_for_ever(void *context)
{
    struct editions *editions = context;

    for (;;) {
        struct edition *edition = sem_wait(&editions->work) == 0 ? pop(editions) : NULL;
        if (!edition)
            continue;
        __atomic_store_n(&edition->score, score_of(edition), __ATOMIC_RELAXED);
        __atomic_sub_fetch(&editions->ungraded_bytes, weight_of(edition), __ATOMIC_RELAXED);
        edition_release(edition);
    }
    return NULL;
}

/* No lock is shared with the grader, which may be preempted for long. */
void editions_have_graded(struct editions *editions, struct edition *edition)
{
    pthread_t thread;

    if (edition_score(edition) != SCORE_UNGRADED ||
        __atomic_load_n(&editions->ungraded_bytes, __ATOMIC_RELAXED) > MAX_UNGRADED_BYTES)
        return;
    if (!editions->has_grader) {
        sem_init(&editions->work, 0, 0);
        if (worker_start(&thread, grade_for_ever, editions) < 0)
            return;
        pthread_detach(thread);
        editions->has_grader = true;
    }
    edition->score = SCORE_AWAITED;
    edition_share(edition);
    __atomic_add_fetch(&editions->ungraded_bytes, weight_of(edition), __ATOMIC_RELAXED);
    edition->next_to_grade = __atomic_load_n(&editions->to_grade, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&editions->to_grade, &edition->next_to_grade, edition, true,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
    sem_post(&editions->work);
}

static int name_tools(const struct contract_set *tools, struct digest *ret)
{
    AUTO(buf_free) struct buf hashes = { 0 };

    TABLE_EACH(entry, &tools->by_name)
        buf_add_string(&hashes, ((const struct contract *)entry->value)->hash.text);
    return hashes.failed ? -1 : digest_of(buf_text(&hashes), ret);
}

static struct edition *add(struct editions *editions, const struct contract_set *tools,
                           const struct content *content)
{
    struct edition *edition =
        calloc(1, sizeof(*edition) + tools->by_name.count * sizeof(struct contract *));

    if (!edition || table_put(&editions->by_content, TABLE_KEY(*content), edition) < 0) {
        free(edition);
        return NULL;
    }
    edition->key = content->key;
    memcpy(edition->protocol_version, content->protocol_version, sizeof(content->protocol_version));
    edition->bytes = tools->bytes;
    edition->score = SCORE_UNGRADED;
    TABLE_EACH(entry, &tools->by_name)
        edition->tools[edition->count++] = contract_share(entry->value);
    return edition;
}

struct edition *editions_take(struct editions *editions, const struct catalog *catalog,
                              struct text protocol_version)
{
    struct content content = { 0 };

    snprintf(content.protocol_version, sizeof(content.protocol_version), "%.*s",
             TEXT_ARGS(protocol_version));
    if (name_tools(&catalog->contracts, &content.key) < 0)
        return NULL;
    struct edition *edition = table_get(&editions->by_content, TABLE_KEY(content));
    return edition_share(edition ? edition : add(editions, &catalog->contracts, &content));
}

void editions_sweep(struct editions *editions)
{
    TABLE_EACH(entry, &editions->by_content) {
        struct edition *edition = entry->value;
        if (__atomic_load_n(&edition->users, __ATOMIC_ACQUIRE))
            continue;
        table_remove(&editions->by_content, (struct text){ entry->key, entry->key_len });
        for (size_t i = 0; i < edition->count; i++)
            contract_free(edition->tools[i]);
        free(edition);
    }
}

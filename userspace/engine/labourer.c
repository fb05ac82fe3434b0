#include "engine/labourer.h"

#include "export/worker.h"
#include "policy/labour.h"

enum labourer_state {
    LABOURER_IDLE,
    LABOURER_BUSY,
    LABOURER_DONE,
    LABOURER_DISMISSED,
};

/* No lock is shared with its thread, which may be preempted for long. */
struct labourer {
    enum labourer_state state; /* while it is busy, the labour is the thread's alone */
    struct labour *labour;
    struct text message;
    struct buf legacy;
};

static unsigned labourer_count;

static void *retire(void *context)
{
    struct labourer *labourer = context;

    labour_free(labourer->labour);
    buf_free(&labourer->legacy);
    free(labourer);
    __atomic_sub_fetch(&labourer_count, 1, __ATOMIC_RELAXED);
    return NULL;
}

static void *work(void *context)
{
    struct labourer *labourer = context;

    labour_do(labourer->labour, labourer->message);
    if (__atomic_exchange_n(&labourer->state, LABOURER_DONE, __ATOMIC_ACQ_REL) ==
        LABOURER_DISMISSED)
        retire(labourer);
    return NULL;
}

static bool start_thread(void *(*run)(void *), struct labourer *labourer)
{
    pthread_t thread;

    if (worker_start(&thread, run, labourer) < 0)
        return false;
    pthread_detach(thread);
    return true;
}

static struct labourer *hire(struct labour *labour, struct text message)
{
    if (__atomic_load_n(&labourer_count, __ATOMIC_RELAXED) == MAX_LABOURERS)
        return NULL;
    struct labourer *labourer = calloc(1, sizeof(*labourer));
    if (!labourer)
        return NULL;
    *labourer = (struct labourer){ .labour = labour, .message = message };
    __atomic_add_fetch(&labourer_count, 1, __ATOMIC_RELAXED);
    return labourer;
}

static void set_to_work(struct labourer *labourer, struct facts *facts)
{
    labourer->state = LABOURER_BUSY;
    if (start_thread(work, labourer))
        return;
    labourer->state = LABOURER_IDLE;
    facts_end_labour(facts, false);
}

void labourer_attend(struct labourer **labourer, struct facts *facts, struct text message)
{
    if (!*labourer)
        *labourer = hire(facts->labour, message);
    if (!*labourer) {
        facts_end_labour(facts, false);
        return;
    }
    enum labourer_state state = __atomic_load_n(&(*labourer)->state, __ATOMIC_ACQUIRE);
    if (state == LABOURER_IDLE) {
        set_to_work(*labourer, facts);
    } else if (state == LABOURER_DONE) {
        (*labourer)->state = LABOURER_IDLE;
        facts_end_labour(facts, true);
    }
}

void labourer_dismiss(struct labourer *labourer, struct facts *facts, struct buf *message)
{
    bool is_long = message->len > LABOUR_MESSAGE_BYTES;

    facts->labour = NULL;
    labourer->legacy = *message;
    *message = (struct buf){ 0 };
    if (__atomic_exchange_n(&labourer->state, LABOURER_DISMISSED, __ATOMIC_ACQ_REL) ==
        LABOURER_BUSY)
        return;
    /* Unmapping a hundred megabytes takes milliseconds too. */
    if (!is_long || !start_thread(retire, labourer))
        retire(labourer);
}

#include "engine/errands.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "engine/context.h"

/* A rest as long follows each, so errands take at most half of the judging thread's time. */
#define STINT_NS (200 * NS_PER_US)
#define MAX_PAUSE_NS (50 * NS_PER_MS)
#define PATIENCE_NS (300 * NS_PER_S)

enum outcome {
    OUTCOME_BLOCKED,
    OUTCOME_ADVANCED,
    OUTCOME_OVER,
};

int errands_start(struct engine *engine)
{
    const struct engine_setup *setup = &engine->setup;
    int outside_fd = -1;

    engine->errands.door_fd = -1;
    if (setup->metrics_fd < 0)
        return 0;
    int r = setup->serves_inventory ? packet_pair(&engine->errands.door_fd, &outside_fd) : 0;
    return r < 0 ? r : metrics_serve(setup->metrics, setup->metrics_fd, setup->access, outside_fd);
}

bool errands_add(struct errands *errands, enum document document, int *fd)
{
    if (errands->count == ERRANDS_MAX)
        return false;
    errands->items[errands->count++] = (struct errand){ .fd = MOVE_FD(*fd),
                                                        .start_ns = monotonic_ns(),
                                                        .writer.document = document };
    errands->pause_ns = 0;
    errands->next_ns = MIN(errands->next_ns, monotonic_ns() + STINT_NS);
    return true;
}

void errands_answer_door(struct errands *errands)
{
    int fds[PACKET_FDS];

    packet_receive(errands->door_fd, &(char){ 0 }, 1, fds, MSG_DONTWAIT);
    /* The network must not crowd out the node's own operator. */
    if (fds[0] >= 0 && errands->count < ERRANDS_MAX / 2)
        errands_add(errands, DOCUMENT_INVENTORY, &fds[0]);
    closep(&fds[0]);
}

static enum outcome advance(struct engine *engine, struct errand *errand)
{
    struct buf *out = &errand->writer.out;
    enum status_progress progress =
        out->len < ERRAND_PACKET_BYTES ? status_step(engine, &errand->writer) : STATUS_MORE;

    if (out->failed || (progress == STATUS_DONE && out->len == 0))
        return OUTCOME_OVER;
    if (progress != STATUS_DONE && out->len < ERRAND_PACKET_BYTES)
        return progress == STATUS_WAITING ? OUTCOME_BLOCKED : OUTCOME_ADVANCED;

    struct text packet = { out->ptr, MIN(out->len, ERRAND_PACKET_BYTES) };
    int r = packet_send(errand->fd, packet, NULL, MSG_DONTWAIT);
    if (r < 0)
        return r == -EAGAIN ? OUTCOME_BLOCKED : OUTCOME_OVER;
    buf_drop_front(out, packet.len);
    return OUTCOME_ADVANCED;
}

/* Returns whether it got anywhere. */
static bool run_errand(struct engine *engine, struct errand *errand, uint64_t until_ns)
{
    struct errands *errands = &engine->errands;
    enum outcome outcome;
    bool advanced = false;

    do {
        outcome = advance(engine, errand);
        advanced |= outcome != OUTCOME_BLOCKED;
    } while (outcome == OUTCOME_ADVANCED && monotonic_ns() < until_ns);

    if (outcome == OUTCOME_OVER || until_ns > errand->start_ns + PATIENCE_NS) {
        close(errand->fd);
        status_writer_free(&errand->writer);
        *errand = errands->items[--errands->count];
    }
    return advanced;
}

uint64_t errands_work(struct engine *engine, uint64_t limit_ns)
{
    struct errands *errands = &engine->errands;
    uint64_t now_ns = monotonic_ns(), until_ns = now_ns + STINT_NS;

    if (now_ns >= errands->next_ns) {
        bool advanced = false;
        for (size_t left = errands->count; left && now_ns < until_ns; left--) {
            advanced |=
                run_errand(engine, &errands->items[errands->turn++ % errands->count], until_ns);
            now_ns = monotonic_ns();
        }
        errands->pause_ns = advanced ? 0 : MIN(errands->pause_ns * 5 / 4 + STINT_NS, MAX_PAUSE_NS);
        errands->next_ns = now_ns + STINT_NS + errands->pause_ns;
    }
    return errands->count ? MIN(errands->next_ns, limit_ns) : limit_ns;
}

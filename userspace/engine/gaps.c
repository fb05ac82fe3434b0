#include "engine/gaps.h"

static const struct gap losses[] = {
    [LOSS_READ] = { "read.lost", "reads were not captured, and passed unjudged" },
    [LOSS_WRITE] = { "write.lost", "writes were not captured" },
    [LOSS_UNHELD] = { "read.unheld", "reads could not be held, and were judged after they ran" },
    [LOSS_ESCAPED] = { "read.escaped", "reads got past their probe, and passed unjudged" },
    [LOSS_EXPIRED] = { "hold.expired", "holds got no verdict in time, and passed unjudged" },
    [LOSS_TABLE_FULL] = { "table.full", "processes, threads or streams could not be followed" },
    [LOSS_INVISIBLE] = { "scope.invisible",
                         "stdin was read in scope but outside our pid namespace" },
    [LOSS_NOTICE] = { "notice.lost", "exits or execs went unnoticed" },
    [LOSS_PROBE_MISSED] = { "probe.missed", "the kernel skipped runs of a probe" },
    [LOSS_REPLY] = { "reply.lost", "answers to refused calls could not be delivered" },
    [LOSS_REPLY_LATE] = { "reply.delayed", "answers to refused calls wait for a server to end its "
                                           "line, or a client to read" },
    [LOSS_ENGINE] = { "engine.restarted",
                      "the engine died, with any records and spans it had queued" },
    [LOSS_ORPHANED] = { "hold.orphaned", "reads that a dead engine was judging passed unjudged" },
    [LOSS_EFFECT] = { "effect.lost", "effects came too fast to be reported" },
    [LOSS_FLIGHT] = { "flight.lost", "calls were too old or too many to put effects down to" },
    [LOSS_ABANDONED] = { "hold.abandoned", "reads or writes that no engine could judge were "
                                           "blanked, with no answer, since on_failure is closed" },
    [LOSS_KILLED] = { "hold.killed", "servers whose reads could not be held were killed, since "
                                     "on_failure is closed" },
};
_Static_assert(ARRAY_SIZE(losses) == LOSS_KINDS, "a loss has no name");

static const struct gap uncovered[] = {
    [UNCOVERED_SYSCALL] = { "uncovered.syscall",
                            "stdin is read by splice, sendfile, pread or the like" },
    [UNCOVERED_IO_URING] = { "uncovered.io_uring", "stdin is read through io_uring" },
    [UNCOVERED_32_BIT] = { "uncovered.32_bit", "a 32-bit program shares the stream" },
    [UNCOVERED_SITE] = { "uncovered.site", "no probe can be placed where requests are read" },
    [UNCOVERED_OUTPUT] = { "uncovered.output", "stdout is written by splice, io_uring or the like, "
                                               "so contracts cannot be learned" },
    [UNCOVERED_SOCKET] = { "uncovered.socket",
                           "a connection is read by splice, io_uring or the like" },
    [UNCOVERED_TLS_CALL] = { "uncovered.tls_call",
                             "a read of plaintext began before its probes were in place" },
};
_Static_assert(ARRAY_SIZE(uncovered) == UNCOVERED_KINDS, "a hole has no name");

void gaps_report_losses(struct engine *engine)
{
    __u64 *reported = engine->setup.board->losses_reported;

    for (size_t i = 0; i < LOSS_KINDS; i++) {
        uint64_t total = __atomic_load_n(&engine->setup.board->losses[i], __ATOMIC_RELAXED);
        if (total == reported[i])
            continue;
        engine_report_event(engine, &(struct event_report){
                                        .event = "gap",
                                        .kind = losses[i].kind,
                                        .reason = losses[i].reason,
                                        .count = total - reported[i],
                                    });
        reported[i] = total;
    }
}

void gaps_report_uncovered(struct channel *channel, unsigned what)
{
    if (what == UNCOVERED_OUTPUT)
        stdout_results_note_uncovered(channel);
    if (what < UNCOVERED_KINDS)
        channel_report_gap(channel, uncovered[what].kind, uncovered[what].reason, 0);
}

const struct gap *gap_of_uncovered(unsigned what)
{
    return what < UNCOVERED_KINDS ? &uncovered[what] : NULL;
}

const struct gap *gap_of_loss(enum loss loss)
{
    return &losses[loss];
}

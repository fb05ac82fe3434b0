#include "export/record_log.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/chain_writer.h"
#include "export/outlet.h"
#include "export/worker.h"

#define QUEUE_LIMITS ((struct queue_limits){ .items = 32768, .bytes = 8 * MIB })
#define BATCH_RECORDS 256
#define LINGER_NS (5 * NS_PER_MS)
#define FLUSH_NS (2 * NS_PER_S)
#define JOIN_GRACE_NS NS_PER_S
#define FAR_FUTURE_NS (QUEUE_NO_DEADLINE / 2)
#define GAP_KIND "record.lost"

/* A formatted record, and how many lost ones it reports, which are unreported again if it is lost.
 */
struct line {
    size_t end;
    uint64_t reported;
    struct chain_head name;
};

/* How much of a batch of `count` lines is in the log. */
struct progress {
    size_t count;
    size_t lines;
    size_t bytes;
};

struct record_log {
    struct queue *queue;
    struct metrics *metrics;
    struct chain_writer *chain;
    bool names_head;
    char node[256];
    bool lossless;
    bool running;
    pthread_t thread;
    atomic_int owners; /* the thread can outlive the reporter, if a write never returns */
    atomic_int error;  /* why records were last lost */
    atomic_bool warned;

    /* The thread's own. */
    struct outlet outlet;
    struct log_file kept;
    struct log_file *file; /* `kept`, or NULL if the log has no keeper */
    struct buf batch;
    struct buf text;
    struct line lines[BATCH_RECORDS];
    char policy_hash[POLICY_HASH_SIZE]; /* the latest seen, for records of our own */
    uint64_t unreported;
    bool gap_queued;
    bool line_torn;
    bool parting; /* only the count of what was lost is left to write */
};

static void name_node(struct record_log *log)
{
    struct utsname system = { 0 };
    const char *node = getenv("NODE_NAME");

    if (!node || !*node) {
        uname(&system);
        node = system.nodename;
    }
    snprintf(log->node, sizeof(log->node), "%s", node);
}

struct record_log *record_log_new(const struct reporter_options *options)
{
    struct record_log *log = calloc(1, sizeof(*log));

    if (!log)
        return NULL;
    log->owners = 1;
    log->metrics = options->metrics;
    log->kept = log_file_of(options->log_fd, options->lossless);
    log->file = options->log_is_kept ? &log->kept : NULL;
    log->outlet = log->file ? (struct outlet){ -1, OUTLET_FILE }
                            : outlet_of(options->log_fd, !options->lossless);
    log->names_head = options->names_head && log->file;
    log->lossless = options->lossless;
    name_node(log);
    snprintf(log->policy_hash, sizeof(log->policy_hash), "%s",
             options->policy_hash ? options->policy_hash : "");
    log->queue = queue_new(QUEUE_LIMITS, options->last_seq);
    log->chain = chain_writer_new();
    if (log->queue && log->chain)
        return log;
    if (log->queue)
        queue_free(log->queue);
    chain_writer_free(log->chain);
    free(log);
    return NULL;
}

static void release(struct record_log *log)
{
    if (--log->owners > 0)
        return;
    queue_free(log->queue);
    chain_writer_free(log->chain);
    log_file_close(&log->kept);
    buf_free(&log->batch);
    buf_free(&log->text);
    free(log);
}

struct queue_receipt record_log_add(struct record_log *log, struct text packed_entry,
                                    enum queue_claim claim)
{
    return queue_offer(log->queue, (struct queue_item){ .bytes = packed_entry }, claim);
}

static bool add_gap(struct record_log *log, const char *kind, const char *reason, uint64_t count)
{
    struct event_report gap = { .event = "gap", .kind = kind, .reason = reason, .count = count };
    struct entry entry = entry_of_event(&gap);
    struct entry_storage storage;

    return queue_push(log->queue, entry_pack(&entry, &storage), QUEUE_IMPORTANT);
}

static const char *describe_loss(int error)
{
    return error == -ENOBUFS || error == -ETIMEDOUT ? "the log was not read fast enough"
                                                    : strerror(-error);
}

static void note_failure(struct record_log *log, int error)
{
    log->error = error;
    if (!log->warned && worker_can_warn() && !atomic_exchange(&log->warned, true))
        log_warning("records are being lost: %s", describe_loss(error));
}

static void note_loss(struct record_log *log, uint64_t count, int error)
{
    log->unreported += count;
    if (log->metrics)
        metrics_count_lost_records(log->metrics, count);
    if (count)
        note_failure(log, error);
}

static void note_overflow(struct record_log *log)
{
    note_loss(log, queue_take_dropped(log->queue), -ENOBUFS);
}

static bool is_out_of_time(const struct record_log *log)
{
    return monotonic_ns() >= queue_close_deadline(log->queue);
}

static int wait_for_room(struct record_log *log, size_t len)
{
    if (log->parting)
        return outlet_is_writable(&log->outlet) ? 0 : -ETIMEDOUT;
    for (unsigned attempt = 0; !is_out_of_time(log); attempt++) {
        if (outlet_wait(&log->outlet, len, attempt))
            return 0;
        note_overflow(log);
    }
    return -ETIMEDOUT;
}

/* A record that lacks only its LF is there for any reader, and so holds its place in the chain. */
static void note_write(struct record_log *log, struct progress *progress, size_t len)
{
    struct text bytes = { log->text.ptr + progress->bytes, len };
    const struct chain_head *reached = NULL;

    progress->bytes += len;
    while (progress->lines < progress->count &&
           log->lines[progress->lines].end - 1 <= progress->bytes)
        reached = &log->lines[progress->lines++].name;
    if (len) {
        log->line_torn = bytes.ptr[len - 1] != '\n';
        if (log->file)
            log_file_note_write(log->file, bytes);
    }
    chain_writer_end_write(log->chain, reached, log->file);
    if (reached && log->metrics)
        metrics_set_chain_head(log->metrics, reached);
}

/* `end` is an offset in the text. */
static int write_up_to(struct record_log *log, struct progress *progress, size_t end)
{
    while (progress->bytes < end) {
        int r = wait_for_room(log, end - progress->bytes);
        if (r < 0)
            return r;
        chain_writer_begin_write(log->chain);
        ssize_t len = write(log->outlet.fd, log->text.ptr + progress->bytes, end - progress->bytes);
        r = len < 0 ? -errno : -EIO;
        note_write(log, progress, MAX(len, 0));
        if (len <= 0 && r != -EINTR && r != -EAGAIN)
            return r;
    }
    return 0;
}

static int write_lines(struct record_log *log, struct progress *progress)
{
    size_t chunk_limit = log->outlet.kind == OUTLET_FILE ? SIZE_MAX : PIPE_BUF;

    for (size_t i = 0; i < progress->count; i++) {
        if (i + 1 < progress->count && log->lines[i + 1].end - progress->bytes <= chunk_limit)
            continue;
        int r = write_up_to(log, progress, log->lines[i].end);
        if (r < 0)
            return r;
    }
    return 0;
}

static void track_policy_hash(struct record_log *log, struct entry *entry)
{
    struct text *hash = &entry->texts[ENTRY_POLICY_HASH];

    if (hash->len == 0)
        *hash = text_of(log->policy_hash);
    else if (!text_is(*hash, log->policy_hash))
        snprintf(log->policy_hash, sizeof(log->policy_hash), "%.*s", TEXT_ARGS(*hash));
}

/* Returns how many lost records an entry that has left the queue reports. */
static uint64_t take_gap(struct record_log *log, const struct entry *entry)
{
    if (!text_is(entry->texts[ENTRY_KIND], GAP_KIND))
        return 0;
    log->gap_queued = false;
    return entry->facts.count;
}

static void format_lines(struct record_log *log, size_t count)
{
    struct text items = buf_text(&log->batch);

    buf_clear(&log->text);
    if (log->line_torn)
        buf_add_char(&log->text, '\n');
    for (size_t i = 0; i < count; i++) {
        struct queue_item item = queue_next_item(&items);
        struct entry entry = entry_unpack(item.bytes);
        size_t start = log->text.len;

        track_policy_hash(log, &entry);
        record_add(&log->text, &entry, item.number, log->node);
        struct chain_head name = chain_writer_seal(log->chain, &log->text, start);
        log->lines[i] = (struct line){ log->text.len, take_gap(log, &entry), name };
    }
}

/* Formats nothing, since on the way out a full queue must be counted in a moment. */
static void discard_batch(struct record_log *log, size_t count)
{
    struct text items = buf_text(&log->batch);

    for (size_t i = 0; i < count; i++) {
        struct entry entry = entry_unpack(queue_next_item(&items).bytes);
        log->unreported += take_gap(log, &entry);
    }
    note_loss(log, count, -ETIMEDOUT);
}

/* Returns whether there is anything to write to. */
static bool follow_file(struct record_log *log)
{
    if (is_out_of_time(log) && !log->parting)
        return false;
    if (!log->file)
        return true;
    if (!log_file_refresh(log->file))
        return false;
    log->outlet.fd = log->file->fd;
    log->line_torn = log->file->torn;
    return true;
}

/* Returns whether all of the batch was written. */
static bool write_batch(struct record_log *log)
{
    bool is_open = follow_file(log);
    size_t limit = log->file ? MIN(log_file_room(log->file), BATCH_RECORDS) : BATCH_RECORDS;
    struct progress progress = { .count = queue_take(log->queue, limit, &log->batch) };

    if (log->batch.failed) {
        log->gap_queued = false;
        note_loss(log, progress.count, -ENOMEM);
        return false;
    }
    if (!is_open) {
        discard_batch(log, progress.count);
        return false;
    }
    chain_writer_rewind(log->chain, log->file);
    format_lines(log, progress.count);
    int r = log->text.failed ? -ENOMEM : write_lines(log, &progress);
    for (size_t i = progress.lines; i < progress.count; i++) {
        note_loss(log, 1, r);
        log->unreported += log->lines[i].reported;
    }
    return r == 0;
}

static void queue_gap(struct record_log *log)
{
    note_overflow(log);
    if (log->unreported == 0 || log->gap_queued)
        return;
    log->gap_queued = add_gap(log, GAP_KIND, describe_loss(log->error), log->unreported);
    if (log->gap_queued)
        log->unreported = 0;
}

/* The last scrape came before the last records, so whoever collects stderr gets their head. */
static void name_head(const struct record_log *log)
{
    struct chain_head head = chain_writer_head(log->chain);
    AUTO(buf_free) struct buf text = { 0 };

    chain_add_head(&text, &head);
    if (head.seq && worker_can_warn())
        log_info("the log's head is %s", buf_string(&text));
}

static void *run(void *context)
{
    struct record_log *log = context;

    chain_writer_resume(log->chain);
    follow_file(log); /* now, since the keeper may be dead by the first record */
    while (queue_wait(log->queue, 1, QUEUE_NO_DEADLINE) > 0 && !is_out_of_time(log)) {
        if (write_batch(log))
            queue_gap(log);
        /* While records keep coming, the timer collects them and nobody has to wake us. */
        queue_wait(log->queue, BATCH_RECORDS, monotonic_ns() + LINGER_NS);
    }
    /* Out of time, a batch is only counted. */
    while (queue_wait(log->queue, 1, 0) > 0)
        write_batch(log);
    log->parting = is_out_of_time(log);
    queue_gap(log);
    if (queue_wait(log->queue, 1, 0) > 0)
        write_batch(log);
    if (log->names_head)
        name_head(log);
    release(log);
    return NULL;
}

int record_log_start(struct record_log *log)
{
    log->owners++;
    int r = worker_start(&log->thread, run, log);
    log->running = r == 0;
    if (!log->running)
        log->owners--;
    return r;
}

int record_log_stop(struct record_log *log)
{
    if (!log->running)
        return log->error;
    log->running = false;

    /* A pager may take any time to read what a lossless log has for it. */
    uint64_t deadline_ns = log->lossless ? FAR_FUTURE_NS : monotonic_ns() + FLUSH_NS;
    struct timespec last_moment = timespec_of(deadline_ns + JOIN_GRACE_NS);

    queue_close(log->queue, deadline_ns);
    if (pthread_clockjoin_np(log->thread, NULL, CLOCK_MONOTONIC, &last_moment) != 0) {
        pthread_detach(log->thread);
        note_failure(log, -ETIMEDOUT);
    }
    return log->error;
}

void record_log_free(struct record_log *log)
{
    if (!log)
        return;
    record_log_stop(log);
    release(log);
}

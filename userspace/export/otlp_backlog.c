#include "export/otlp_backlog.h"

#include <errno.h>

#include "base/log.h"
#include "export/worker.h"
#include "otlp/spool_files.h"

/* A spooled item is a protobuf message with these fields. They are part of the spool's format. */
enum {
    SPOOLED_RESOURCE = 1,
    SPOOLED_SCOPE = 2,
    SPOOLED_ITEM = 3,
};

static void warn_once(struct backlog *backlog, int error)
{
    if (backlog->warned || !worker_can_warn())
        return;
    backlog->warned = true;
    log_warning("the spool of %s %s%s; what it cannot take waits in memory",
                otlp_signal_name(backlog->signal), error == -EFBIG ? "is full" : "has failed: ",
                error == -EFBIG ? "" : strerror(-error));
}

void backlog_open(struct backlog *backlog, const char *state_path, uint64_t limit_bytes)
{
    pthread_mutex_init(&backlog->lock, NULL);
    backlog->limit_bytes = limit_bytes;
    backlog->spool.fd = -1;
    if (!state_path || !limit_bytes)
        return;
    int fd = spool_files_claim(state_path, otlp_signal_name(backlog->signal), limit_bytes);
    if (fd < 0)
        warn_once(backlog, fd);
    else
        backlog->spool.fd = fd;
}

void backlog_close(struct backlog *backlog)
{
    closep(&backlog->spool.fd);
    buf_free(&backlog->written);
    buf_free(&backlog->read);
}

static void publish_and_unlock(struct backlog *backlog)
{
    uint64_t count = spool_count(&backlog->spool);

    queue_set_outside(backlog->queue, count);
    if (backlog->metrics)
        metrics_set_spooled(backlog->metrics, backlog->signal, count);
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_begin(struct backlog *backlog)
{
    struct spool spool = { .fd = backlog->spool.fd };

    if (spool.fd < 0 || backlog->usable)
        return true;
    int r = spool_files_begin(&spool);
    if (r == -EWOULDBLOCK)
        return false;
    if (r < 0) {
        warn_once(backlog, r);
        return true;
    }
    pthread_mutex_lock(&backlog->lock);
    backlog->spool = spool;
    backlog->usable = true;
    publish_and_unlock(backlog);
    return true;
}

bool backlog_add(struct backlog *backlog, struct otlp_origin origin, struct text item,
                 bool is_refusal)
{
    struct buf *out = &backlog->written;

    buf_clear(out);
    proto_add_bytes(out, SPOOLED_RESOURCE, origin.resource.ptr, origin.resource.len);
    proto_add_bytes(out, SPOOLED_SCOPE, origin.scope.ptr, origin.scope.len);
    proto_add_bytes(out, SPOOLED_ITEM, item.ptr, item.len);
    if (out->failed || !backlog->usable)
        return false;

    pthread_mutex_lock(&backlog->lock);
    int r = spool_append(&backlog->spool, buf_text(out), backlog->limit_bytes >> !is_refusal);
    backlog->unsynced |= r == 0;
    publish_and_unlock(backlog);
    if (r < 0 && is_refusal)
        warn_once(backlog, r);
    return r == 0;
}

/* Only the sender removes, and the filler only appends, so what this shows stays readable. */
static struct spool snapshot(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    struct spool spool = backlog->spool;
    pthread_mutex_unlock(&backlog->lock);
    return spool;
}

uint64_t backlog_count(struct backlog *backlog)
{
    struct spool spool = snapshot(backlog);

    return spool_count(&spool);
}

struct backlog_parcel backlog_peek(struct backlog *backlog, struct queue_limits limits,
                                   struct buf *request)
{
    const struct spool spool = snapshot(backlog);
    struct backlog_parcel parcel = { .end = spool.head };
    struct otlp_request builder = { .out = request };
    AUTO(buf_free) struct buf item = { 0 };

    buf_clear(&backlog->read);
    for (; parcel.count < limits.items && backlog->read.len < limits.bytes &&
           spool_read(&spool, &parcel.end, &item);
         parcel.count++)
        proto_add_bytes(&backlog->read, 1, item.ptr, item.len);
    parcel.damaged = parcel.end.number - spool.head.number - parcel.count;

    buf_clear(request);
    request->failed = backlog->read.failed;
    struct text rest = buf_text(&backlog->read);
    for (struct proto_field field; proto_next(&rest, &field);)
        otlp_request_add(&builder,
                         (struct otlp_origin){ proto_find_bytes(field.bytes, SPOOLED_RESOURCE),
                                               proto_find_bytes(field.bytes, SPOOLED_SCOPE) },
                         proto_find_bytes(field.bytes, SPOOLED_ITEM));
    otlp_request_finish(&builder);
    return parcel;
}

void backlog_remove(struct backlog *backlog, struct backlog_parcel parcel)
{
    pthread_mutex_lock(&backlog->lock);
    spool_remove(&backlog->spool, parcel.end);
    publish_and_unlock(backlog);
}

void backlog_sync(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool is_due = backlog->unsynced && spool_count(&backlog->spool);
    backlog->unsynced = false;
    pthread_mutex_unlock(&backlog->lock);
    if (is_due)
        fdatasync(backlog->spool.fd);
}

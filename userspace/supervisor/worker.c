#include "supervisor/worker.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "base/macro.h"

struct queue {
    struct job *first, *last;
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct queue due, done;
    int done_fd;
    bool stopping;
};

static void push(struct queue *queue, struct job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static void *work(void *context)
{
    struct worker *worker = context;

    pthread_mutex_lock(&worker->lock);
    while (worker->due.first || !worker->stopping) {
        struct job *job = worker->due.first;
        if (!job) {
            pthread_cond_wait(&worker->wake, &worker->lock);
            continue;
        }
        worker->due.first = job->next;
        pthread_mutex_unlock(&worker->lock);
        job->run(job);
        pthread_mutex_lock(&worker->lock);
        push(&worker->done, job);
        eventfd_write(worker->done_fd, 1);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

int worker_new(struct worker **ret)
{
    AUTO(closep) int done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (done_fd < 0)
        return -errno;
    AUTO(freep) struct worker *worker = calloc(1, sizeof(*worker));
    if (!worker)
        return -ENOMEM;

    worker->done_fd = done_fd;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->wake, NULL);
    int r = pthread_create(&worker->thread, NULL, work, worker);
    if (r)
        return -r;
    MOVE_FD(done_fd);
    *ret = MOVE(worker);
    return 0;
}

void worker_submit(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&worker->lock);
    push(&worker->due, job);
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
}

int worker_fd(const struct worker *worker)
{
    return worker->done_fd;
}

void worker_collect(struct worker *worker)
{
    eventfd_t count;

    eventfd_read(worker->done_fd, &count);
    pthread_mutex_lock(&worker->lock);
    struct job *job = MOVE(worker->done.first);
    pthread_mutex_unlock(&worker->lock);
    while (job) {
        struct job *next = job->next;
        job->finish(job);
        job = next;
    }
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    worker_collect(worker);
    close(worker->done_fd);
    free(worker);
}

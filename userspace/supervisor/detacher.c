#include "supervisor/detacher.h"

#include <pthread.h>

#include "base/buf.h"

#define MAX_THREADS 32
#define MAX_BACKLOG 64
#define STACK_BYTES (128 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static struct buf backlog; /* of int */
static unsigned threads;
static bool paused;

static void *close_links(UNUSED void *context)
{
    pthread_mutex_lock(&lock);
    while (backlog.len) {
        int link;
        if (paused) {
            pthread_cond_wait(&progress, &lock);
            continue;
        }
        memcpy(&link, backlog.ptr + backlog.len - sizeof(link), sizeof(link));
        backlog.len -= sizeof(link);
        pthread_cond_broadcast(&progress);
        pthread_mutex_unlock(&lock);
        close(link);
        pthread_mutex_lock(&lock);
    }
    if (--threads == 0)
        buf_free(&backlog);
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static bool start_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(&thread, &attributes, close_links, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void detacher_add(int link)
{
    pthread_mutex_lock(&lock);
    if (threads < MAX_THREADS)
        threads += start_thread();
    if (threads)
        buf_add(&backlog, &link, sizeof(link));
    bool queued = threads && !backlog.failed;
    pthread_mutex_unlock(&lock);
    if (!queued)
        close(link);
}

void detacher_wait_for_room(void)
{
    pthread_mutex_lock(&lock);
    while (backlog.len > MAX_BACKLOG * sizeof(int))
        pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

static void set_paused(bool value)
{
    pthread_mutex_lock(&lock);
    paused = value;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
}

void detacher_pause(void)
{
    set_paused(true);
}

void detacher_resume(void)
{
    set_paused(false);
}

void detacher_finish(void)
{
    pthread_mutex_lock(&lock);
    while (threads)
        pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

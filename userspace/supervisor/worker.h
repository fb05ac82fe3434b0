/* A thread for slow jobs, which it runs in order. */
#pragma once

struct job {
    struct job *next;
    void (*run)(struct job *job);    /* on the worker's thread */
    void (*finish)(struct job *job); /* then in worker_collect(); frees the job */
};

struct worker;

int worker_new(struct worker **ret);
void worker_submit(struct worker *worker, struct job *job);

/* Readable when there is something to collect. */
int worker_fd(const struct worker *worker);
void worker_collect(struct worker *worker);

/* Runs and finishes what is queued first. */
void worker_free(struct worker *worker);

/* One preview, in a process of its own, and then its verdict. */
#pragma once

#include "engine/preview_plan.h"

#define PREVIEW_JOB_ID_LEN 16

/* All zeroes is none. */
struct preview_job {
    struct digest key;
    char id[PREVIEW_JOB_ID_LEN + 1];
    pid_t pid; /* 0 once it has its verdict */
    int fd;    /* meanwhile, to poll */
    uint64_t expires_ns;
    struct buf report;
};

static inline bool preview_job_exists(const struct preview_job *job)
{
    return job->id[0] != '\0';
}

/* `store` may be -1. Returns 0 or a negative errno. */
int preview_job_start(struct preview_job *job, const struct preview_plan *plan, int store);

/* Call when `fd` is ready. */
void preview_job_read(struct preview_job *job);

/* The rest is for a job with a verdict. */
bool preview_job_allows(const struct preview_job *job);
struct text preview_job_answer(const struct preview_job *job);

/* Whether the files that the change touches are as it found them. With `whole_tree`, so must all
 * others be if commands ran, since they may have read any. */
bool preview_job_is_current(const struct preview_job *job, const struct preview_plan *plan,
                            bool whole_tree);

/* Kills it if it runs. */
void preview_job_free(struct preview_job *job);

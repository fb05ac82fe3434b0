/* The process that looks after one command: it has bubblewrap make the view, puts the changes in,
 * lets the command go, and holds it to its limits. */
#pragma once

#include "policy/preview_rules.h"
#include "preview/changes.h"

struct view_job {
    const struct preview_rules *rules;
    const struct preview_command *command;
    const struct repository *repository;
    const struct changes *changes;
    uint64_t deadline_ns;
};

enum view_ending {
    VIEW_BROKEN,
    VIEW_EXITED,
    VIEW_OUT_OF_TIME,
    VIEW_OUT_OF_MEMORY,
    VIEW_OUT_OF_PROCESSES,
};

/* In memory that the warden shares with its parent, and the command does not. */
struct view_report {
    enum view_ending ending;
    int status;
    char trouble[REPOSITORY_MAX_PATH + 256]; /* why it is broken */
    uint64_t output_bytes;
    /* As large as the limit on output. The first half has the start, and the rest is a ring. */
    char output[];
};

/* For a new child of `parent`, which must exit afterwards. */
void view_warden(const struct view_job *job, pid_t parent, struct view_report *report);

/* Becomes bubblewrap, whose shell writes a byte to its stdin once the view is made, and starts the
 * command when it has read a line from there. Returns a negative errno. */
int view_exec(const struct view_job *job);

/* The view's /proc, and the places where it can keep files in memory. */
struct view_meters {
    int proc;
    int stores[3];
};

struct view_usage {
    uint64_t bytes;
    uint64_t threads;
};

int view_measure(const struct view_meters *meters, struct view_usage *ret);

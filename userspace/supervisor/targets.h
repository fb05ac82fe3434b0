/* The processes that the probes may stop: their uprobes, and every SIGCONT that we send them. */
#pragma once

#include "supervisor/context.h"

/* From now on the kernel continues this process if we die, unless it is closed. */
int targets_adopt(struct supervisor *supervisor, pid_t pid);

/* Call when that may have changed. */
void targets_review(struct supervisor *supervisor, pid_t pid);
void targets_review_all(struct supervisor *supervisor);

/* Pins the uprobes that are in place; and takes over those that were pinned under `name`. */
int targets_pin(struct supervisor *supervisor);
int targets_restore(struct supervisor *supervisor, pid_t pid, uint64_t image, const char *name);

/* Borrowed. Negative if the process is not a target. */
int targets_pidfd(struct supervisor *supervisor, pid_t pid);

void targets_note_contact(struct supervisor *supervisor, const struct notice *notice);
void targets_note_mirror(struct supervisor *supervisor, pid_t pid);
void targets_note_exec(struct supervisor *supervisor, pid_t pid, uint64_t image);
void targets_note_exit(struct supervisor *supervisor, pid_t pid);

/* 0 once the process can be held before it writes, and -EAGAIN while that is being seen to. */
int targets_probe_writes(struct supervisor *supervisor, pid_t pid);

/* Takes effect in targets_flush(), and not before the process's first contacts have probes. */
void targets_resume(struct supervisor *supervisor, pid_t pid);
void targets_flush(struct supervisor *supervisor);

/* Continues parked processes that nobody else will, and forgets dead ones. */
void targets_sweep(struct supervisor *supervisor);

/* Both continue every target that is not closed. Tell the probes first that we are leaving. */
void targets_let_go(struct supervisor *supervisor);
void targets_free(struct supervisor *supervisor);

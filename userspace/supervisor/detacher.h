/* Closes uprobe links. Each close waits for the kernel, so many are done at once, on threads that
 * last only while there are any. All of this may be called on any thread. */
#pragma once

void detacher_add(int link);

/* A server that forks for each connection could otherwise use up our descriptors. */
void detacher_wait_for_room(void);

/* A forked child that closed a link after we had would be the one to wait, perhaps for a probe that
 * waits for that child. Pause until it has closed its copies. */
void detacher_pause(void);
void detacher_resume(void);

void detacher_finish(void);

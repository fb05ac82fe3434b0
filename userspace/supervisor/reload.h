/* Keeps the policy and the mode in force up to date. A bad policy never replaces a good one. */
#pragma once

#include "supervisor/context.h"

/* The first load. Logs the cause of a failure. */
int reload_begin(struct supervisor *supervisor);

/* Records a mode that was in force before we started. */
void reload_announce(struct supervisor *supervisor);

/* Reads everything again. `client_fd` is told how it went, unless it is -1. */
void reload_now(struct supervisor *supervisor, int client_fd);

/* Reloads if a file has changed or a mode has run out. */
void reload_tick(struct supervisor *supervisor);

void reload_free(struct supervisor *supervisor);

/* Keeps what the engine has learned about each running server, unread: in memory for the next
 * engine, and under --state for the next agent. */
#pragma once

#include "supervisor/context.h"

/* Creates the directory if need be. Logs the cause of a failure. */
int store_open(struct supervisor *supervisor, const char *path);

/* Deletes the files of servers that have gone, and calls `visit` for the rest. */
void store_survey(struct supervisor *supervisor, void (*visit)(struct supervisor *, pid_t));

/* Says which process the stream's file is named after. The first call for a stream counts. */
void store_note_server(struct supervisor *supervisor, uint32_t stream,
                       const struct identity *server);

int store_save(struct supervisor *supervisor, uint32_t stream, struct text content);

/* Valid until the next save. */
int store_load(struct supervisor *supervisor, uint32_t stream, struct text *ret);

void store_note_closed(struct supervisor *supervisor, uint32_t stream);
void store_free(struct supervisor *supervisor);

/* The thread that writes records, and accounts for those it could not. */
#pragma once

#include "export/queue.h"
#include "export/record.h"
#include "export/reporter.h"

struct record_log;

/* Copies what it needs of the options. NULL on failure. */
struct record_log *record_log_new(const struct reporter_options *options);
int record_log_start(struct record_log *log);

/* For any thread. The number is the record's `seq`. */
struct queue_receipt record_log_add(struct record_log *log, struct text packed_entry,
                                    enum queue_claim claim);

/* As reporter_stop(). */
int record_log_stop(struct record_log *log);
void record_log_free(struct record_log *log);

/* The thread that batches spans and sends them, and accounts for those it could not. */
#pragma once

#include "export/record_log.h"

struct exporter;

/* Reads the OTEL_* variables; `*ret` is NULL if they leave export off. Borrows `log`, which takes
 * the gap records. Logs the cause of a failure. */
int exporter_new(struct record_log *log, bool lossless, struct exporter **ret);
int exporter_start(struct exporter *exporter);
void exporter_add(struct exporter *exporter, struct text packed_entry, enum queue_claim claim);

/* Flushes for a bounded time. */
void exporter_stop(struct exporter *exporter);
void exporter_free(struct exporter *exporter);

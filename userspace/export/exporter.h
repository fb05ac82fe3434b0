/* Export over OTLP. The reporting thread adds each entry to one inbox. A thread that never waits
 * for the network sorts them into a lane for spans and a lane for logs. */
#pragma once

#include "export/record_log.h"
#include "otlp/sampler.h"

struct exporter;

/* Reads the OTEL_* variables and opens the spools; `*ret` is NULL if export is off. Borrows `log`,
 * which takes the gap records. Logs the cause of a failure. */
int exporter_new(const struct reporter_options *options, struct record_log *log,
                 struct exporter **ret);
int exporter_start(struct exporter *exporter);

struct otlp_sampler exporter_sampler(const struct exporter *exporter);
struct reporter_fds exporter_fds(const struct exporter *exporter);

/* `packed` is `entry`, with its record's number. */
void exporter_add(struct exporter *exporter, const struct entry *entry, struct queue_item packed,
                  enum queue_claim claim);

/* Flushes for a bounded time. */
void exporter_stop(struct exporter *exporter);
void exporter_free(struct exporter *exporter);

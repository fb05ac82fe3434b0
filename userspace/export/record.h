/* The JSON line for a decision or an event; docs/records.md lists its fields. */
#pragma once

#include "base/buf.h"
#include "export/entry.h"

#define RECORD_FORMAT_VERSION 1

/* Adds one line with its LF, of at most PIPE_BUF bytes once it is chained. */
void record_add(struct buf *out, const struct entry *entry, uint64_t seq, const char *node);

/* A record as an OTLP log record; docs/export.md lists its parts. */
#pragma once

#include "base/buf.h"
#include "export/entry.h"

/* Adds it as an OTLP_ITEM field. */
void otlp_log_add(struct buf *out, const struct entry *entry, uint64_t seq);

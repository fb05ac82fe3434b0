/* Decisions as an OTLP ExportTraceServiceRequest; docs/export.md lists the attributes. */
#pragma once

#include "base/buf.h"
#include "base/table.h"
#include "export/entry.h"

/* `batch` holds packed decisions as queue_take() gives them. `resource` maps names to strings. */
void span_add_request(struct buf *out, struct text batch, const struct table *resource);

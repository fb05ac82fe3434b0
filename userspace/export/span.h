/* A decision or an effect as an OTLP span; docs/export.md lists the attributes. */
#pragma once

#include "base/buf.h"
#include "export/entry.h"

/* Adds it as an OTLP_ITEM field. */
void span_add(struct buf *out, const struct entry *entry);

/* The answer that a client gets in place of the server's. */
#pragma once

#include "base/buf.h"
#include "policy/decision.h"

/* Adds one line of JSON of at most PIPE_BUF bytes, which a pipe takes whole or not at all. It is a
 * JSON-RPC error with `error_code`, or if that is 0 a tool's result that the model can read. */
void reply_add(struct buf *out, const struct decision *decision, struct text mend, int error_code);

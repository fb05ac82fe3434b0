/* A server's output, line by line, through the rules on results. */
#pragma once

#include "policy/results.h"

typedef void offline_result_fn(void *context, const struct decision *decision);

/* Turns `line` into what the client would get. `request` needs no masker and no message. Returns 0
 * or a negative errno. */
int offline_judge_output(struct judge *judge, struct result_request request, struct buf *line,
                         offline_result_fn *take, void *context);

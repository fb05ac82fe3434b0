/* Why a tool failed, in the terms that its caller needs: a code, whether to retry, what to do. */
#pragma once

#include "base/buf.h"

enum trouble_kind {
    TROUBLE_INTERNAL,
    TROUBLE_ARGUMENT,
    TROUBLE_UNCONFIRMED,
    TROUBLE_OVERLOAD,
    TROUBLE_CANCELLED,
    TROUBLE_KEY_BUSY,
    TROUBLE_KEY_REUSED,
    TROUBLE_OUTCOME_UNKNOWN,
    TROUBLE_UNREACHABLE,
    TROUBLE_ENGINE,
    TROUBLE_UNCONFINED,
    TROUBLE_STATE,
    TROUBLE_IMAGE_MISSING,
    TROUBLE_IMAGE_UNFIT,
    TROUBLE_NETWORK,
    TROUBLE_NPM_SCRIPTS,
    TROUBLE_TASK_LIMIT,
    TROUBLE_TASK_UNKNOWN,
    TROUBLE_TASK_ENDED,
    TROUBLE_TASK_BUSY,
    TROUBLE_TASK_LOG_FULL,
    TROUBLE_FILE_MISSING,
    TROUBLE_FILE_LINK,
    TROUBLE_FILE_KIND,
    TROUBLE_FILE_OFFSET,
    TROUBLE_FILE_IO,
    TROUBLE_PROPOSAL,
    TROUBLE_NO_PREVIEWS,
};

struct trouble {
    enum trouble_kind kind;
    char message[1024];
};

/* What every function that takes a `trouble` returns once it has filled that. */
#define TROUBLE (-1)

PRINTF(3)
void trouble_note(struct trouble *trouble, enum trouble_kind kind, const char *format, ...);
#define trouble_set(...) (trouble_note(__VA_ARGS__), TROUBLE)

/* Adds {"error": {"code", "message", "retryable", "action"}}. */
void trouble_add_json(struct buf *out, const struct trouble *trouble);

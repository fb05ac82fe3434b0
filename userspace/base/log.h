/* Diagnostics: one "callgate: " line each on stderr, made safe for a terminal. Whoever handles an
 * error logs it, once. Never pass an argument's value. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"

extern bool log_verbose;
extern _Thread_local bool log_quiet; /* says nothing at all */

/* What this thread last logged as an error, for those who must pass it on. */
const char *log_last_error(void);

/* Returns `error`, so that a caller can log and return in one statement. */
PRINTF(2) int log_error(int error, const char *format, ...);

/* As log_error(), followed by the text of the negative errno `error`. */
PRINTF(2) int log_errno(int error, const char *format, ...);

PRINTF(1) void log_warning(const char *format, ...);
PRINTF(1) void log_info(const char *format, ...);
PRINTF(1) void log_debug(const char *format, ...);

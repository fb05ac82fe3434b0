/* Recognises credentials in text, in one pass and in linear time. */
#pragma once

#include "base/buf.h"

/* Builds the detector for this process, which takes a while; later calls cost nothing. Logs the
 * cause of a failure. The functions below call it themselves if nobody has. For one thread only. */
int secrets_prepare(void);

/* A static name for the kind of the first secret in `text`, such as "aws_access_key", or NULL. Text
 * that could not be searched counts as holding one. */
const char *secrets_find(struct text text);

/* Adds `text` with each secret replaced by its kind in brackets. */
void secrets_add_masked(struct buf *out, struct text text);

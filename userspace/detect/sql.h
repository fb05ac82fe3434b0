/* Tells whether SQL only reads, without knowing which database will run it. */
#pragma once

#include "base/text.h"

/* NULL if it is one statement that only reads, in every dialect. Otherwise a static reason that
 * quotes nothing. Takes linear time. */
const char *sql_why_not_read_only(struct text sql);

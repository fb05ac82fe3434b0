/* Compresses to a given length, for a body whose length the server has been told already. */
#pragma once

#include "wire/coding.h"

/* Writes `plain` as a CODING_GZIP or CODING_ZLIB stream of exactly `len` bytes. The spaces before
 * its last byte may be left out. False, with `out` untouched, if it cannot fit. */
bool coding_fit(enum coding coding, struct text plain, char *out, size_t len);

/* Ids that nobody can guess. */
#pragma once

#include <stddef.h>

/* Writes `len` random hex digits and a NUL. Returns 0 or a negative errno. */
int random_hex(char *out, size_t len);

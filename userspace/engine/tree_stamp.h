/* Tells whether anything in a tree has changed, without reading a file. */
#pragma once

#include <stdint.h>

#define TREE_STAMP_MAX_FILES 1000000

/* Leaves out the top's `.git`, which changes whenever it is looked at. Stamps compare only within
 * a process and its forks. For one thread. Returns 0 or a negative errno. */
int tree_stamp(const char *top, uint64_t *ret);

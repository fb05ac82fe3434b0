/* Directories, by descriptor. Failures are negative errnos. */
#pragma once

#include "base/buf.h"

int directory_open(int parent, const char *name);

/* Opens and locks it, for as long as the descriptor stays open. -EWOULDBLOCK if another has it. */
int directory_lock(int parent, const char *name);

/* Adds each name with its NUL. */
int directory_list(int directory, struct buf *names);
#define DIRECTORY_EACH(name, names)                                                                \
    for (const char *(name) = (names)->ptr; (name) && (name) < (names)->ptr + (names)->len;        \
         (name) += strlen(name) + 1)

/* With all that is in it. */
int directory_remove(int parent, const char *name);

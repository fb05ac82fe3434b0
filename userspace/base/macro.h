/* Small language helpers used everywhere. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))

/* Calls `function` with the variable's address when it leaves scope. */
#define AUTO(function) __attribute__((cleanup(function), unused))

/* Hands over what an AUTO variable owns. */
#define MOVE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type moved_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        moved_;                                                                                    \
    })
#define MOVE_FD(fd)                                                                                \
    ({                                                                                             \
        int moved_ = (fd);                                                                         \
        (fd) = -1;                                                                                 \
        moved_;                                                                                    \
    })

/* Defines `function`p, for AUTO, from a destructor that takes the pointer itself. */
#define DEFINE_AUTO(type, function)                                                                \
    static inline void function##p(__typeof__(type) *owner)                                        \
    {                                                                                              \
        if (*owner)                                                                                \
            function(*owner);                                                                      \
    }

DEFINE_AUTO(FILE *, fclose)
DEFINE_AUTO(DIR *, closedir)

static inline void freep(void *owner)
{
    free(*(void **)owner);
}

static inline void closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The files of one log, oldest first. They are opened at one moment, so that a gate may go on
 * writing and rotating while they are read. */
#pragma once

#include <stddef.h>

struct verify_file {
    char *name;
    int fd;
    unsigned long age; /* the number that rotation gave it; 0 for the log itself */
};

struct verify_files {
    struct verify_file *files;
    size_t count;
};

/* One path brings its rotated files along. Several are taken as given, or by age if they are all
 * files of one log. Logs the cause of a failure. */
int verify_files_open(struct verify_files *set, char *const *paths, size_t count);

void verify_files_close(struct verify_files *set);

/* Where the records go. */
#pragma once

#include "export/log_keeper.h"

/* Each as it was given, or NULL. */
struct log_options {
    const char *path;
    const char *max_size;
    const char *keep;
};

/* As log_keeper_open(); without a path, a copy of `default_fd`. */
int log_options_open(const struct log_options *options, int default_fd, struct log_keeper **keeper);

/* 64M, 64Mi, 64MB and 64MiB all mean what they do to logrotate. */
bool parse_size(const char *text, uint64_t *bytes);

/* The paths that one string may mean to different servers. Private to this folder. */
#pragma once

#include "policy/argument_rule.h"

/* Trimmed or not, three spellings of each, and those cleaned first or not. */
#define MAX_READINGS 12

struct reading {
    struct text path;
    bool clean_first;
    bool is_url_as_path; /* a file: URL, to a server that knows of no URLs */
};

struct readings {
    struct reading items[MAX_READINGS];
    size_t count;
};

/* Lists only those that can differ. Objects to a string that is no path, and is false if the
 * inspection is over. */
bool argument_list_readings(struct inspection *inspection, struct readings *readings);

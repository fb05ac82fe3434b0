/* The pods that an agent concerns itself with: --namespace, --exclude-namespace and --selector. */
#pragma once

#include "json/json.h"

#define SELECTION_MAX_GLOBS 256

struct glob_list {
    const char *items[SELECTION_MAX_GLOBS];
    size_t count;
};

/* All zeroes is everything. */
struct selection {
    struct glob_list namespaces;
    struct glob_list excluded_namespaces;
    const char *labels; /* a label selector as kubectl takes it, or NULL */
};

/* Logs the cause and returns -EINVAL if it is malformed. */
int selection_check(const struct selection *selection);

bool selection_is_everything(const struct selection *selection);

/* `labels` is a JSON object or NULL. What is in no pod has no labels, and NULL for a namespace. */
bool selection_includes(const struct selection *selection, const char *namespace,
                        const struct json_node *labels);

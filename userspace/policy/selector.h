/* Conditions on a process and on where it runs: `match`, `exclude` and a role's `caller`. Private
 * to this folder. */
#pragma once

#include "policy/policy.h"
#include "policy/yaml_tree.h"

struct field;

struct string_list {
    const char **items;
    size_t count;
};

enum place_key {
    PLACE_IMAGE,
    PLACE_CONTAINER,
    PLACE_NAMESPACE,
    PLACE_POD,
    PLACE_OWNER,
    PLACE_SERVICE_ACCOUNT,
    PLACE_NODE,
    PLACE_KEYS,
};

struct label_condition {
    const char *name;
    struct string_list globs;
};

/* All of its conditions must hold, and of a list of globs any one. */
struct selector {
    unsigned line; /* 0 if the entry has no such key */
    const struct tree *source;
    const char *cmdline;
    const char *exe;
    bool has_uid;
    uid_t uid;
    struct string_list places[PLACE_KEYS];
    struct label_condition *labels;
    size_t label_count;
};

/* Both log what is wrong. The second takes only `cmdline`, `exe` and `uid`. */
int read_selector(const struct field *field, struct selector *selector);
int read_process_selector(const struct field *field, struct selector *selector);

/* False if no workload could have a name that fits. */
bool selector_place_can_match(enum place_key key, const char *glob);

bool selector_matches_process(const struct selector *selector, const struct identity *process);

/* A `placement` of NULL is one of which nothing is known. */
enum match selector_match(const struct selector *selector, const struct identity *process,
                          const struct placement *placement);

/* Whether it asks what only the API server can tell. */
bool selector_needs_pod(const struct selector *selector);

/* Whether `wide` holds for every process that `narrow` holds for, as far as their text shows. */
bool selector_covers(const struct selector *wide, const struct selector *narrow);

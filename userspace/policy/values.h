/* Reads the keys and values of a policy file. Each function logs what is wrong, and where, and then
 * returns -EINVAL. Private to this folder. */
#pragma once

#include "policy/rules.h"

/* One member of a mapping. */
struct field {
    const char *path; /* of the file */
    struct arena *arena;
    const char *name;
    unsigned line;
    const struct tree *value;
    struct policy *policy;
    const char *preset; /* that the field is in, or NULL */
};

/* A key that a mapping may have. Lists of them end with a NULL name. */
struct key {
    const char *name;
    int (*read)(const struct field *field, void *target);
};

#define field_error(field, ...) tree_error((field)->path, (field)->line, __VA_ARGS__)

struct field field_of_item(const struct field *parent, const struct tree_item *item);

int field_expect(const struct field *field, enum tree_kind kind);

/* Hands each member to the key of its name, with `target`. */
int field_read_mapping(const struct field *field, const struct key *keys, void *target);

/* `words` ends with NULL. The value is the word's position, from 1. */
int field_read_word(const struct field *field, const char *const *words, struct setting *ret);

int field_read_number(const struct field *field, uint64_t min, uint64_t max, uint64_t *ret);

/* A number of bytes, KiB or MiB. */
int field_read_size(const struct field *field, size_t max, size_t *ret);

int field_check_glob(const struct field *field, const char *glob);

int field_read_bool(const struct field *field, bool *ret);
int field_read_duration(const struct field *field, uint64_t *ns);

/* A list of single values, or just one. */
int field_read_strings(const struct field *field, struct string_list *ret);

/* The same, with at least one, and each a well-formed glob. */
int field_read_globs(const struct field *field, struct string_list *ret);

/* The one way to read a file while a policy loads, since the engine loads it again without access
 * to any. A relative name is beside the policy file. `content` lasts until the load ends; `path`,
 * which may be NULL, as long as the policy. */
int field_read_file(const struct field *field, const char *name, size_t limit, const char **path,
                    struct text *content);

/* Reads one environment variable as OpenTelemetry spells them. Each function that can fail logs the
 * cause, and leaves its result alone if the variable is unset. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

/* The value is NULL if the variable is unset or empty. Values may hold secrets: log only names. */
struct variable {
    char name[64];
    const char *value;
};

/* The name is the parts joined. */
struct variable variable_of_parts(const char *first, const char *second, const char *third);

static inline struct variable variable_of(const char *name)
{
    return variable_of_parts(name, "", "");
}

/* Both ignore case. The second looks in a list with commas. */
bool variable_is(const struct variable *variable, const char *word);
bool variable_lists(const struct variable *variable, const char *word);

int variable_read_number(struct variable variable, uint32_t min, uint32_t max, uint32_t *number);

/* May respell the name. Returns what is wrong with the pair, or NULL. */
typedef const char *pair_check_fn(char *name, const char *value);

/* NAME=VALUE,… with percent escapes. `check` may be NULL. */
int variable_read_pairs(struct variable variable, struct arena *arena, pair_check_fn *check,
                        struct table *pairs);

/* The file that it names, which must hold a PEM block whose type ends in `label`. */
int variable_read_pem(struct variable path, struct arena *arena, const char *label,
                      struct text *pem);

int variable_out_of_memory(void);

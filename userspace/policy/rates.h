/* The `rate` and `budget` guards: how many calls may pass in a window, or in a client's life. */
#pragma once

#include "policy/guard.h"

#define RATES_MAX_TALLIES 65536
#define RATES_MAX_TARGETS 4096 /* of one identity or client, so that it cannot take them all */

int rate_read(const struct field *field, void **ret);
int budget_read(const struct field *field, void **ret);
void rates_check(const void *data, struct call *call);
void rates_commit(const void *data, struct call *call);

/* Forgets all that is in a client's `usage`. */
void rates_empty_account(struct ledger *ledger, struct table *account);

void rates_sweep(struct ledger *ledger, struct moment now);
void rates_free(struct ledger *ledger);

/* The order in which a well-formed call meets the rules. Private to this folder. */
#pragma once

#include "policy/contracts.h"

/* Fills in `arguments` and `finding`, unless it leaves questions open in `facts`. */
void call_check(struct call_checker *checker, struct call *call);

/* The rule that refuses a target whose permission is `deny`. */
const char *call_permission_rule(const struct call *call);

/* Uses up what a call that passes uses up. */
void call_commit(struct call *call);

/* Whether `on_violation` applies. Being told to wait, or our own failure, is not the caller's
 * fault, and a stranger or a web page must not be able to stop a server. */
bool call_is_violation(const struct call *call);

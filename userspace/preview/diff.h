/* Unified diffs, as diff -u and git write them. */
#pragma once

#include "preview/draft.h"

int diff_apply(struct draft *draft, struct text diff);

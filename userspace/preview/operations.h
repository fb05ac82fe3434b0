/* Reads a proposal, in either of the forms that preview.h describes. */
#pragma once

#include "preview/draft.h"

int operations_apply(struct draft *draft, struct text proposal);

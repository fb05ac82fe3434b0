/* `status --enforce-ready`. */
#pragma once

#include "cli/survey.h"

/* Returns whether nothing is in the way. `survey` is of the document "survey". */
bool print_readiness(const struct survey *survey, bool as_json);

/* `status --inventory`. */
#pragma once

#include "cli/survey.h"

/* Prints one gate's inventory as it is, and several as one. Logs the cause of a failure. */
bool print_inventory(struct survey *survey);

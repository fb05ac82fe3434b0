/* Tools that validate nothing. `obliterate` is unlisted, but runs like `mark`. */
#pragma once

#include <jansson.h>

/* Returns a new reference to the response, or NULL for a notification. */
json_t *mcp_answer(json_t *request, int effects_fd);

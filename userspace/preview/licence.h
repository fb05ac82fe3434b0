/* Finds licences: whole files by their names, and the notices at the top of other files. */
#pragma once

#include "base/text.h"

bool licence_is_file(const char *path);

/* From the first to the last of the opening comments that speak of copyright or a licence. Empty if
 * there is none. */
struct text licence_header(struct text content);

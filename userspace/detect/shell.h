/* Text that would change the meaning of a command line that a server pastes it into. */
#pragma once

#include "base/text.h"

/* Whether a POSIX shell would do more with it than split it at spaces. */
bool shell_has_metacharacter(struct text text);

/* Whether any of its words starts with a dash. */
bool shell_has_option(struct text text);

/* Without what JavaScript or Python would trim from its ends as white space. */
struct text shell_trim(struct text text);

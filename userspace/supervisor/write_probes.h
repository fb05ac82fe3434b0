/* Places probes wherever a process can be held before it writes. */
#pragma once

#include "supervisor/site.h"

/* -ENOENT if there is no such place. */
int write_probes_attach(struct site *site);

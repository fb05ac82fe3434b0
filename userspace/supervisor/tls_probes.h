/* Places probes in every TLS library that a process has mapped. */
#pragma once

#include "supervisor/site.h"

/* -ENOENT if it has none that we know. */
int tls_probes_attach(struct site *site);

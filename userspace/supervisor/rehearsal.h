#pragma once

#include "supervisor/context.h"

/* Tries on our own processes what a refusal will need, since seccomp filters and security modules
 * can forbid any of it whatever our capabilities. Once is enough. Logs the cause of a failure. */
int rehearse(struct supervisor *supervisor);

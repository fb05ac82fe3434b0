/* From 2026-07-28 headers repeat parts of the body, for gateways to route and authorize by. Where
 * the two differ, a gateway and the server see different requests. Private to this folder. */
#pragma once

#include "policy/guard.h"

/* The version, method and name. */
void agreement_check(struct call *call);

/* The arguments that `contract` marks with x-mcp-header. Does nothing on stdio. */
void agreement_check_arguments(struct call *call, const struct contract *contract);

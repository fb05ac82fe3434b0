/* Keeps the memory of all connections within bounds, at the cost of those that hoard it. */
#pragma once

#include "engine/connection.h"

#define HTTP_MEMORY_BUDGET (128 * MIB)

/* Call it after each read. It may give up the unfinished bodies of any connection. False if this
 * one still holds more than can be spared. */
bool budget_admits(struct connection *connection);

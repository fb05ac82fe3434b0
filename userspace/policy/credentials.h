/* The parts of a request that a server might authenticate it by. Private to this folder. */
#pragma once

#include "base/buf.h"
#include "wire/http_head.h"

/* By the name of a field or a query parameter. */
bool credentials_are_in(struct text name);

/* Adds them all, to be hashed; nothing if there are none. */
void credentials_add(struct buf *out, const struct http_head *head);

/* Over HTTP only the server can answer, so a refused request becomes a decoy: a request of the same
 * length and id that runs nothing, and whose error quotes our text. Private to this folder. */
#pragma once

#include "mcp/envelope.h"
#include "policy/decision.h"
#include "wire/http_head.h"

struct decoy {
    const struct envelope *envelope; /* its `message` is NULL if it could not be parsed */
    const struct decision *decision; /* has the id */
    struct text mend;
    const struct http_head *head;
    size_t fixed;  /* leading bytes that must stay */
    bool nameless; /* it must be an unknown method */
    size_t room;   /* as in struct judge_request */
};

/* Overwrites `message`, a copy of the request. False, with nothing changed, if no decoy fits. */
bool decoy_write(const struct decoy *decoy, char *message, size_t len);

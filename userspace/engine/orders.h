/* What the supervisor tells the engine, on the lifeline. */
#pragma once

#include "engine/context.h"

enum order_kind {
    ORDER_RELOAD,  /* with a file of packed policy files, and perhaps a client to tell "ok" */
    ORDER_REPORT,  /* an event for the records */
    ORDER_RECALL,  /* there are holds that are not in the ring */
    ORDER_CONTROL, /* with a client, whose request is still to be read */
};

struct order {
    uint32_t kind;
    uint32_t override;
    bool reread; /* the policy, and not just the mode and the pins */
    char event[16];
    char event_kind[32];
    char reason[1024];
};

#define CONTROL_REQUEST_BYTES (64 * KIB)
#define CONTROL_STATUS "status"
#define CONTROL_SURVEY "survey"
#define CONTROL_INVENTORY "inventory"
#define CONTROL_APPROVALS "approvals "

/* Returns false once the lifeline has ended, or the engine cannot go on. */
bool orders_take(struct engine *engine);

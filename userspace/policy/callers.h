/* `callers`: who a request over HTTP is from. Private to this folder. */
#pragma once

#include "policy/guard.h"

/* Takes a struct policy_server. */
int read_callers(const struct field *field, void *target);

/* What a request shows of its caller. It lasts until the next one is looked at. */
struct caller {
    bool verified;
    const char *why_unverified;     /* static */
    struct text header;             /* the value of `callers.header`, if it counts */
    const struct json_node *claims; /* of a verified token, or NULL */
};

struct caller caller_of(struct ledger *ledger, const struct policy_server *server,
                        const struct http_request *request, struct moment now);

/* Refuses a caller who is not verified, if the entry says so. */
void callers_check(struct call *call);

/* Whether the entry's callers can ever have claims, or a header's value. */
bool callers_use_jwt(const struct policy_server *server);
bool callers_use_header(const struct policy_server *server, bool verified);

/* What comes with a message over HTTP, and who that says is calling. */
#pragma once

#include "policy/policy.h"
#include "policy/session.h"
#include "wire/http_head.h"
#include "workload/peer.h"

struct judge;

struct http_request {
    const struct http_head *head;
    const struct peer *peer;
    struct text session_id; /* from Mcp-Session-Id, or the URL of HTTP+SSE; a secret */
    bool session_issued;    /* we saw the server hand that id out */
};

/* Call it for each request, before its session is chosen, and put the result in that session's
 * party. Never fails: a caller with no good credentials is known by its address. */
void judge_identify(struct judge *judge, const struct policy_server *server,
                    const struct http_request *request, struct moment now, struct remote *ret);

/* Whether the request has anything that a server might authenticate it by. */
bool http_request_has_credentials(const struct policy_server *server,
                                  const struct http_request *request);

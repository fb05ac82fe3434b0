/* The one function from message to decision, shared by `check`, `run` and `agent`. */
#pragma once

#include "mcp/fault.h"
#include "policy/decision.h"
#include "policy/facts.h"
#include "policy/http_request.h"
#include "policy/policy.h"
#include "policy/session.h"
#include "wire/framer.h"

struct judge_request {
    const struct policy_server *server;
    struct session *session; /* told of each request that will reach the server */
    struct facts *facts;     /* empty at first, and kept until the frame has its ruling */
    struct moment now;
    struct frame frame;
    size_t released; /* leading bytes that the server already has, which cannot be changed */
    bool not_held;   /* it has run already: judge it, but enforce nothing */
    bool hurried;    /* there is time for only a small part of the step budget */
    bool has_help;   /* the caller can do labour, as in labour.h */
    bool unproven;   /* perhaps not a server: pass whatever is not an MCP request, undecided */
    bool unplaced;   /* we cannot tell whether `server` is its entry: refuse its calls */

    /* NULL on stdio. Over HTTP the server has to give the answer, so a refusal's replacement is a
     * request that it answers with an error, and there is no `reply`. A frame of length 0 stands
     * for a request with no message, such as a GET, of which only the head is judged. */
    const struct http_request *http;
    /* Unless 0, what a replacement should keep to, padding aside: it is to be compressed. */
    size_t room;
    /* The transport could not read it: refuse it for that, whatever `unproven` says. The frame has
     * what could be made out, which may be nothing, and there is no replacement. */
    const struct wire_fault *fault;
    /* Another session of the same server, or NULL. Its contracts serve until `session` has a list
     * of its own. Only with `same_credential` does a tool that it lacks count as unknown. */
    struct session *lender;
    bool same_credential;
};

/* Valid until the judge's next use. */
struct ruling {
    /* There are new questions in `facts`. Nothing was decided: answer them and ask again. */
    bool needs_facts;
    const struct decision *decisions; /* one, or one for each member of a batch */
    size_t count;                     /* 0 only under `unproven` */
    bool is_mcp_request;              /* even if malformed, it was meant as one */
    bool kill;                        /* an enforced verdict is to kill the server */
    /* What the server must read instead, as long as the frame; the first `released` bytes do not
     * count. Empty if nothing is enforced, or the frame's bytes were not kept. */
    struct text replacement;
    bool spoiled; /* refused too late for a well-formed replacement: a strict server may exit */
};

/* For one thread. It remembers rates, handles, approvals and definitions for all of its sessions,
 * and reuses its working memory, so that a plain allowed call costs no allocation. */
struct judge;
struct judge *judge_new(const struct policy *policy, const struct judge_host *host);
void judge_free(struct judge *judge);
DEFINE_AUTO(struct judge *, judge_free)

/* What it remembers is kept. Follow with judge_review() for each session. */
void judge_set_policy(struct judge *judge, const struct policy *policy);

/* Starts a session that is all zeroes. Returns 0 or -ENOMEM. */
int judge_begin_session(struct judge *judge, struct session *session);
void judge_end_session(struct judge *judge, struct session *session);

/* Takes one line that the server wrote. Returns a set of conversation_news. */
unsigned judge_note_output(struct judge *judge, const struct policy_server *server,
                           struct session *session, struct moment now, struct text line);

/* Call it when the server has answered an MCP request over HTTP. */
void judge_note_http_answer(struct judge *judge, const struct policy_server *server,
                            struct session *session, const struct http_request *request,
                            unsigned status);

/* Whether the next call may depend on an answer that the server has yet to give, and whether any
 * line over CONVERSATION_SHORT_LINE could matter. */
bool session_awaits_output(const struct session *session);
bool session_wants_long_lines(const struct session *session);

/* Looks over the session's contracts. Call it once the session's party is known, and whenever its
 * contracts or its entry have changed. */
void judge_review(struct judge *judge, const struct policy_server *server, struct session *session);

/* Call about once a second. */
void judge_sweep(struct judge *judge, struct moment now);

void judge_serve_approvals(struct judge *judge, struct moment now, struct text request,
                           struct buf *reply);

/* Never fails: a message that cannot be judged is refused. */
const struct ruling *judge_message(struct judge *judge, const struct judge_request *request);

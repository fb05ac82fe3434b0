/* What one stream has told us so far: its protocol version, the requests that await an answer,
 * and the contracts that its server published. */
#pragma once

#include "base/buf.h"
#include "mcp/bounds.h"

struct catalog;
struct conversation;
struct envelope;

struct conversation *conversation_new(const struct mcp_limits *limits);
void conversation_free(struct conversation *conversation);
DEFINE_AUTO(struct conversation *, conversation_free)

/* Takes one message that the server is about to read. */
void conversation_note_input(struct conversation *conversation, const struct envelope *message);

/* What the server's answer to `initialize` said, or nothing. */
struct text conversation_protocol_version(const struct conversation *conversation);

void conversation_set_limits(struct conversation *conversation, const struct mcp_limits *limits);

const struct catalog *conversation_catalog(const struct conversation *conversation);

enum conversation_news {
    CONVERSATION_ANSWERED = 1 << 0,          /* this answers an MCP request that the server read */
    CONVERSATION_CONTRACTS_CHANGED = 1 << 1, /* worth saving again */
    CONVERSATION_LIST_UNREADABLE = 1 << 2,   /* an awaited list was malformed or over a limit */
};

/* The process read something with a `method`, whether or not we could parse it. */
void conversation_note_glimpsed_request(struct conversation *conversation);

/* Takes one line that the server wrote. Returns a set of conversation_news. */
unsigned conversation_note_output(struct conversation *conversation, struct text line);

/* Whether a tools/list awaits its answer. */
bool conversation_awaits_list(const struct conversation *conversation);

/* Whether any long line could matter now. If not, callers may drop lines over
 * CONVERSATION_SHORT_LINE unread: no notification that we follow is that long. */
bool conversation_wants_long_lines(const struct conversation *conversation);
#define CONVERSATION_SHORT_LINE (4 * KIB)

/* Some output was lost, so the contracts may be out of date and awaited answers may never show. */
void conversation_note_loss(struct conversation *conversation);

/* The learned contracts and protocol version, as versioned JSON. */
void conversation_save(const struct conversation *conversation, struct buf *out);

/* On failure returns a negative errno, explains in `why` and changes nothing. */
int conversation_restore(struct conversation *conversation, struct text saved, struct buf *why);

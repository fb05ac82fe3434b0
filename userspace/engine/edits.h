/* Gathers the changes to one held read, so that many refusals cost one request to the supervisor.
 * Decisions wait with them, since a record must say whether its verdict took effect. */
#pragma once

#include "base/arena.h"
#include "engine/link.h"
#include "engine/reads.h"
#include "policy/judge.h"

struct channel;

#define EDITS_MAX_DECISIONS 256

struct edits {
    bool any;
    size_t offset;
    struct buf bytes;
    struct buf replies;
    bool kill;

    struct arena texts;
    struct {
        struct decision decision;
        bool server_may_exit;
    } waiting[EDITS_MAX_DECISIONS];
    size_t waiting_count;
};

static inline bool decision_changes_message(const struct decision *decision)
{
    return decision->enforced && decision->verdict != VERDICT_ALLOW;
}

bool ruling_changes_message(const struct ruling *ruling);

/* Makes a decision say what became of it. `outcome` is from link_alter(). */
void decision_note_outcome(struct decision *decision, int outcome, bool kill_was_asked);

/* Changes come in order of offset. Their bytes may reach past the piece; that part is applied as
 * the server reads it. */
void edits_replace(struct channel *channel, const struct piece *piece, size_t offset,
                   struct text bytes);
void edits_fill(struct channel *channel, const struct piece *piece, size_t offset, char byte,
                size_t len);

/* Takes the decision's reply too. */
void edits_report(struct channel *channel, struct piece *piece, const struct decision *decision,
                  bool server_may_exit);

/* Must come before the piece is released or put off. */
void edits_flush(struct channel *channel, struct piece *piece);

/* The pins of this node, kept in step with the state directory. Private to this folder. */
#pragma once

#include "mcp/catalog.h"
#include "policy/claims.h"
#include "policy/definitions.h"
#include "policy/pin.h"
#include "policy/views.h"

struct tracked_pin {
    struct pin pin;
    size_t sessions;
    bool unsaved;       /* memory holds more than the file */
    bool seen_is_lost;  /* the file cannot be read: write nothing, and start no baseline */
    bool choices_known; /* else anything may have been revoked, so nothing is accepted */
};

struct registry {
    struct judge_host host; /* from the latest review, for when there is no session */
    struct table pins;      /* struct tracked_pin, by key */
    struct table reported;  /* recent events, oldest first */
    struct claims claims;
    struct views views;
    uint64_t reviews;
    uint64_t generation; /* changes whenever a past review may no longer hold */
};

/* The caller holds it until it lowers `sessions`. NULL, after a gap event, if there is no room. */
struct tracked_pin *registry_hold(struct registry *registry, const struct session *session,
                                  const char *entry);

/* Adds what a server has published to its baseline or its later versions, and saves them. */
void registry_observe(struct registry *registry, struct tracked_pin *tracked,
                      const struct session *session, const struct versions *contracts,
                      const struct catalog *catalog);

/* The key of the view that the session is judged by, or 0 if that is the pin alone: on stdio, with
 * the credential that the baseline was shown to, and wherever the operator has chosen definitions.
 */
uint64_t registry_view_of(const struct tracked_pin *tracked, const struct session *session,
                          const struct versions *contracts);

/* True only the first time for each `identity`, of the latest that are remembered. */
bool registry_is_news(struct registry *registry, uint64_t identity);

bool registry_has_reported(const struct registry *registry, const struct pin *pin, const char *kind,
                           const struct contract *contract);

/* Reports an event unless it was reported for this pin before. `session` may be NULL. */
void registry_report_once(struct registry *registry, const struct pin *pin,
                          const struct session *session, struct policy_event event);

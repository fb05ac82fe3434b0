/* Which policy entry governs a server, and so what the probes must hold before they know. */
#pragma once

#include "bpf/gate.h"
#include "policy/policy.h"

struct choice {
    const struct policy_server *entry; /* the first that is known to match, or else a fallback */
    /* One before it that may match, or NULL: the first that fails closed, or else the first. */
    const struct policy_server *doubted;
    bool may_enforce;      /* its entry does, or one that it may yet get */
    bool may_name_program; /* such an entry has a cmdline or an exe */
    bool spared;           /* it is outside the selection of pods */
};

/* An entry may match the reader or the named process above it. Either may be NULL. */
struct choice choose(const struct policy *policy, const struct identity *reader,
                     const struct identity *root, const struct placement *placement);

static inline bool choice_bars_calls(const struct choice *choice)
{
    return choice->doubted && policy_server_fails_closed(choice->doubted);
}

/* Whether `entry` is what a server gets when the policy has entries and none matches. */
bool choice_is_unmatched(const struct policy *policy, const struct policy_server *entry);

/* Whether the entry picks its servers by cmdline or exe, and so need not wait for an answer. */
bool entry_names_program(const struct policy_server *entry);

/* For a named stream whose reader is not known yet: hold if the entry might turn out to enforce. */
enum plan choose_first_plan(const struct policy *policy, const struct identity *root);

/* Fills in what the probes need of the policy to treat streams that they find themselves. */
void choose_discovery(const struct policy *policy, struct gate_settings *settings);

/* A decision or event in the compact form that waits in a queue. The reporting thread only packs
 * it; the threads that write records and spans do the formatting. */
#pragma once

#include "export/report.h"

enum entry_text {
    ENTRY_EVENT, /* empty for a decision */
    ENTRY_KIND,
    ENTRY_RULE,
    ENTRY_POINTER,
    ENTRY_REASON,
    ENTRY_METHOD,
    ENTRY_TOOL,
    ENTRY_PROMPT,
    ENTRY_ID,
    ENTRY_PROTOCOL_VERSION,
    ENTRY_TRACESTATE,
    ENTRY_CONTRACT_HASH,
    ENTRY_POLICY_HASH,
    ENTRY_PRESET,
    ENTRY_APPROVAL_ID,
    ENTRY_PREVIEW_ID,
    ENTRY_PROPOSAL_ID,
    ENTRY_CAPTURED,
    ENTRY_KINDS,
    ENTRY_OTHER_RULES,
    ENTRY_SERVER,
    ENTRY_WORKLOAD,
    ENTRY_TRANSPORT,
    ENTRY_CALLER,
    ENTRY_EXE,
    ENTRY_HTTP_VERSION,
    ENTRY_SESSION,
    ENTRY_TARGET, /* of an effect */
    ENTRY_LINKS,  /* not text: see entry_link() */
    ENTRY_CONTAINER,
    ENTRY_CONTAINER_ID,
    ENTRY_IMAGE,
    ENTRY_POD,
    ENTRY_POD_UID,
    ENTRY_NAMESPACE,
    ENTRY_OWNER_KIND,
    ENTRY_OWNER,
    ENTRY_TEXT_COUNT,
};
_Static_assert(ENTRY_TEXT_COUNT <= 64, "entry_facts.present is too narrow");

#define ENTRY_TEXT_MAX 1024
#define ENTRY_CAPTURED_MAX 2560

struct entry_effect {
    pid_t pid;
    uint32_t calls; /* in flight */
    uint16_t port;
    bool is_datagram;
};

struct entry_facts {
    uint64_t start_unix_ns;
    uint64_t end_unix_ns;
    uint64_t count;
    uint64_t retry_after_ms;
    uint64_t present; /* once packed: a bit for each text that is not empty */
    pid_t pid;
    unsigned policy_line;
    struct trace_context trace;
    bool over_http;
    bool caller_verified;
    uint8_t verdict;
    bool enforced;
    bool excused;
    bool server_may_exit;
    bool captured_too_much; /* so it was left out */
    uint8_t packed_len;

    /* Mostly zeroes, of which those at the end are not packed. */
    struct peer peer; /* a copy: the connection may be gone before this is written */
    struct entry_effect effect;
    struct output_facts output;
};

/* The texts are borrowed, from the report or from the packed bytes. */
struct entry {
    struct entry_facts facts;
    struct text texts[ENTRY_TEXT_COUNT];
};

struct entry_storage {
    char bytes[sizeof(struct entry_facts) + ENTRY_TEXT_COUNT * (sizeof(uint16_t) + ENTRY_TEXT_MAX) +
               ENTRY_CAPTURED_MAX];
};

struct entry entry_of_decision(const struct decision_report *report, struct trace_context trace);
struct entry entry_of_effect(const struct effect_report *report, struct trace_context trace);
struct entry entry_of_event(const struct event_report *report);

/* Clips each text to its maximum. The result points into `storage`. */
struct text entry_pack(const struct entry *entry, struct entry_storage *storage);
struct entry entry_unpack(struct text packed);

static inline bool entry_is_event(const struct entry *entry)
{
    return entry->texts[ENTRY_EVENT].len > 0;
}

static inline bool entry_is_effect(const struct entry *entry)
{
    return text_is(entry->texts[ENTRY_EVENT], "effect");
}

/* "Deployment/files", in `room`. Empty if it is about no pod's workload. */
struct text entry_owner(const struct entry *entry, char room[POD_OWNER_SIZE]);

/* One of the calls that an ambiguous effect may be due to. False after the last. */
bool entry_link(const struct entry *entry, size_t index, struct trace_context *ret);

/* Which definitions are accepted for one policy entry and workload, and the two files that say so.
 * docs/pins.md has the rules and the formats. */
#pragma once

#include "policy/versions.h"

#define PIN_KEY_LEN 32
#define PIN_SEEN_SUFFIX ".seen.json"
#define PIN_ACCEPTED_SUFFIX ".accepted.json"
#define PIN_FILE_MAX_BYTES CONTRACT_SET_MAX_BYTES
#define PIN_MAX_REVOKED 65536

/* What gates have observed. */
struct pin_seen {
    struct versions baseline; /* the first version of each tool */
    bool complete;            /* a whole listing was seen, so the baseline takes no more */
    uint32_t shown_to;        /* a hint of the credential that saw the baseline, or 0 for none */
    struct versions later;    /* the latest few that were not accepted when they were seen */
    bool has_contracts;
    struct versions contracts; /* a copy of the entry's, for `callgate pin` to compare with */
};

/* What the operator has said. */
struct pin_choices {
    bool exist;
    struct versions accepted;
    struct table revoked; /* by hash */
};

/* All zeroes is an empty one. */
struct pin {
    char key[PIN_KEY_LEN + 1];
    struct buf entry, workload;
    struct pin_seen seen;
    struct pin_choices choices;
};

/* Sets the names, and the key that follows from them. Returns 0 or -ENOMEM. */
int pin_name(struct pin *pin, struct text entry, struct text workload);

void pin_free(struct pin *pin);
void pin_seen_free(struct pin_seen *seen);
void pin_choices_free(struct pin_choices *choices);

/* In all of these, `contracts` are the entry's, or NULL if it has none. */
bool pin_accepts(const struct pin *pin, const struct versions *contracts,
                 const struct contract *contract);
bool pin_revokes(const struct pin *pin, const struct contract *contract);

/* The accepted versions of a tool, the latest first. Returns how many. */
#define PIN_MAX_ACCEPTED (2 * MAX_VERSIONS)
size_t pin_accepted_versions(const struct pin *pin, const struct versions *contracts,
                             struct text name, struct contract *ret[PIN_MAX_ACCEPTED]);

static inline bool pin_has_baseline(const struct pin_seen *seen)
{
    return seen->complete || seen->baseline.count;
}

/* Whether the baseline would take a tool of this name. */
bool pin_baseline_lacks(const struct pin *pin, struct text name);

/* Keeps a definition that is not accepted, in place of its tool's oldest if need be. */
int pin_note_later(struct pin_seen *seen, const struct contract *contract);

/* Adds what `seen` lacks; where the baselines disagree its own stands. Returns whether it changed.
 */
bool pin_merge_seen(struct pin_seen *seen, const struct pin_seen *other);

/* Both return 0, -E2BIG or -ENOMEM. `contract` must not belong to `choices`. */
int pin_accept(struct pin_choices *choices, const struct contract *contract);
int pin_revoke(struct pin_choices *choices, const struct contract *contract);

/* pin_file.c. The readers name the pin after the file, and want their part of it empty. They return
 * 0, -ENOMEM, -EPROTONOSUPPORT for another version of the format, or -EBADMSG, also if the file is
 * not the one for `key`. */
int pin_read_seen(struct pin *pin, const char *key, struct text content);
int pin_read_choices(struct pin *pin, const char *key, struct text content);
void pin_write_seen(const struct pin *pin, struct buf *out);
void pin_write_choices(const struct pin *pin, struct buf *out);

/* Words a failure to load or read one of the files. */
const char *pin_file_error(int error);

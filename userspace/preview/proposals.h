/* The proposals that are kept. Failures are negative errnos.
 *
 *     ID.json      the record. The id is the start of its SHA-256, so an altered one is unknown
 *     ID.data      the new files' contents, while the proposal can be applied
 *     ID.applying  the tree may be partly changed
 *     ID.applied   what that is renamed to once all of it is
 */
#pragma once

#include "preview/changes.h"
#include "preview/preview.h"

#define PROPOSALS_MAX_COUNT 1000
#define PROPOSALS_MAX_BYTES (1024 * MIB)

enum proposal_status {
    PROPOSAL_REFUSED,
    PROPOSAL_RELEASED, /* allowed, for a server to carry out */
    PROPOSAL_APPROVED,
    PROPOSAL_APPLYING,
    PROPOSAL_APPLIED,
};

/* Start with zeroes. */
struct proposal {
    char id[PREVIEW_ID_LEN + 1];
    enum proposal_status status;
    const char *time, *repository, *caller, *rule, *diagnostics, *difference; /* never NULL */
    struct changes changes;

    struct buf record, data;
    struct arena arena;
};

void proposal_free(struct proposal *proposal);
const char *proposal_status_name(enum proposal_status status);

/* Sets the outcome's id. Drops the oldest proposals, if there are too many. */
int proposals_save(const struct preview_request *request, const char *repository,
                   const struct changes *changes, struct preview_outcome *outcome);

/* -ENOENT if there is none, -EBADMSG if it has been altered, -EPROTO if it is of another version.
 */
int proposals_load(int store, const char *id, struct proposal *ret);

/* Reads the record alone. Its status is at most PROPOSAL_APPROVED. */
int proposal_parse(struct text record, struct proposal *ret);

/* Gives the changes their new contents. -EBADMSG unless those are what was approved. */
int proposals_load_contents(int store, struct proposal *proposal);

/* Moves from approved to applying, and from there to applied or back. It is on disk on return. */
int proposals_mark(int store, const char *id, enum proposal_status status);

/* Adds the ids, oldest first, each with its NUL. */
int proposals_list(int store, struct buf *ids);

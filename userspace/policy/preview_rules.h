/* An entry's `preview`: the repository that writes are previewed for, and what they must pass. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"
#include "policy/selector.h"
#include "workload/party.h"

#define PREVIEW_MAX_FILES 4096       /* that one proposal can touch, directories included */
#define PREVIEW_MAX_BYTES (64 * MIB) /* of a proposal, and of the files that it reads and makes */
#define PREVIEW_MAX_COMMANDS 32
#define PREVIEW_MAX_ITEMS 256 /* of any other list */

struct preview_command {
    const char *name;
    struct string_list arguments; /* the program comes first */
    struct string_list when;      /* globs: it runs only if a changed path matches; none: always */
};

struct preview_entitlement {
    const char *role; /* "*" is every caller */
    struct string_list paths;
    unsigned line;
};

struct preview_limits {
    uint64_t files;
    size_t file_bytes;
    size_t added_bytes;
    uint64_t deleted_files;
    uint64_t deleted_lines;
    uint64_t time_ns; /* for all the commands together; the rest are for each */
    size_t memory_bytes;
    size_t output_bytes;
    uint64_t processes;
};

/* Globs are over paths relative to the repository. */
struct preview_rules {
    unsigned line;           /* 0: these are the defaults */
    const char *policy_path; /* or NULL; protected if it lies in the repository */
    const char *repository;  /* absolute, or NULL if the policy leaves it to --repo */
    struct string_list protected;
    bool checks_licences;
    bool checks_secrets;
    struct preview_entitlement *entitlements; /* none: every caller may change every path */
    size_t entitlement_count;
    struct preview_command *commands;
    size_t command_count;
    struct string_list mounts;      /* what else the commands can read */
    struct string_list environment; /* NAME=VALUE */
    struct preview_limits limits;
};

extern const struct preview_rules preview_default_rules;

/* Never NULL: an entry without `preview` has the defaults. */
const struct preview_rules *policy_server_preview(const struct policy_server *server);

/* Adds a JSON array of the roles that a caller who is not remote holds. */
void policy_add_roles_of(struct buf *out, const struct policy *policy, const struct party *party);

struct field;
int read_preview_rules(const struct field *field, void *server);
int verify_preview_rules(const struct policy *policy, const struct policy_server *server);

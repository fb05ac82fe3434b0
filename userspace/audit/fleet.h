/* All that an audit has found. A server is one workload, wherever it runs. Its replicas fall into
 * variants, which differ in their tools, image or policy. Every text may come from a server, and an
 * empty one is unknown. */
#pragma once

#include "audit/toolsets.h"

enum source_kind {
    SOURCE_TOOLS_FILE,
    SOURCE_COMMAND,
    SOURCE_URL,
    SOURCE_INVENTORY_FILE, /* this and the rest give inventories */
    SOURCE_AGENT,
    SOURCE_GATE,
};

#define COUNT_OTHERS "(others)"

/* A short list in order of name. What does not fit is counted under COUNT_OTHERS. */
struct count {
    struct count *next;
    struct text name;
    struct text kind; /* where a name is not enough */
    uint64_t count;
};

struct source {
    struct source *next;
    size_t index;
    enum source_kind kind;
    struct text name;
    bool read;           /* at least in part */
    struct text problem; /* the first; there is one unless all of it was read */

    struct text node, time, version, policy_hash;
    uint64_t time_ns;
    struct count *losses;
    size_t replica_count;

    struct text content; /* of a tools file: its array of tools, on the lines of the file */
};

struct calls {
    uint64_t allowed, refused, would_refuse;
    struct count *rules, *not_covered;
    struct count *drift; /* replicas by tool and kind */
};

struct replica {
    struct replica *next;
    const struct source *source;
    struct text pod, address;
    uint64_t pid;
    uint64_t ended; /* how many it stands for, or 0 if it runs */
    struct calls calls;
};

/* What the replicas of a variant have in common. */
struct traits {
    const struct toolset *toolset; /* NULL if no list is known */
    struct text protocol_version, image, entry, mode;
    bool unnamed; /* no policy entry matches it */
    bool tls;
    bool ended;
};

struct variant {
    struct variant *next;
    struct traits traits;
    struct replica *replicas;
    size_t replica_count;
    bool superseded;       /* it has ended while others run, and has no say in the grade */
    struct count *changes; /* to the tools of the commonest variant, by tool and kind */
};

enum difference {
    DIFFERS_IN_TOOLS = 1 << 0,
    DIFFERS_IN_PROTOCOL = 1 << 1,
    DIFFERS_IN_IMAGE = 1 << 2,
    DIFFERS_IN_ENTRY = 1 << 3,
    DIFFERS_IN_MODE = 1 << 4,
    DIFFERS_IN_TLS = 1 << 5,
};

/* In the order of those bits, ending with NULL. */
extern const char *const difference_names[];

/* What the replicas of a server have in common. */
struct place {
    struct text namespace, owner, container, program, transport;
    const struct source *source; /* only for one that is not from an inventory */
};

struct fleet_server {
    struct place place;
    struct text name;         /* fleet_finish() adds what tells it from others of that name */
    struct variant *variants; /* the commonest first */

    /* From fleet_finish() on. */
    const struct toolset *worst; /* NULL if no replica has a grade */
    size_t running, ended, ungraded, unnamed;
    unsigned differences;
    struct calls calls;
};

/* What an audit must show to pass. */
struct bar {
    int score; /* or -1 if anything passes */
    bool allow_ungraded, allow_unread;
};

#define GRADE_LETTERS "ABCDF"

struct fleet_summary {
    size_t sources_read, sources_incomplete, nodes, policies;
    size_t by_letter[sizeof(GRADE_LETTERS) - 1];                    /* servers */
    size_t ungraded, unnamed, drifted, differing, uncovered, below; /* servers */
    uint64_t running, ended, refused, would_refuse;
    bool passed;
    const struct source *oldest; /* of those that say their time, or NULL */
};

/* All zeroes is an empty one. Running out of memory sets `failed`, and fleet_finish() says so. */
struct fleet {
    struct source *sources, *last_source;
    struct toolsets toolsets;
    struct table texts, by_place, by_traits, by_process;
    struct arena memory;
    bool failed;

    /* From fleet_finish() on. */
    struct fleet_server **servers; /* the worst first */
    size_t server_count;
    bool has_inventories;
    struct bar bar;
    struct fleet_summary summary;
};

void fleet_free(struct fleet *fleet);

/* Zeroed memory that lasts as long as the fleet, or NULL. */
void *fleet_alloc(struct fleet *fleet, size_t count, size_t size);

/* A lasting copy of the start of `text`, ending in NUL. Equal texts share one. */
struct text fleet_keep(struct fleet *fleet, struct text text);

/* NULL without memory. */
struct source *fleet_add_source(struct fleet *fleet, enum source_kind kind, struct text name);
PRINTF(3)
void fleet_note_problem(struct fleet *fleet, struct source *source, const char *format, ...);

/* `name` and `kind` must be from fleet_keep(). */
void fleet_count(struct fleet *fleet, struct count **list, struct text name, struct text kind,
                 uint64_t count);

/* All texts must be from fleet_keep(). A process that two sources report counts once, as the newer
 * has it. Returns false if the fleet is full. */
bool fleet_add_replica(struct fleet *fleet, const struct place *place, struct text name,
                       const struct traits *traits, const struct replica *replica);

/* Grades, sums up and sorts. Returns 0 or -ENOMEM. */
int fleet_finish(struct fleet *fleet, const struct bar *bar);

static inline bool source_is_inventory(const struct source *source)
{
    return source->kind >= SOURCE_INVENTORY_FILE;
}

static inline bool variant_is_graded(const struct variant *variant)
{
    return variant->traits.toolset && !variant->traits.toolset->failure;
}

/* For a variant that has no grade. */
static inline const char *variant_why_ungraded(const struct variant *variant)
{
    return variant->traits.toolset ? variant->traits.toolset->failure : "no list of tools is known";
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

#include "supervisor/effects.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/pidfd.h>

#include "base/log.h"
#include "engine/choice.h"
#include "gate.skel.h"
#include "supervisor/effects_state.h"
#include "supervisor/pods.h"
#include "supervisor/spawn.h"
#include "supervisor/targets.h"
#include "workload/atlas.h"

#define STALE_LANDLOCK EFFECT_BIT(EFFECT_KINDS)

static struct domain *domain_of(const struct supervisor *supervisor, uint32_t id)
{
    return &supervisor->probes.bpf->bss->domains[DOMAIN_OF(id)];
}

static struct confinement *find(const struct supervisor *supervisor, uint32_t id)
{
    uint32_t slot = DOMAIN_OF(id);
    return table_get(&supervisor->effects->confinements, TABLE_KEY(slot));
}

static const struct policy_server *confinement_entry(const struct confinement *confinement,
                                                     const struct policy *policy)
{
    const struct identity *root = confinement->named ? &confinement->named->root : NULL;

    return choose(policy, &confinement->server, root, &confinement->placement).entry;
}

static void destroy(struct supervisor *supervisor, struct confinement *confinement)
{
    uint32_t slot = DOMAIN_OF(confinement->id);

    table_remove(&supervisor->effects->confinements, TABLE_KEY(slot));
    cordon_close(&confinement->cordon);
    ruleset_free(confinement->ruleset);
    closep(&confinement->root_fd);
    buf_free(&confinement->landlock_lists);
    free(confinement);
}

static int set_server(const struct supervisor *supervisor, struct confinement *confinement,
                      const struct identity *server)
{
    AUTO(closep) int process = identity_open_process(server->pid);
    if (process < 0)
        return process;
    int root_fd = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return -errno;

    closep(&confinement->root_fd);
    confinement->root_fd = root_fd;
    confinement->server = *server;
    pods_locate(supervisor, server->pid, &confinement->placement);
    return 0;
}

/* With no terms yet. `from` is the domain that the server leaves, or 0. */
static int create(struct supervisor *supervisor, const struct identity *server,
                  const struct named_stream *named, uint32_t from, struct confinement **ret)
{
    struct effects *effects = supervisor->effects;

    if (effects->confinements.count == GATE_DOMAINS)
        return -ENOSPC;
    do
        effects->last_domain = ID_NUMBER(effects->last_domain);
    while (find(supervisor, effects->last_domain));
    uint32_t id = effects->last_domain, slot = DOMAIN_OF(id);

    struct confinement *confinement = malloc(sizeof(*confinement));
    if (!confinement)
        return -ENOMEM;
    *confinement = (struct confinement){ .id = id, .named = named, .root_fd = -1 };
    *domain_of(supervisor, id) = (struct domain){ 0 };
    int r = set_server(supervisor, confinement, server)
                ?: table_put(&effects->confinements, TABLE_KEY(slot), confinement);
    if (r == 0 && !members_join(&supervisor->probes, server->pid, from, id))
        r = -ESRCH;
    if (r == 0 && supervisor->child.pid != server->pid) /* which has yet to run */
        members_gather_descendants(&supervisor->probes, from, id);
    if (r < 0)
        destroy(supervisor, confinement);
    else
        *ret = confinement;
    return r;
}

PRINTF(3)
static void report_gap(struct supervisor *supervisor, const char *kind, const char *format, ...)
{
    struct order order = { .kind = ORDER_REPORT, .event = "gap" };
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(order.reason, sizeof(order.reason), format, arguments);
    va_end(arguments);
    snprintf(order.event_kind, sizeof(order.event_kind), "%s", kind);
    log_warning("%s", order.reason);
    spawn_order(supervisor, &order, -1, -1);
}

static void report_shortfall(struct supervisor *supervisor, struct confinement *confinement,
                             const struct policy_server *entry, const struct shortfall *shortfall)
{
    unsigned all =
        shortfall->kinds | (means_landlock_is_stale(confinement, entry) ? STALE_LANDLOCK : 0);
    unsigned news = all & ~confinement->reported;

    confinement->reported = all;
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        if (news & EFFECT_BIT(kind))
            report_gap(supervisor, "effect.unenforced",
                       "'%s' of '%s' is not enforced for process %d: %s", effect_name(kind),
                       policy_server_name(entry), confinement->server.pid, shortfall->why[kind]);
    if (news & STALE_LANDLOCK)
        report_gap(supervisor, "effect.landlock",
                   "process %d stays under the file lists that it was started with, since Landlock "
                   "cannot be changed or lifted",
                   confinement->server.pid);
}

static void retire(struct effects *effects, struct ruleset *ruleset)
{
    if (ruleset)
        buf_add(&effects->retired[0], &ruleset, sizeof(ruleset));
}

/* Returns the kinds that should be enforced and are not. */
static unsigned apply(struct supervisor *supervisor, struct confinement *confinement)
{
    const struct policy_server *entry = confinement_entry(confinement, supervisor->rulebook.policy);
    struct effects *effects = supervisor->effects;
    struct ruleset *ruleset = NULL;
    struct shortfall shortfall;
    union terms terms = { .ruleset = ++effects->last_ruleset,
                          .ruled = policy_server_ruled_effects(entry),
                          .enforced = means_provide(supervisor, confinement, entry, &shortfall),
                          .landlocked = confinement->landlocked };

    int r = terms.ruled ? ruleset_new(&supervisor->probes, terms.ruleset,
                                      policy_server_effects(entry), confinement->root_fd, &ruleset)
                        : 0;
    if (r < 0) {
        report_gap(supervisor, "effect.unenforced",
                   "the lists of '%s' could not be put in force for process %d: %s",
                   policy_server_name(entry), confinement->server.pid, strerror(-r));
        return terms.enforced;
    }
    if (terms.ruled & EFFECT_BIT(EFFECT_READ))
        supervisor->probes.bpf->bss->reads_are_ruled = true;
    __atomic_store_n(&domain_of(supervisor, confinement->id)->terms.word, terms.word,
                     __ATOMIC_SEQ_CST);
    retire(effects, confinement->ruleset);
    confinement->ruleset = ruleset;
    report_shortfall(supervisor, confinement, entry, &shortfall);
    return shortfall.kinds;
}

static int check_entry(struct supervisor *supervisor, struct confinement *confinement,
                       const struct policy_server *entry)
{
    const struct effect_rules *rules = policy_server_effects(entry);
    struct shortfall shortfall;

    if (rules->best_effort)
        return 0;
    means_provide(supervisor, confinement, entry, &shortfall);
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        if (shortfall.kinds & EFFECT_BIT(kind))
            return log_error(-ENOTSUP,
                             "%s:%u: cannot enforce '%s': %s; with 'best_effort: true' it would "
                             "only be recorded",
                             supervisor->options->policy->path, rules->lists[kind].line,
                             effect_name(kind), shortfall.why[kind]);
    return 0;
}

int effects_check(struct supervisor *supervisor, const struct policy *policy)
{
    bool finds_servers = supervisor->options->all || supervisor->options->cgroup_count;
    int r = 0;

    /* A lockdown must not fail for this. */
    if (policy_is_overridden(policy))
        return 0;
    for (size_t i = 0; r == 0 && finds_servers && i < policy_server_count(policy); i++)
        r = check_entry(supervisor, NULL, policy_server_at(policy, i));
    TABLE_EACH(entry, &supervisor->effects->confinements) {
        struct confinement *confinement = entry->value;
        if (r == 0 && confinement->named && domain_of(supervisor, confinement->id)->members)
            r = check_entry(supervisor, confinement, confinement_entry(confinement, policy));
    }
    return r;
}

void effects_follow_policy(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->effects->confinements)
        apply(supervisor, entry->value);
}

static int begin_named(struct supervisor *supervisor, const struct named_stream *named)
{
    struct confinement *confinement;
    struct process process = { 0 };

    /* One --pid may descend from another. */
    probes_get_process(&supervisor->probes, named->root.pid, &process);
    int r = create(supervisor, &named->root, named, process.domain, &confinement);
    if (r == 0)
        supervisor->effects->named_domains[named - supervisor->named] = confinement->id;
    if (r == 0 && named->root.pid == supervisor->child.pid)
        r = means_landlock_child(supervisor, confinement,
                                 confinement_entry(confinement, supervisor->rulebook.policy));
    return r < 0 ? log_errno(r, "cannot follow the effects of process %d", named->root.pid) : 0;
}

int effects_begin(struct supervisor *supervisor)
{
    struct effects *effects = supervisor->effects = calloc(1, sizeof(*effects));

    if (effects)
        effects->named_domains = calloc(supervisor->named_count + 1, sizeof(uint32_t));
    int r =
        effects && effects->named_domains ? ruleset_define_public(&supervisor->probes) : -ENOMEM;
    if (r < 0)
        return log_errno(r, "cannot follow effects");

    for (size_t i = 0; r == 0 && i < supervisor->named_count; i++)
        r = begin_named(supervisor, &supervisor->named[i]);
    if (r == 0)
        r = effects_check(supervisor, supervisor->rulebook.policy);
    if (r == 0)
        effects_follow_policy(supervisor);
    return r;
}

static const struct named_stream *find_named(const struct supervisor *supervisor, pid_t root_pid)
{
    for (size_t i = 0; i < supervisor->named_count; i++)
        if (supervisor->named[i].root.pid == root_pid)
            return &supervisor->named[i];
    return NULL;
}

/* A server that forks for each connection is one server, not many. */
static void prefer_acceptor(const struct supervisor *supervisor, struct identity *server)
{
    struct process process;
    struct identity parent;

    if (probes_get_process(&supervisor->probes, server->parent_pid, &process) == 0 &&
        process.host && !process.domain && identity_read(server->parent_pid, &parent) == 0 &&
        strcmp(parent.exe, server->exe) == 0 && strcmp(parent.cmdline, server->cmdline) == 0)
        *server = parent;
}

/* The probes may have seen the outer server serve, whatever the engine has told us. */
static bool is_nested(const struct supervisor *supervisor, const struct confinement *outer,
                      const struct stream *stream)
{
    return outer->has_server || (domain_of(supervisor, outer->id)->serving && !stream->root_pid);
}

/* A server cannot shed its lists by starting another. */
static bool keeps(struct supervisor *supervisor, const struct confinement *outer,
                  const struct policy_server *entry, pid_t pid)
{
    const struct policy_server *own = confinement_entry(outer, supervisor->rulebook.policy);

    if (own == entry)
        return true;
    if (!policy_server_ruled_effects(own))
        return false;
    if (policy_server_ruled_effects(entry))
        report_gap(
            supervisor, "effect.unenforced",
            "process %d stays under the lists of '%s', which it inherited, not those of '%s'", pid,
            policy_server_name(own), policy_server_name(entry));
    return true;
}

/* Under `run` this is the start-up error that could not be given before the entry was known. */
static void fail_unenforced(struct supervisor *supervisor, const struct policy_server *entry,
                            pid_t pid)
{
    if (policy_server_effects(entry)->best_effort ||
        policy_is_overridden(supervisor->rulebook.policy) ||
        !(supervisor->options->command || policy_server_fails_closed(entry)))
        return;
    if (pidfd_send_signal(targets_pidfd(supervisor, pid), SIGKILL, NULL, 0) == 0)
        log_warning("killed process %d, whose effects are not best effort", pid);
}

void effects_follow_pods(struct supervisor *supervisor)
{
    const struct policy *policy = supervisor->rulebook.policy;

    TABLE_EACH(item, &supervisor->effects->confinements) {
        struct confinement *confinement = item->value;
        const struct policy_server *before = confinement_entry(confinement, policy);
        if (!atlas_complete(pods_atlas(supervisor), &confinement->placement))
            continue;
        const struct policy_server *entry = confinement_entry(confinement, policy);
        if (entry != before && apply(supervisor, confinement))
            fail_unenforced(supervisor, entry, confinement->server.pid);
    }
}

int effects_named_domain(const struct supervisor *supervisor, uint32_t stream)
{
    for (size_t i = 0; stream && i < supervisor->named_count; i++)
        if (supervisor->named[i].id == stream)
            return (int)supervisor->effects->named_domains[i];
    return -ESRCH;
}

int effects_adopt(struct supervisor *supervisor, uint32_t stream_id, pid_t pid)
{
    struct placement placement;
    struct identity server;
    struct process process;
    struct stream stream;

    if (probes_get_process(&supervisor->probes, pid, &process) < 0 ||
        probes_get_stream(&supervisor->probes, stream_id, &stream) < 0 ||
        identity_read(pid, &server) < 0)
        return effects_named_domain(supervisor, stream_id);
    const struct named_stream *named = find_named(supervisor, (pid_t)process.root_pid);
    pods_locate(supervisor, pid, &placement);
    const struct policy_server *entry =
        choose(supervisor->rulebook.policy, &server, named ? &named->root : NULL, &placement).entry;
    struct confinement *confinement = process.domain ? find(supervisor, process.domain) : NULL;
    if (confinement && is_nested(supervisor, confinement, &stream) &&
        keeps(supervisor, confinement, entry, pid))
        return (int)confinement->id;

    if (stream_id & ID_HOST)
        prefer_acceptor(supervisor, &server);
    /* What a named process has launched shares its domain, unless that is on pipes of its own. */
    int r = confinement && !confinement->has_server && stream.root_pid
                ? set_server(supervisor, confinement, &server)
                : create(supervisor, &server, named, process.domain, &confinement);
    if (r == -ESRCH || r == -ENOENT)
        return effects_named_domain(supervisor, stream_id);
    if (r < 0) {
        report_gap(supervisor, "effect.unenforced",
                   "the effects of process %d cannot be followed: %s", pid, strerror(-r));
        if (policy_server_enforced_effects(entry))
            fail_unenforced(supervisor, entry, pid);
        return r;
    }
    confinement->has_server = true;
    if (apply(supervisor, confinement))
        fail_unenforced(supervisor, entry, pid);
    domain_of(supervisor, confinement->id)->serving = true;
    return (int)confinement->id;
}

static void age_retired(struct effects *effects)
{
    struct ruleset **oldest = (struct ruleset **)effects->retired[1].ptr;

    for (size_t i = 0; i < effects->retired[1].len / sizeof(*oldest); i++)
        ruleset_free(oldest[i]);
    buf_free(&effects->retired[1]);
    effects->retired[1] = effects->retired[0];
    effects->retired[0] = (struct buf){ 0 };
}

void effects_tick(struct supervisor *supervisor)
{
    age_retired(supervisor->effects);
    TABLE_EACH(entry, &supervisor->effects->confinements) {
        struct confinement *confinement = entry->value;
        if (!__atomic_load_n(&domain_of(supervisor, confinement->id)->members, __ATOMIC_RELAXED) &&
            !cordon_has_inner(&confinement->cordon))
            destroy(supervisor, confinement);
    }
}

void effects_free(struct supervisor *supervisor)
{
    struct effects *effects = supervisor->effects;
    if (!effects)
        return;

    /* The last made may lie inside an earlier one's cgroup. */
    while (effects->confinements.last)
        destroy(supervisor, effects->confinements.last->value);
    table_free(&effects->confinements);
    for (size_t i = 0; i < ARRAY_SIZE(effects->retired); i++)
        age_retired(effects);
    for (size_t i = 0; i < ARRAY_SIZE(effects->scope_links); i++)
        socket_links_free(&effects->scope_links[i]);
    guards_free(&effects->guards);
    free(effects->named_domains);
    free(MOVE(supervisor->effects));
}

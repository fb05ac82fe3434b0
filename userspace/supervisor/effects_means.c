/* Which mechanism enforces each kind of effect for a server, and getting it in place. */
#include <errno.h>
#include <fcntl.h>

#include "base/log.h"
#include "supervisor/effects_landlock.h"
#include "supervisor/effects_state.h"

static int cover_directory(struct supervisor *supervisor, const char *path,
                           struct socket_links *links)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    socket_links_free(links);
    return guards_cover_sockets(&supervisor->effects->guards, &supervisor->probes, fd, links);
}

static int cover_scope(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    struct effects *effects = supervisor->effects;
    AUTO(buf_free) struct buf top = { 0 };
    int r = 0;

    if (effects->scope_is_covered)
        return 0;
    if (options->all)
        r = cgroup_directory(0, &top) ?: cover_directory(supervisor, top.ptr, effects->scope_links);
    for (size_t i = 0; r == 0 && !options->all && i < options->cgroup_count; i++)
        r = cover_directory(supervisor, options->cgroups[i], &effects->scope_links[i]);
    effects->scope_is_covered = r == 0;
    return r;
}

static int cover_named(struct supervisor *supervisor, struct confinement *confinement)
{
    struct cordon *cordon = &confinement->cordon;
    struct identity now;
    pid_t pid = confinement->server.pid;

    /* A launcher may have put the server in another cgroup, or have gone. */
    bool lives =
        identity_read_stat(pid, &now) == 0 &&
        (!confinement->server.start_ticks || now.start_ticks == confinement->server.start_ticks);
    if (!lives && !cordon->path.len)
        return -ESRCH;
    if (!lives || cordon_holds(cordon, pid))
        return 0;

    cordon_close(cordon);
    int r = cordon_open(cordon, &supervisor->effects->guards, &supervisor->probes, pid,
                        confinement->id);
    if (r == 0)
        cordon_leave_note(cordon, supervisor->options->state_path);
    if (r == 0)
        r = members_enclose(&supervisor->probes, confinement);
    if (r < 0)
        cordon_close(cordon);
    return r;
}

static int cover_sockets(struct supervisor *supervisor, struct confinement *confinement)
{
    AUTO(buf_free) struct buf own = { 0 };

    if (confinement && confinement->named)
        return cover_named(supervisor, confinement);
    /* From inside a cgroup namespace, --all sees servers that it cannot attach above, unless the
     * host's hierarchy has been mounted there. */
    if (confinement && supervisor->options->all && !cgroup_root_is_mounted() &&
        cgroup_directory(confinement->server.pid, &own) == -EXDEV)
        return -EXDEV;
    return cover_scope(supervisor);
}

static void spell_file_lists(const struct policy_server *entry, struct buf *out)
{
    unsigned enforced = policy_server_enforced_effects(entry);
    /* The other lists allow reading too. */
    unsigned telling = enforced & EFFECT_BIT(EFFECT_READ) ? enforced & ~EFFECT_BIT(EFFECT_CONNECT)
                                                          : enforced & EFFECT_FILE_BITS;

    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        const struct effect_list *list = &policy_server_effects(entry)->lists[kind];
        if (!(telling & EFFECT_BIT(kind)))
            continue;
        buf_add_string(out, effect_name(kind));
        for (size_t i = 0; i < list->count; i++)
            buf_add(out, list->items[i], strlen(list->items[i]) + 1);
    }
}

bool means_landlock_is_stale(const struct confinement *confinement,
                             const struct policy_server *entry)
{
    AUTO(buf_free) struct buf lists = { 0 };

    spell_file_lists(entry, &lists);
    return confinement->landlocked &&
           !text_equal(buf_text(&lists), buf_text(&confinement->landlock_lists));
}

static void fall_short(struct shortfall *shortfall, unsigned kinds, const char *what, int error,
                       const char *more)
{
    shortfall->kinds |= kinds;
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        if (kinds & EFFECT_BIT(kind))
            snprintf(shortfall->why[kind], sizeof(shortfall->why[kind]), "%s (%s)%s", what,
                     error == -ENODEV ? "'bpf' is not an active security module" : strerror(-error),
                     more);
}

unsigned means_provide(struct supervisor *supervisor, struct confinement *confinement,
                       const struct policy_server *entry, struct shortfall *ret)
{
    unsigned wanted = policy_server_enforced_effects(entry), files = wanted & EFFECT_FILE_BITS;
    unsigned by_landlock = 0;

    ret->kinds = 0;
    int r = wanted & EFFECT_BIT(EFFECT_CONNECT) ? cover_sockets(supervisor, confinement) : 0;
    if (r < 0)
        fall_short(ret, EFFECT_BIT(EFFECT_CONNECT), "no socket program could be put on a cgroup", r,
                   "; it needs cgroup v2, writable, and CAP_NET_ADMIN");

    r = files ? guards_cover_files(&supervisor->effects->guards, &supervisor->probes) : 0;
    if (r < 0 && confinement && confinement->landlocked &&
        !means_landlock_is_stale(confinement, entry))
        by_landlock = files;
    else if (r < 0)
        fall_short(ret, files, "BPF-LSM does not work here", r,
                   supervisor->options->isolate ? ", and --isolate rules out Landlock"
                   : landlock_version() < 0
                       ? ", nor does Landlock"
                       : ", and Landlock takes its lists only as `run` starts");
    return wanted & ~ret->kinds & ~by_landlock;
}

int means_landlock_child(struct supervisor *supervisor, struct confinement *confinement,
                         const struct policy_server *entry)
{
    AUTO(ruleset_freep) struct ruleset *ruleset = NULL;
    struct effects *effects = supervisor->effects;
    unsigned files = policy_server_enforced_effects(entry) & EFFECT_FILE_BITS;

    /* Under Landlock nothing can be mounted. */
    if (!files || supervisor->options->isolate ||
        guards_cover_files(&effects->guards, &supervisor->probes) == 0 || landlock_version() < 0)
        return 0;
    log_quiet = true; /* the ruleset that stays will give the same warnings */
    int r = ruleset_new(&supervisor->probes, ++effects->last_ruleset, policy_server_effects(entry),
                        confinement->root_fd, &ruleset);
    log_quiet = false;
    int fd = r < 0 ? r : landlock_build(ruleset, files);
    if (fd < 0)
        return fd;
    supervisor->child.landlock_fd = fd;
    confinement->landlocked = files;
    spell_file_lists(entry, &confinement->landlock_lists);
    return 0;
}

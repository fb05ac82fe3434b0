#include "supervisor/anchor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/log.h"
#include "engine/closure.h"
#include "mcp/digest.h"
#include "supervisor/bpffs.h"
#include "supervisor/leftovers.h"
#include "supervisor/remains.h"
#include "supervisor/targets.h"

#define LOCK_PATIENCE_MS 30000 /* a predecessor may still be flushing */
#define LOCK_POLL_MS 20

static void abbreviate(struct text content, char ret[ANCHOR_STATE_CHARS + 1])
{
    struct digest digest = { 0 };

    digest_of(content, &digest);
    snprintf(ret, ANCHOR_STATE_CHARS + 1, "%.*s", ANCHOR_STATE_CHARS,
             digest.text + strlen("sha256:"));
}

void anchor_name_state(const char *state_path, char ret[ANCHOR_STATE_CHARS + 1])
{
    AUTO(freep) char *real = state_path ? realpath(state_path, NULL) : NULL;
    abbreviate(text_of(real ?: state_path ?: ""), ret);
}

bool anchor_names_pids(const char *gate)
{
    return strstr(gate, "-pids-") != NULL;
}

/* Sums, so that the order of the options does not matter. */
static void name_gate(struct supervisor *supervisor, const int *cgroup_fds, size_t cgroup_count)
{
    const struct supervisor_options *options = supervisor->options;
    char state[ANCHOR_STATE_CHARS + 1], scope[ANCHOR_STATE_CHARS + 1];
    uint64_t facts[] = { own_pid_namespace(), options->all, 0, 0 };
    struct stat status;

    for (size_t i = 0; i < cgroup_count; i++)
        if (fstat(cgroup_fds[i], &status) == 0)
            facts[2] += status.st_ino * (status.st_ino + UINT32_MAX);
    for (size_t i = 0; i < supervisor->named_count; i++) {
        uint64_t pid = supervisor->named[i].root.pid;
        facts[3] += pid * (pid + UINT32_MAX);
    }
    anchor_name_state(options->state_path, state);
    abbreviate(TABLE_KEY(facts), scope);
    snprintf(supervisor->anchor.gate, sizeof(supervisor->anchor.gate), "%s-%s-%s", state,
             options->all   ? "all"
             : cgroup_count ? "cgroups"
                            : "pids",
             scope);
}

/* Whether the probes look for pods is fixed when they are loaded, so that makes another build. */
static void name_build(struct supervisor *supervisor)
{
    char *build = supervisor->anchor.build;

    abbreviate(probes_object(), build);
    if (supervisor_selects_pods(supervisor->options))
        abbreviate(text_of(build), build);
}

static int lock_gate(struct anchor *anchor, bool create, int patience_ms)
{
    for (;; patience_ms -= LOCK_POLL_MS) {
        if (create && mkdirat(anchor->root_fd, anchor->gate, 0700) < 0 && errno != EEXIST)
            return -errno;
        int fd = anchor->gate_fd = directory_lock(anchor->root_fd, anchor->gate);
        if (fd >= 0)
            return 0;
        if (patience_ms <= 0 || (fd != -EWOULDBLOCK && !(create && fd == -ENOENT)))
            return fd;
        poll(NULL, 0, LOCK_POLL_MS);
    }
}

static int explain_rival(void)
{
    return log_error(-EBUSY, "another gate with on_failure: closed is running on the same scope "
                             "and --state");
}

int anchor_find(struct supervisor *supervisor, const int *cgroup_fds, size_t cgroup_count)
{
    struct anchor *anchor = &supervisor->anchor;
    const char *path = bpffs_path(supervisor->options->bpffs);
    bool wanted = closure_is_possible(supervisor->rulebook.policy);

    name_gate(supervisor, cgroup_fds, cgroup_count);
    anchor->root_fd = bpffs_open(path, false);
    if (anchor->root_fd < 0)
        return 0;
    name_build(supervisor);
    leftovers_survey(anchor->root_fd, anchor->gate, !supervisor->options->command);

    int r = lock_gate(anchor, false, wanted ? LOCK_PATIENCE_MS : 0);
    if (r == -EWOULDBLOCK)
        return wanted ? explain_rival() : 0;
    if (r < 0)
        return r == -ENOENT ? 0 : log_errno(r, "cannot look for pinned probes in %s", path);
    anchor->build_fd = directory_open(anchor->gate_fd, anchor->build);
    anchor->inherited = anchor->build_fd >= 0;
    return 0;
}

static int pin_probes(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;

    directory_remove(anchor->gate_fd, REMAINS_UNFINISHED);
    if (mkdirat(anchor->gate_fd, REMAINS_UNFINISHED, 0700) < 0)
        return -errno;
    anchor->build_fd = directory_open(anchor->gate_fd, REMAINS_UNFINISHED);
    int r =
        anchor->build_fd < 0 ? anchor->build_fd : probes_pin(&supervisor->probes, anchor->build_fd);
    if (r == 0)
        r = targets_pin(supervisor);
    if (r == 0 && renameat(anchor->gate_fd, REMAINS_UNFINISHED, anchor->gate_fd, anchor->build) < 0)
        r = -errno;
    if (r < 0) {
        closep(&anchor->build_fd);
        directory_remove(anchor->gate_fd, REMAINS_UNFINISHED);
    }
    return r;
}

static void set_anchored(struct supervisor *supervisor, bool anchored)
{
    __atomic_store_n(&supervisor->probes.charter->anchored, anchored, __ATOMIC_SEQ_CST);
    targets_review_all(supervisor);
}

int anchor_drop(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;
    const char *path = bpffs_path(supervisor->options->bpffs);
    int r = 0;

    if (!anchor_is_down(supervisor)) {
        name_build(supervisor);
        if (anchor->root_fd < 0)
            r = anchor->root_fd = bpffs_open(path, true);
        if (r >= 0 && anchor->gate_fd < 0)
            r = lock_gate(anchor, true, 5 * LOCK_POLL_MS);
        if (r >= 0)
            r = pin_probes(supervisor);
    }
    if (r == -EWOULDBLOCK)
        return explain_rival();
    if (r < 0)
        return log_error(-ENOTSUP,
                         "on_failure: closed needs a BPF file system to pin the probes in, and "
                         "--bpffs %s will not do: %s",
                         path, strerror(-r));
    if (!supervisor->probes.charter->anchored)
        set_anchored(supervisor, true);
    return 0;
}

void anchor_weigh(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;

    if (!anchor_is_down(supervisor))
        return;
    closep(&anchor->build_fd);
    if (supervisor->probes.charter)
        set_anchored(supervisor, false);
    int r = remains_remove(anchor->gate_fd, anchor->build);
    if (r < 0)
        log_errno(r, "cannot unpin the probes");
}

void anchor_free(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;

    if (anchor->gate_fd >= 0)
        unlinkat(anchor->root_fd, anchor->gate, AT_REMOVEDIR); /* if it is empty */
    closep(&anchor->build_fd);
    closep(&anchor->gate_fd);
    closep(&anchor->root_fd);
}

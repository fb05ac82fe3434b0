#include "supervisor/pods.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/effects.h"
#include "supervisor/pods_spared.h"
#include "supervisor/pods_watcher.h"
#include "supervisor/spawn.h"
#include "workload/cgroup_path.h"

#define FIRST_LIST_NS (5 * NS_PER_S)
#define RESTART_SPACING_NS NS_PER_S
#define NOTES_PER_TURN 64

struct pods {
    struct watcher watcher;
    struct spared_pods spared;
    uint64_t generation; /* that we have acted on */

    /* What the records have been told. */
    enum atlas_health health;
    uint32_t losses[ATLAS_LOSSES];
    unsigned unreported_deaths;
};

static void warn_of_blind_entries(const struct policy *policy)
{
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        if (policy_server_needs_pod(policy_server_at(policy, i))) {
            log_warning("'%s' goes by pods, and without 'agent --kubernetes' nothing "
                        "is known of a pod but its ids",
                        policy_server_name(policy_server_at(policy, i)));
            return;
        }
    }
}

int pods_begin(struct supervisor *supervisor)
{
    const struct kubernetes_options *options = supervisor->options->kubernetes;

    if (!options) {
        warn_of_blind_entries(supervisor->rulebook.policy);
        return 0;
    }
    supervisor->pods = calloc(1, sizeof(*supervisor->pods));
    if (!supervisor->pods)
        return log_error(-ENOMEM, "out of memory");
    return watcher_open(&supervisor->pods->watcher, options)
               ?: watcher_start(&supervisor->pods->watcher, supervisor);
}

const struct atlas *pods_atlas(const struct supervisor *supervisor)
{
    return supervisor->pods ? supervisor->pods->watcher.atlas : NULL;
}

void pods_locate(const struct supervisor *supervisor, pid_t pid, struct placement *ret)
{
    cgroup_path_read(pid, ret);
    atlas_complete(pods_atlas(supervisor), ret);
}

void pods_catch_up(struct supervisor *supervisor)
{
    struct pods *pods = supervisor->pods;
    uint64_t generation = atlas_generation(pods_atlas(supervisor));

    if (!pods || generation == pods->generation)
        return;
    pods->generation = generation;
    spared_pods_follow(&pods->spared, pods->watcher.atlas, &supervisor->probes);
    if (supervisor->effects)
        effects_follow_pods(supervisor);
}

/* Returns false if there is no engine to tell just now. */
PRINTF(4)
static bool report(struct supervisor *supervisor, const char *event, const char *kind,
                   const char *format, ...)
{
    struct order order = { .kind = ORDER_REPORT };
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(order.reason, sizeof(order.reason), format, arguments);
    va_end(arguments);
    snprintf(order.event, sizeof(order.event), "%s", event);
    snprintf(order.event_kind, sizeof(order.event_kind), "%s", kind);
    if (spawn_order(supervisor, &order, -1, -1) < 0)
        return false;
    if (strcmp(event, "gap") == 0)
        log_warning("%s", order.reason);
    else
        log_info("%s", order.reason);
    return true;
}

static void report_health(struct supervisor *supervisor)
{
    struct pods *pods = supervisor->pods;
    const struct atlas *atlas = pods->watcher.atlas;
    enum atlas_health health = atlas_health(atlas);
    bool told = true;

    if (health == ATLAS_STALE && pods->health != ATLAS_STALE)
        told = report(supervisor, "gap", "pods.unwatched",
                      "cannot watch pods at %s, so new ones have no identity: %.*s",
                      buf_string(&pods->watcher.api_url), ATLAS_TROUBLE_SIZE, atlas->trouble);
    else if (health != ATLAS_STALE && pods->health == ATLAS_STALE)
        told = report(supervisor, "pods", "watched", "the watch of pods is back");
    if (told)
        pods->health = health;
}

static void report_losses(struct supervisor *supervisor)
{
    static const struct {
        const char *kind, *reason;
    } losses[ATLAS_LOSSES] = {
        [ATLAS_LOSS_FULL] = { "pods.full", "found no room in the table" },
        [ATLAS_LOSS_UNREADABLE] = { "pods.unreadable", "were malformed or too large" },
    };
    struct pods *pods = supervisor->pods;

    for (size_t i = 0; i < ATLAS_LOSSES; i++) {
        uint32_t total = __atomic_load_n(&pods->watcher.atlas->losses[i], __ATOMIC_RELAXED);
        if (total != pods->losses[i] &&
            report(supervisor, "gap", losses[i].kind, "%u descriptions of pods %s",
                   total - pods->losses[i], losses[i].reason))
            pods->losses[i] = total;
    }
    if (pods->unreported_deaths &&
        report(supervisor, "gap", "pods.restarted", "the watcher of pods died; starting another"))
        pods->unreported_deaths = 0;
}

int pods_fd(const struct supervisor *supervisor)
{
    return supervisor->pods ? supervisor->pods->watcher.lifeline_fd : -1;
}

void pods_serve(struct supervisor *supervisor)
{
    struct pods *pods = supervisor->pods;
    ssize_t len = 1;
    char byte;

    for (int i = 0; i < NOTES_PER_TURN && len > 0; i++)
        len = recv(pods->watcher.lifeline_fd, &byte, 1, MSG_DONTWAIT);
    if (len == 0 || (len < 0 && errno != EAGAIN)) {
        watcher_stop(&pods->watcher);
        pods->unreported_deaths++;
    }
    pods_catch_up(supervisor);
    report_health(supervisor);
}

void pods_await_list(struct supervisor *supervisor)
{
    struct pods *pods = supervisor->pods;

    if (!pods)
        return;
    spared_pods_set_outsiders(pods->watcher.atlas, &supervisor->probes);
    while (pods_fd(supervisor) >= 0 && atlas_health(pods->watcher.atlas) == ATLAS_STARTING &&
           monotonic_ns() < pods->watcher.started_ns + FIRST_LIST_NS) {
        poll(&(struct pollfd){ .fd = pods_fd(supervisor), .events = POLLIN }, 1, 100);
        pods_serve(supervisor);
    }
    pods_catch_up(supervisor);
}

void pods_tick(struct supervisor *supervisor)
{
    struct pods *pods = supervisor->pods;

    if (!pods)
        return;
    if (pods_fd(supervisor) >= 0)
        watcher_renew_credentials(&pods->watcher);
    else if (monotonic_ns() > pods->watcher.started_ns + RESTART_SPACING_NS)
        watcher_start(&pods->watcher, supervisor);
    report_health(supervisor);
    report_losses(supervisor);
}

void pods_free(struct supervisor *supervisor)
{
    if (supervisor->pods)
        watcher_close(&supervisor->pods->watcher);
    free(MOVE(supervisor->pods));
}

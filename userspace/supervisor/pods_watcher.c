#include "supervisor/pods_watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/packet.h"
#include "engine/confine.h"
#include "export/metrics.h"
#include "supervisor/spawn.h"
#include "workload/pod_watch.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

static const char *const credential_names[PACKET_FDS] = { "token", "ca.crt" };

static const char *credentials_of(const struct watcher *watcher)
{
    return watcher->options->credentials ?: SERVICE_ACCOUNT;
}

static int open_credential(const struct watcher *watcher, size_t index)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", credentials_of(watcher), credential_names[index]);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

static int find_api_server(struct watcher *watcher)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !*host)
        return log_error(-EINVAL,
                         "--kubernetes: KUBERNETES_SERVICE_HOST is not set; outside a pod, "
                         "set it and give --kube-credentials DIR");
    bool is_ipv6 = strchr(host, ':') && *host != '[';
    buf_printf(&watcher->api_url, is_ipv6 ? "https://[%s]:%s" : "https://%s:%s", host,
               port && *port ? port : "443");
    for (size_t i = 0; i < PACKET_FDS; i++) {
        AUTO(closep) int fd = open_credential(watcher, i);
        if (fd < 0) {
            log_errno(fd, "--kubernetes: cannot read the service account's %s/%s",
                      credentials_of(watcher), credential_names[i]);
            return -EINVAL;
        }
    }
    return watcher->api_url.failed ? log_error(-ENOMEM, "out of memory") : 0;
}

static struct atlas *map_atlas(int fd, int protection)
{
    void *memory = mmap(NULL, sizeof(struct atlas), protection, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int make_atlas(struct watcher *watcher)
{
    const struct selection *selection = &watcher->options->selection;
    char path[32];

    watcher->atlas_fd = memfd_create("callgate-pods", MFD_CLOEXEC);
    if (watcher->atlas_fd < 0 || ftruncate(watcher->atlas_fd, sizeof(struct atlas)) < 0)
        return -errno;
    struct atlas *atlas = map_atlas(watcher->atlas_fd, PROT_READ | PROT_WRITE);
    if (!atlas)
        return -errno;
    atlas->is_selective = !selection_is_everything(selection);
    atlas->spares_outsiders = !selection_includes(selection, NULL, NULL);
    munmap(atlas, sizeof(*atlas));

    /* Through a read-only descriptor, or an engine could make its mapping writable. */
    snprintf(path, sizeof(path), "/proc/self/fd/%d", watcher->atlas_fd);
    AUTO(closep) int read_only = open(path, O_RDONLY | O_CLOEXEC);
    watcher->atlas = read_only < 0 ? NULL : map_atlas(read_only, PROT_READ);
    return watcher->atlas ? 0 : -errno;
}

int watcher_open(struct watcher *watcher, const struct kubernetes_options *options)
{
    *watcher =
        (struct watcher){ .options = options, .atlas_fd = -1, .pidfd = -1, .lifeline_fd = -1 };
    int r = find_api_server(watcher);
    if (r < 0)
        return r;
    r = make_atlas(watcher);
    return r < 0 ? log_errno(r, "cannot make the table of pods") : 0;
}

void watcher_close(struct watcher *watcher)
{
    watcher_stop(watcher);
    if (watcher->atlas)
        munmap((void *)watcher->atlas, sizeof(*watcher->atlas));
    closep(&watcher->atlas_fd);
    buf_free(&watcher->api_url);
}

static int become_watcher(const struct watcher *watcher, const struct supervisor *supervisor,
                          int lifeline_fd)
{
    char node[NODE_NAME_SIZE];
    const struct pod_watch_setup setup = {
        .api_url = buf_string(&watcher->api_url),
        .node = node,
        .selection = &watcher->options->selection,
        .atlas = map_atlas(watcher->atlas_fd, PROT_READ | PROT_WRITE),
        .lifeline_fd = lifeline_fd,
    };

    prctl(PR_SET_NAME, "callgate-pods");
    node_name(node);
    /* Calls pass through the first. */
    munmap(supervisor->exchange, sizeof(*supervisor->exchange));
    munmap(supervisor->metrics, metrics_size());
    if (!setup.atlas)
        return log_errno(-errno, "cannot map the table of pods");
    return spawn_isolate(&lifeline_fd, 1, NULL) ?: confine_engine() ?: pod_watch_run(&setup);
}

int watcher_start(struct watcher *watcher, const struct supervisor *supervisor)
{
    AUTO(closep) int ours = -1, theirs = -1;

    watcher->started_ns = monotonic_ns();
    if (packet_pair(&ours, &theirs) < 0)
        return log_errno(-errno, "cannot start the watcher of pods");
    watcher->lifeline_fd = MOVE_FD(ours);
    memset(watcher->sent, 0, sizeof(watcher->sent));
    watcher_renew_credentials(watcher);

    pid_t pid = fork();
    if (pid == 0)
        _exit(become_watcher(watcher, supervisor, theirs) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    watcher->pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);
    if (watcher->pidfd >= 0)
        return 0;
    int r = log_errno(-errno, "cannot start the watcher of pods");
    closep(&watcher->lifeline_fd);
    return r;
}

void watcher_stop(struct watcher *watcher)
{
    siginfo_t info;

    closep(&watcher->lifeline_fd);
    /* The atlas has room for only one writer. */
    if (watcher->pidfd >= 0 && pidfd_send_signal(watcher->pidfd, SIGKILL, NULL, 0) == 0)
        waitid(P_PIDFD, watcher->pidfd, &info, WEXITED);
    closep(&watcher->pidfd);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

void watcher_renew_credentials(struct watcher *watcher)
{
    AUTO(closep)
    int token = open_credential(watcher, 0), certificates = open_credential(watcher, 1);
    struct stat now[ARRAY_SIZE(watcher->sent)];

    if (fstat(token, &now[0]) < 0 || fstat(certificates, &now[1]) < 0 ||
        (is_same_file(&now[0], &watcher->sent[0]) && is_same_file(&now[1], &watcher->sent[1])))
        return;
    if (packet_send(watcher->lifeline_fd, TEXT("!"), (int[]){ token, certificates },
                    MSG_DONTWAIT) == 0)
        memcpy(watcher->sent, now, sizeof(now));
}

#include "supervisor/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "engine/previewer.h"
#include "engine/resolver.h"
#include "mcp/digest.h"
#include "supervisor/spawn.h"

#define MAX_HELPERS 1024 /* those too that have been killed but are stuck in the kernel */

enum helper_kind {
    HELPER_RESOLVER,
    HELPER_PREVIEWER,
    HELPER_KINDS,
};

/* Checks can run for an hour, and their verdict is then kept for a while. */
static const uint64_t idle_ns[HELPER_KINDS] = { 60 * NS_PER_S, 4500 * NS_PER_S };

struct helper {
    enum helper_kind kind;
    uint64_t key;
    pid_t pid;
    int fd; /* -1 once it is retired */
    struct credentials credentials;
    struct digest policy;
    uint64_t used_ns;
};

/* The last of the four ids on such a line is the one that file access goes by. */
static const char *file_system_id(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    const char *end = line ? strchr(line + 1, '\n') : NULL;
    return end ? memrchr(line, '\t', end - line) : NULL;
}

static int read_credentials(int process, struct credentials *ret)
{
    AUTO(buf_free) struct buf status = { 0 };
    int r = file_read_at(process, "status", 64 * KIB, &status);
    if (r < 0)
        return r;

    const char *uid = file_system_id(buf_string(&status), "\nUid:");
    const char *gid = file_system_id(buf_string(&status), "\nGid:");
    char *groups = strstr(status.ptr, "\nGroups:");
    if (!uid || !gid || !groups)
        return -EBADMSG;
    memset(ret, 0, sizeof(*ret));
    ret->uid = (uid_t)strtoul(uid, NULL, 10);
    ret->gid = (gid_t)strtoul(gid, NULL, 10);
    groups += strlen("\nGroups:");
    while (ret->group_count < CREDENTIALS_MAX_GROUPS && groups[strspn(groups, " \t")] != '\n' &&
           *groups)
        ret->groups[ret->group_count++] = (gid_t)strtoul(groups, &groups, 10);
    return 0;
}

/* Both links are given from the root of the process's mount namespace, which may be above its own.
 */
static void read_cwd(int process, char cwd[PATH_MAX])
{
    char root[PATH_MAX] = "", link[PATH_MAX] = "";
    struct stat status;

    if (readlinkat(process, "root", root, sizeof(root) - 1) <= 0 ||
        readlinkat(process, "cwd", link, sizeof(link) - 1) <= 0)
        return;
    size_t len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    const char *deleted = strstr(link, " (deleted)");
    if (strncmp(link, root, len) != 0 || (link[len] && link[len] != '/') ||
        (deleted && (fstatat(process, "cwd", &status, 0) < 0 || status.st_nlink == 0)))
        return;
    snprintf(cwd, PATH_MAX, "%s", link[len] ? link + len : "/");
}

static uint64_t key_of(uint32_t stream, enum helper_kind kind)
{
    return (uint64_t)kind << 32 | stream;
}

static void retire(struct supervisor *supervisor, struct helper *helper)
{
    if (helper->fd < 0)
        return;
    table_remove(&supervisor->helper_of_stream, TABLE_KEY(helper->key));
    closep(&helper->fd);
    kill(helper->pid, SIGKILL);
}

static _Noreturn void become_helper(struct supervisor *supervisor, const struct helper *helper,
                                    int requests_fd, int process)
{
    bool resolves = helper->kind == HELPER_RESOLVER;
    int answers_fd = supervisor->answer_fds[1];
    int environment_fd = resolves ? openat(process, "environ", O_RDONLY | O_CLOEXEC) : -1;
    int kept[] = { requests_fd, answers_fd, environment_fd };

    munmap(supervisor->exchange, sizeof(struct exchange)); /* it holds other servers' calls */
    if (spawn_isolate(kept, ARRAY_SIZE(kept), NULL) < 0)
        _exit(EXIT_FAILURE);
    if (resolves)
        _exit(resolver_run(&(struct resolver_setup){ &helper->credentials, requests_fd, answers_fd,
                                                     environment_fd }));
    _exit(previewer_run(
        &(struct previewer_setup){ &helper->credentials, supervisor->rulebook.policy,
                                   supervisor->options->state_path, requests_fd, answers_fd }));
}

static struct helper *start(struct supervisor *supervisor, const struct helper *wanted, int process)
{
    AUTO(closep) int ours = -1, theirs = -1;
    AUTO(freep) struct helper *helper = malloc(sizeof(*helper));

    if (!helper || supervisor->helpers.count >= MAX_HELPERS || packet_pair(&ours, &theirs) < 0)
        return NULL;
    pid_t pid = fork();
    if (pid == 0)
        become_helper(supervisor, wanted, theirs, process);
    /* Without its socket it leaves by itself. */
    if (pid < 0 || table_put(&supervisor->helpers, TABLE_KEY(pid), helper) < 0)
        return NULL;
    *helper = *wanted;
    helper->pid = pid;
    helper->fd = MOVE_FD(ours);
    struct helper *started = MOVE(helper);
    if (table_put(&supervisor->helper_of_stream, TABLE_KEY(started->key), started) == 0)
        return started;
    retire(supervisor, started);
    return NULL;
}

/* A previewer goes by the policy that it was forked with. */
static bool is_fit(const struct helper *helper, const struct helper *wanted)
{
    return memcmp(&helper->credentials, &wanted->credentials, sizeof(wanted->credentials)) == 0 &&
           (helper->kind != HELPER_PREVIEWER ||
            strcmp(helper->policy.text, wanted->policy.text) == 0);
}

struct delivery {
    enum helper_kind kind;
    uint32_t stream;
    int process;
    bool restart;
    struct text packet;
    int attachment; /* goes after the server's root, or is -1 */
};

static int deliver(struct supervisor *supervisor, const struct delivery *delivery)
{
    struct helper wanted = { .kind = delivery->kind,
                             .key = key_of(delivery->stream, delivery->kind) };

    snprintf(wanted.policy.text, sizeof(wanted.policy.text), "%s",
             policy_hash(supervisor->rulebook.policy));
    int r = read_credentials(delivery->process, &wanted.credentials);
    if (r < 0)
        return r;
    AUTO(closep) int root = openat(delivery->process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -errno;

    struct helper *helper = table_get(&supervisor->helper_of_stream, TABLE_KEY(wanted.key));
    if (helper && (delivery->restart || !is_fit(helper, &wanted)))
        retire(supervisor, MOVE(helper));
    if (!helper)
        helper = start(supervisor, &wanted, delivery->process);
    if (!helper)
        return -EAGAIN;
    helper->used_ns = monotonic_ns();
    return packet_send(helper->fd, delivery->packet, (int[]){ root, delivery->attachment },
                       MSG_DONTWAIT);
}

int helpers_resolve(struct supervisor *supervisor, uint32_t stream, pid_t pid, struct text items,
                    bool restart)
{
    AUTO(buf_free) struct buf packet = { 0 };
    AUTO(closep) int process = identity_open_process(pid);
    struct resolver_request head = { "" };

    if (process < 0)
        return process;
    if (items.len > RESOLVER_QUESTION_BYTES)
        return -EMSGSIZE;
    read_cwd(process, head.cwd);
    buf_add(&packet, &head, sizeof(head));
    buf_add_text(&packet, items);
    return packet.failed
               ? -ENOMEM
               : deliver(supervisor, &(struct delivery){ HELPER_RESOLVER, stream, process, restart,
                                                         buf_text(&packet), -1 });
}

/* A question holds whole files, which no packet would. */
int helpers_preview(struct supervisor *supervisor, uint32_t stream, pid_t pid, struct text question,
                    bool restart)
{
    AUTO(closep) int process = identity_open_process(pid);
    if (process < 0)
        return process;
    AUTO(closep) int file = memfd_create("question", MFD_CLOEXEC);
    if (file < 0 || file_write_all(file, question) < 0 || lseek(file, 0, SEEK_SET) < 0)
        return -ENOMEM;
    return deliver(supervisor, &(struct delivery){ HELPER_PREVIEWER, stream, process, restart,
                                                   TEXT("?"), file });
}

void helpers_note_closed(struct supervisor *supervisor, uint32_t stream)
{
    for (enum helper_kind kind = 0; kind < HELPER_KINDS; kind++) {
        uint64_t key = key_of(stream, kind);
        struct helper *helper = table_get(&supervisor->helper_of_stream, TABLE_KEY(key));
        /* It may still owe an answer about a call that was only audited; the next tick ends it. */
        if (helper)
            helper->used_ns = 0;
    }
}

void helpers_note_exit(struct supervisor *supervisor, pid_t pid)
{
    AUTO(freep) struct helper *helper = table_remove(&supervisor->helpers, TABLE_KEY(pid));

    if (helper && helper->fd >= 0) {
        table_remove(&supervisor->helper_of_stream, TABLE_KEY(helper->key));
        close(helper->fd);
    }
}

void helpers_tick(struct supervisor *supervisor)
{
    uint64_t now_ns = monotonic_ns();

    TABLE_EACH(entry, &supervisor->helpers) {
        struct helper *helper = entry->value;
        if (!helper->used_ns || now_ns - helper->used_ns > idle_ns[helper->kind])
            retire(supervisor, helper);
    }
}

void helpers_free(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->helpers) {
        retire(supervisor, entry->value);
        free(entry->value);
    }
    table_free(&supervisor->helpers);
    table_free(&supervisor->helper_of_stream);
}

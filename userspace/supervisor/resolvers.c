#include "supervisor/resolvers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "engine/resolver.h"
#include "supervisor/spawn.h"

#define MAX_RESOLVERS 1024 /* those too that have been killed but are stuck in the kernel */
#define IDLE_NS (60 * NS_PER_S)

struct resolver {
    pid_t pid;
    int fd; /* -1 once it is retired */
    uint32_t stream;
    struct credentials credentials;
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

static void retire(struct supervisor *supervisor, struct resolver *resolver)
{
    if (resolver->fd < 0)
        return;
    table_remove(&supervisor->resolver_of_stream, TABLE_KEY(resolver->stream));
    closep(&resolver->fd);
    kill(resolver->pid, SIGKILL);
}

static _Noreturn void become_resolver(struct exchange *exchange, const struct resolver_setup *setup)
{
    int kept[] = { setup->requests_fd, setup->answers_fd, setup->environment_fd };

    munmap(exchange, sizeof(*exchange)); /* it holds other servers' calls */
    _exit(spawn_isolate(kept, ARRAY_SIZE(kept), NULL) < 0 ? EXIT_FAILURE : resolver_run(setup));
}

static struct resolver *start(struct supervisor *supervisor, uint32_t stream, int process,
                              const struct credentials *credentials)
{
    AUTO(closep) int ours = -1, theirs = -1;
    AUTO(closep) int environment = openat(process, "environ", O_RDONLY | O_CLOEXEC);
    AUTO(freep) struct resolver *resolver = malloc(sizeof(*resolver));

    if (!resolver || supervisor->resolvers.count >= MAX_RESOLVERS ||
        packet_pair(&ours, &theirs) < 0)
        return NULL;
    pid_t pid = fork();
    if (pid == 0)
        become_resolver(supervisor->exchange,
                        &(struct resolver_setup){ credentials, theirs, supervisor->answer_fds[1],
                                                  environment });
    /* Without its socket it leaves by itself. */
    if (pid < 0 || table_put(&supervisor->resolvers, TABLE_KEY(pid), resolver) < 0)
        return NULL;
    *resolver = (struct resolver){ pid, MOVE_FD(ours), stream, *credentials, 0 };
    struct resolver *started = MOVE(resolver);
    if (table_put(&supervisor->resolver_of_stream, TABLE_KEY(stream), started) == 0)
        return started;
    retire(supervisor, started);
    return NULL;
}

int resolvers_ask(struct supervisor *supervisor, uint32_t stream, pid_t pid, struct text items,
                  bool restart)
{
    AUTO(buf_free) struct buf packet = { 0 };
    AUTO(closep) int process = identity_open_process(pid);
    struct resolver_request head = { "" };
    struct credentials credentials = { 0 };

    int r = process < 0                           ? process
            : items.len > RESOLVER_QUESTION_BYTES ? -EMSGSIZE
                                                  : read_credentials(process, &credentials);
    if (r < 0)
        return r;
    AUTO(closep) int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -errno;

    struct resolver *resolver = table_get(&supervisor->resolver_of_stream, TABLE_KEY(stream));
    if (resolver &&
        (restart || memcmp(&resolver->credentials, &credentials, sizeof(credentials)) != 0))
        retire(supervisor, MOVE(resolver));
    if (!resolver)
        resolver = start(supervisor, stream, process, &credentials);
    if (!resolver)
        return -EAGAIN;
    resolver->used_ns = monotonic_ns();

    read_cwd(process, head.cwd);
    buf_add(&packet, &head, sizeof(head));
    buf_add_text(&packet, items);
    return packet.failed
               ? -ENOMEM
               : packet_send(resolver->fd, buf_text(&packet), (int[]){ root, -1 }, MSG_DONTWAIT);
}

void resolvers_note_closed(struct supervisor *supervisor, uint32_t stream)
{
    struct resolver *resolver = table_get(&supervisor->resolver_of_stream, TABLE_KEY(stream));

    /* It may still owe an answer about a call that was only audited; the next tick ends it. */
    if (resolver)
        resolver->used_ns = 0;
}

void resolvers_note_exit(struct supervisor *supervisor, pid_t pid)
{
    AUTO(freep) struct resolver *resolver = table_remove(&supervisor->resolvers, TABLE_KEY(pid));

    if (resolver && resolver->fd >= 0) {
        table_remove(&supervisor->resolver_of_stream, TABLE_KEY(resolver->stream));
        close(resolver->fd);
    }
}

void resolvers_tick(struct supervisor *supervisor)
{
    uint64_t now_ns = monotonic_ns();

    TABLE_EACH(entry, &supervisor->resolvers) {
        struct resolver *resolver = entry->value;
        if (!resolver->used_ns || now_ns - resolver->used_ns > IDLE_NS)
            retire(supervisor, resolver);
    }
}

void resolvers_free(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->resolvers) {
        retire(supervisor, entry->value);
        free(entry->value);
    }
    table_free(&supervisor->resolvers);
    table_free(&supervisor->resolver_of_stream);
}

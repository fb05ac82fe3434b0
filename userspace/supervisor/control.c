#include "supervisor/control.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "supervisor/reload.h"
#include "supervisor/spawn.h"

#define SILENT_TICKS 10

static void remove_dead_sockets(int directory_fd)
{
    int fd = dup(directory_fd);
    AUTO(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        struct sockaddr_un address = packet_address(directory_fd, entry->d_name);
        AUTO(closep) int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (strstr(entry->d_name, ".sock") &&
            connect(probe, (struct sockaddr *)&address, sizeof(address)) < 0 &&
            errno == ECONNREFUSED)
            unlinkat(directory_fd, entry->d_name, 0);
    }
}

/* It gets its name only once it listens, so that another gate cannot take it for a dead one. */
static int start_listening(struct control *control)
{
    char temporary[sizeof(control->name)];
    uint32_t unique = 0;

    /* Gates in different pid namespaces can have the same id. */
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return -errno;
    snprintf(temporary, sizeof(temporary), "new-%08x", unique);
    snprintf(control->name, sizeof(control->name), "%d-%08x.sock", getpid(), unique);
    struct sockaddr_un address = packet_address(control->directory_fd, temporary);
    control->listen_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (control->listen_fd < 0 ||
        bind(control->listen_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(control->directory_fd, temporary, 0600, 0) < 0 ||
        listen(control->listen_fd, 16) < 0 ||
        renameat(control->directory_fd, temporary, control->directory_fd, control->name) < 0)
        return -errno;
    return 0;
}

int control_open(struct supervisor *supervisor, const char *state_path)
{
    struct control *control = &supervisor->control;

    control->directory_fd = file_open_directory(state_path, "control");
    int r = control->directory_fd < 0 ? control->directory_fd : start_listening(control);
    if (r < 0) {
        log_errno(r, "--state: cannot listen in %s/control", state_path);
        return -EINVAL;
    }
    remove_dead_sockets(control->directory_fd);
    return 0;
}

int control_fd(const struct supervisor *supervisor)
{
    const struct control *control = &supervisor->control;
    return supervisor->stopping      ? -1
           : control->client_fd >= 0 ? control->client_fd
                                     : control->listen_fd;
}

static bool is_trusted(int client_fd)
{
    struct ucred peer;
    socklen_t len = sizeof(peer);

    return getsockopt(client_fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* At once, so that a stranger cannot keep root waiting. */
static void turn_away(int *client_fd)
{
    shutdown(*client_fd, SHUT_RD);
    recv(*client_fd, &(char){ 0 }, 1, MSG_DONTWAIT);
    packet_send(*client_fd, TEXT("error: only root may use the control socket"), NULL,
                MSG_DONTWAIT);
    closep(client_fd);
}

void control_serve(struct supervisor *supervisor)
{
    struct control *control = &supervisor->control;
    char verb[16];

    if (control->client_fd < 0) {
        control->client_fd = accept4(control->listen_fd, NULL, NULL, SOCK_CLOEXEC);
        control->silent_ticks = 0;
        if (control->client_fd >= 0 && !is_trusted(control->client_fd))
            turn_away(&control->client_fd);
        return;
    }
    AUTO(closep) int client_fd = MOVE_FD(control->client_fd);
    ssize_t len = recv(client_fd, verb, sizeof(verb), MSG_PEEK | MSG_DONTWAIT);
    if (len <= 0)
        return;

    struct text request = { verb, len };
    if (text_starts_with(request, TEXT(CONTROL_APPROVALS)) || text_is(request, CONTROL_STATUS) ||
        text_is(request, CONTROL_SURVEY) || text_is(request, CONTROL_INVENTORY)) {
        spawn_order(supervisor, &(struct order){ .kind = ORDER_CONTROL }, client_fd, -1);
        return;
    }
    /* Closing a socket with something unread in it would reset it, and lose our reply. */
    recv(client_fd, verb, sizeof(verb), MSG_DONTWAIT);
    if (text_is(request, "reload"))
        reload_now(supervisor, client_fd);
    else
        packet_send(client_fd, TEXT("error: this gate does not know that request"), NULL,
                    MSG_DONTWAIT);
}

void control_tick(struct supervisor *supervisor)
{
    if (++supervisor->control.silent_ticks > SILENT_TICKS)
        closep(&supervisor->control.client_fd);
}

void control_close(struct supervisor *supervisor)
{
    struct control *control = &supervisor->control;

    if (control->listen_fd >= 0)
        unlinkat(control->directory_fd, control->name, 0);
    closep(&control->client_fd);
    closep(&control->listen_fd);
    closep(&control->directory_fd);
}

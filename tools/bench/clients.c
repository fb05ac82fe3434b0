/* Starts many servers and keeps one call in flight to each: clients CGROUP COUNT COMMAND...
 * It prints their pids, and then obeys lines on stdin, answering each with a count of calls:
 *   open        makes the handshakes
 *   call MS     calls for that long
 *   churn N     starts so many more servers, one by one, each for a single call */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/text.h"

#define MAX_SERVERS 256
#define ANSWER_BYTES 65536

struct server {
    pid_t pid;
    int in, out;
};

static unsigned last_id;

static struct server start(const char *members, char **command)
{
    int in[2], out[2];

    if (pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0)
        err(1, "pipe");
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        if (write(open(members, O_WRONLY | O_CLOEXEC), "0", 1) != 1 ||
            dup2(in[0], STDIN_FILENO) < 0 || dup2(out[1], STDOUT_FILENO) < 0)
            err(1, "%s", members);
        execv(command[0], command);
        err(1, "%s", command[0]);
    }
    close(in[0]);
    close(out[1]);
    return (struct server){ pid, in[1], out[0] };
}

static void ask(const struct server *server, const char *method, const char *params)
{
    char line[256];
    int len = snprintf(line, sizeof(line),
                       "{\"jsonrpc\":\"2.0\",\"id\":%u,\"method\":\"%s\",\"params\":%s}\n",
                       ++last_id, method, params);

    if (write(server->in, line, len) != len)
        err(1, "write");
}

static void call(const struct server *server)
{
    ask(server, "tools/call", "{\"name\":\"mark\",\"arguments\":{\"tag\":\"bench\",\"count\":3}}");
}

static void await(const struct server *server)
{
    static char answer[ANSWER_BYTES];
    ssize_t len;

    do {
        len = read(server->out, answer, sizeof(answer));
        if (len <= 0 || memmem(answer, len, "callgate", strlen("callgate")))
            errx(1, "server %d ended, or a good call to it was refused", server->pid);
    } while (answer[len - 1] != '\n');
}

static void shake_hands(const struct server *server)
{
    ask(server, "initialize", "{\"protocolVersion\":\"2025-11-25\"}");
    await(server);
    ask(server, "tools/list", "{}");
    await(server);
}

static void end(const struct server *server)
{
    close(server->in);
    close(server->out);
    waitpid(server->pid, NULL, 0);
}

static size_t call_all(int epoll_fd, const struct server *servers, size_t count, uint64_t ms)
{
    uint64_t until_ns = monotonic_ns() + ms * NS_PER_MS;
    struct epoll_event events[MAX_SERVERS];
    size_t calls = 0;

    for (size_t i = 0; i < count; i++)
        call(&servers[i]);
    for (size_t in_flight = count; in_flight;) {
        int ready = epoll_wait(epoll_fd, events, MAX_SERVERS, -1);
        bool goes_on = monotonic_ns() < until_ns;
        for (int i = 0; i < ready; i++, calls++) {
            await(events[i].data.ptr);
            if (goes_on)
                call(events[i].data.ptr);
            else
                in_flight--;
        }
    }
    return calls;
}

int main(int argc, char **argv)
{
    static struct server servers[MAX_SERVERS];
    size_t count = argc > 3 ? strtoul(argv[2], NULL, 10) : 0;
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    char line[64];

    if (count == 0 || count > MAX_SERVERS)
        errx(2, "usage: clients CGROUP_PROCS COUNT COMMAND...");
    setlinebuf(stdout);
    for (size_t i = 0; i < count; i++) {
        servers[i] = start(argv[1], argv + 3);
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, servers[i].out,
                  &(struct epoll_event){ .events = EPOLLIN, .data.ptr = &servers[i] });
        printf("%d%c", servers[i].pid, i + 1 < count ? ' ' : '\n');
    }
    while (fgets(line, sizeof(line), stdin)) {
        size_t amount = strtoul(line + strcspn(line, " "), NULL, 10), calls = 0;
        if (text_starts_with(text_of(line), TEXT("call")))
            calls = call_all(epoll_fd, servers, count, amount);
        for (size_t i = 0; text_starts_with(text_of(line), TEXT("open")) && i < count; i++)
            shake_hands(&servers[i]);
        for (; text_starts_with(text_of(line), TEXT("churn")) && calls < amount; calls++) {
            struct server server = start(argv[1], argv + 3);
            shake_hands(&server);
            call(&server);
            await(&server);
            end(&server);
        }
        printf("%zu\n", calls);
    }
    for (size_t i = 0; i < count; i++)
        end(&servers[i]);
    return 0;
}

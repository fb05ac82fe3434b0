/* The stdio transport: a child in a session of its own, one message a line. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "audit/fetch_transport.h"
#include "base/clock.h"

#define READ_BYTES (64 * KIB)
#define STDERR_TAIL_BYTES 280
#define GRACE_NS (500 * NS_PER_MS)
#define EXIT_WAIT_NS (2 * NS_PER_S) /* for one that is already on its way out */
#define EXIT_POLL_MS 5

struct child {
    struct transport transport; /* first, so that its functions find the child */
    pid_t pid;
    /* We keep the reading end of stdin too, so that writing to a dead child raises no SIGPIPE. */
    int stdin_pipe[2], stdout_pipe[2], stderr_pipe[2];
    int interrupts;
    sigset_t callers_mask;
    struct buf unsent, unread, stderr_tail;
    size_t line_start, searched; /* in `unread` */
};

static int fail_errno(struct child *child, int error, const char *action)
{
    return transport_fail(&child->transport, -error, "cannot %s: %s", action, strerror(error));
}

/* A terminal's signals do not reach the child. They stay pending until it has been ended. */
static int defer_interrupts(struct child *child)
{
    static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
    struct sigaction action;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, signals[i]);
    pthread_sigmask(SIG_BLOCK, &set, &child->callers_mask);
    child->interrupts = signalfd(-1, &set, SFD_CLOEXEC);
    return child->interrupts < 0 ? fail_errno(child, errno, "watch for signals") : 0;
}

/* Returns a positive errno, as posix_spawn() does. */
static int spawn(struct child *child, char *const *command)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    bool no_memory =
        posix_spawn_file_actions_adddup2(&files, child->stdin_pipe[0], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&files, child->stdout_pipe[1], STDOUT_FILENO) ||
        posix_spawn_file_actions_adddup2(&files, child->stderr_pipe[1], STDERR_FILENO) ||
        posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    int error = no_memory
                    ? ENOMEM
                    : posix_spawnp(&child->pid, command[0], &files, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static int start(struct child *child, char *const *command)
{
    if (!command[0])
        return transport_fail(&child->transport, -EINVAL, "the command is empty");
    if (pipe2(child->stdin_pipe, O_CLOEXEC) < 0 || pipe2(child->stdout_pipe, O_CLOEXEC) < 0 ||
        pipe2(child->stderr_pipe, O_CLOEXEC) < 0 ||
        fcntl(child->stdin_pipe[1], F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(child->stderr_pipe[0], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(child, errno, "make a pipe");

    int error = spawn(child, command);
    closep(&child->stdout_pipe[1]);
    closep(&child->stderr_pipe[1]);
    if (!error)
        return 0;
    child->pid = 0;
    transport_fail(&child->transport, -error, "cannot start ");
    transport_quote(&child->transport, text_of(command[0]));
    return transport_fail(&child->transport, -error, ": %s", strerror(error));
}

static void read_stderr(struct child *child)
{
    char bytes[READ_BYTES];
    struct buf *tail = &child->stderr_tail;

    ssize_t len =
        child->stderr_pipe[0] < 0 ? -1 : read(child->stderr_pipe[0], bytes, sizeof(bytes));
    if (len == 0)
        closep(&child->stderr_pipe[0]);
    if (len <= 0)
        return;
    buf_add(tail, bytes, len);
    if (tail->len > STDERR_TAIL_BYTES)
        buf_drop_front(tail, tail->len - STDERR_TAIL_BYTES);
}

/* Leaves the child unreaped, so that its id stays its group's. `si_pid` is 0 if it still runs. */
static siginfo_t await_exit(struct child *child, uint64_t patience_ns)
{
    uint64_t deadline_ns = monotonic_ns() + patience_ns;
    siginfo_t info = { 0 };

    while (waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid &&
           monotonic_ns() < deadline_ns) {
        poll(&(struct pollfd){ child->stderr_pipe[0], POLLIN, 0 }, 1, EXIT_POLL_MS);
        read_stderr(child);
    }
    return info;
}

static int explain_silence(struct child *child)
{
    siginfo_t info = await_exit(child, EXIT_WAIT_NS);

    if (!info.si_pid)
        return transport_fail(&child->transport, -EPIPE, "the server closed its stdout");
    return transport_fail(&child->transport, -EPIPE, "the server %s %d",
                          info.si_code == CLD_EXITED ? "exited with status" : "was ended by signal",
                          info.si_status);
}

static int read_stdout(struct child *child)
{
    char bytes[READ_BYTES];

    ssize_t len = read(child->stdout_pipe[0], bytes, sizeof(bytes));
    if (len < 0)
        return errno == EINTR ? 0 : fail_errno(child, errno, "read from the server");
    if (len == 0 && child->unread.len == 0)
        return explain_silence(child);
    if (len == 0) /* the last line lacks its end */
        bytes[len++] = '\n';
    buf_add(&child->unread, bytes, len);
    if (child->unread.failed)
        return fail_errno(child, ENOMEM, "read from the server");
    return transport_count(&child->transport, len);
}

static void write_stdin(struct child *child)
{
    ssize_t len = write(child->stdin_pipe[1], child->unsent.ptr, child->unsent.len);

    if (len > 0)
        buf_drop_front(&child->unsent, len);
}

static int exchange_bytes(struct child *child)
{
    enum {
        INTERRUPTS,
        IN,
        OUT,
        ERR
    };
    struct pollfd fds[] = {
        [INTERRUPTS] = { child->interrupts, POLLIN, 0 },
        [IN] = { child->unsent.len ? child->stdin_pipe[1] : -1, POLLOUT, 0 },
        [OUT] = { child->stdout_pipe[0], POLLIN, 0 },
        [ERR] = { child->stderr_pipe[0], POLLIN, 0 },
    };

    int left_ms = transport_time_left(&child->transport);
    if (left_ms < 0)
        return left_ms;
    if (poll(fds, ARRAY_SIZE(fds), left_ms) < 0)
        return errno == EINTR ? 0 : fail_errno(child, errno, "wait for the server");
    if (fds[INTERRUPTS].revents)
        return transport_fail(&child->transport, -EINTR, "interrupted");
    if (fds[IN].revents)
        write_stdin(child);
    if (fds[ERR].revents)
        read_stderr(child);
    return fds[OUT].revents ? read_stdout(child) : 0;
}

static bool take_line(struct child *child, struct buf *line)
{
    struct text rest = text_skip(buf_text(&child->unread), child->searched);
    const char *end = rest.len ? memchr(rest.ptr, '\n', rest.len) : NULL;

    if (!end) {
        if (child->line_start)
            buf_drop_front(&child->unread, child->line_start);
        child->line_start = 0;
        child->searched = child->unread.len;
        return false;
    }
    size_t end_at = end - child->unread.ptr;
    buf_clear(line);
    buf_add(line, child->unread.ptr + child->line_start, end_at - child->line_start);
    child->line_start = child->searched = end_at + 1;
    return true;
}

static int receive_line(struct transport *transport, struct buf *message)
{
    struct child *child = (struct child *)transport;
    int r = 0;

    while (r >= 0 && !take_line(child, message))
        r = exchange_bytes(child);
    return r;
}

/* It is written while we wait for an answer, so a server that is not reading cannot block us. */
static int queue_line(struct transport *transport, struct text message, UNUSED const char *method)
{
    struct child *child = (struct child *)transport;

    buf_add_text(&child->unsent, message);
    buf_add_char(&child->unsent, '\n');
    return child->unsent.failed ? fail_errno(child, ENOMEM, "write to the server") : 0;
}

static void quote_stderr(struct child *child)
{
    read_stderr(child);
    if (!child->stderr_tail.len)
        return;
    buf_add_string(child->transport.why, "; its stderr ends: ");
    transport_quote(&child->transport, buf_text(&child->stderr_tail));
}

/* In the order that the protocol asks for. The last signal is for whatever it left behind. */
static void stop(struct child *child)
{
    closep(&child->stdin_pipe[1]);
    await_exit(child, GRACE_NS);
    kill(-child->pid, SIGTERM);
    await_exit(child, GRACE_NS);
    kill(-child->pid, SIGKILL);
    if (await_exit(child, EXIT_WAIT_NS).si_pid)
        waitpid(child->pid, NULL, 0);
}

static void child_free(struct child *child)
{
    for (size_t end = 0; end < 2; end++) {
        closep(&child->stdin_pipe[end]);
        closep(&child->stdout_pipe[end]);
        closep(&child->stderr_pipe[end]);
    }
    closep(&child->interrupts);
    buf_free(&child->unsent);
    buf_free(&child->unread);
    buf_free(&child->stderr_tail);
    pthread_sigmask(SIG_SETMASK, &child->callers_mask, NULL);
}

int fetch_from_command(char *const *command, const struct fetch_options *options,
                       struct fetched *ret, struct buf *why)
{
    AUTO(child_free)
    struct child child = {
        .transport = transport_begin(options, why),
        .stdin_pipe = { -1, -1 },
        .stdout_pipe = { -1, -1 },
        .stderr_pipe = { -1, -1 },
    };

    child.transport.send = queue_line;
    child.transport.receive = receive_line;
    int r = defer_interrupts(&child);
    if (r >= 0)
        r = start(&child, command);
    if (r < 0)
        return r;
    r = fetch_over(&child.transport, ret);
    if (r < 0)
        quote_stderr(&child);
    stop(&child);
    return r;
}

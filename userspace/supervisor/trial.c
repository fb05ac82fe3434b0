#include "supervisor/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "supervisor/supervisor.h"

#define PATIENCE_MS 60000

#define REQUEST(id, rest) "{\"jsonrpc\":\"2.0\",\"id\":" id ",\"method\":" rest "}\n"
#define CALL(id, arguments)                                                                        \
    REQUEST(id, "\"tools/call\",\"params\":{\"name\":\"count\",\"arguments\":" arguments "}")

static const char tool_list[] =
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"tools\":[{\"name\":\"count\",\"inputSchema\":"
    "{\"type\":\"object\",\"properties\":{\"by\":{\"type\":\"integer\"}}}}]}}\n";

struct trial {
    int client_fd;
    pid_t server;
    pid_t agent;
};

static int ready_fd = -1;

/* Checks nothing, and says how many calls it has run. */
static _Noreturn void serve(int fd)
{
    char line[512];

    if (dup2(fd, STDIN_FILENO) < 0 || dup2(fd, STDOUT_FILENO) < 0)
        _exit(EXIT_FAILURE);
    file_write_all(STDOUT_FILENO, TEXT("up\n"));
    for (int calls = 0; fgets(line, sizeof(line), stdin);) {
        if (strstr(line, "tools/list"))
            file_write_all(STDOUT_FILENO, text_of(tool_list));
        else if (strstr(line, "tools/call"))
            dprintf(STDOUT_FILENO, "ran %d\n", ++calls);
    }
    _exit(EXIT_SUCCESS);
}

static void say_ready(void)
{
    file_write_all(ready_fd, TEXT("ready\n"));
}

static _Noreturn void supervise(pid_t server, int fd)
{
    const struct policy_options contracts_only = { .default_mode = MODE_ENFORCE };

    ready_fd = fd;
    setenv("OTEL_SDK_DISABLED", "true", true);
    const struct supervisor_options options = {
        .policy = &contracts_only,
        .log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC),
        .pids = &server,
        .pid_count = 1,
        .on_ready = say_ready,
    };
    _exit(supervisor_run(&options) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* As fork(), with a socket between the two; the child goes when we do. */
static pid_t fork_with_socket(int *fd)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    *fd = ends[pid == 0];
    close(ends[pid != 0]);
    return pid;
}

static bool next_line_has(int fd, const char *part)
{
    char line[4096];
    size_t len = 0;

    while (len < sizeof(line) - 1 && (len == 0 || line[len - 1] != '\n'))
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS) != 1 ||
            read(fd, &line[len++], 1) != 1)
            return false;
    line[len] = '\0';
    return strstr(line, part) != NULL;
}

static bool ask(const struct trial *trial, const char *request, const char *expected)
{
    return send(trial->client_fd, request, strlen(request), MSG_NOSIGNAL) > 0 &&
           next_line_has(trial->client_fd, expected);
}

/* Returns what went wrong, or NULL. */
static const char *conduct(struct trial *trial)
{
    AUTO(closep) int agent_fd = -1;

    trial->server = fork_with_socket(&trial->client_fd);
    if (trial->server == 0)
        serve(trial->client_fd);
    if (trial->server < 0 || !next_line_has(trial->client_fd, "up") ||
        !ask(trial, CALL("0", "{\"by\":\"one\"}"), "ran 1"))
        return "the trial server does not work even without the gate";

    trial->agent = fork_with_socket(&agent_fd);
    if (trial->agent == 0)
        supervise(trial->server, agent_fd);
    if (trial->agent < 0 || !next_line_has(agent_fd, "ready"))
        return "the gate did not start, for the reason given on stderr";

    if (!ask(trial, REQUEST("1", "\"tools/list\""), "\"tools\""))
        return "the server's first read under the gate was not released";
    if (!ask(trial, CALL("2", "{\"by\":\"one\"}"), "schema.type"))
        return "a call with a wrong type was not refused";
    if (!ask(trial, CALL("3", "{\"by\":1}"), "ran 2"))
        return "the refused call ran, or the next good one did not";
    return NULL;
}

static void end_process(pid_t pid, int signal_number)
{
    if (pid > 0 && kill(pid, signal_number) == 0)
        waitpid(pid, NULL, 0);
}

bool trial_run(struct buf *detail)
{
    struct trial trial = { .client_fd = -1 };

    fflush(NULL);
    const char *failure = conduct(&trial);
    end_process(trial.agent, SIGTERM);
    end_process(trial.server, SIGKILL);
    closep(&trial.client_fd);
    buf_add_string(detail, failure ?: "held and refused a bad call to a child; a good one ran");
    return !failure;
}

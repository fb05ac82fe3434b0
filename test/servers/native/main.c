#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "native.h"

#define MOVED_FD_FLOOR 40

struct options options = {
    .input = "read",
    .output = "write",
    .then = "",
    .read_size = 65536,
    .input_fd = STDIN_FILENO,
    .output_fd = STDOUT_FILENO,
    .effects_fd = -1,
    .read_log_fd = -1,
    .continued_fd = -1,
};

static char *program;
static char *effects_path;

static void *serve(void *unused);

static int open_log(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static void note_continued(int signal_number)
{
    (void)signal_number;
    if (write(options.continued_fd, "c", 1) < 0)
        _exit(1);
}

static void count_continues(const char *path)
{
    options.continued_fd = open_log(path);
    struct sigaction action = { .sa_handler = note_continued, .sa_flags = SA_RESTART };
    sigaction(SIGCONT, &action, NULL);
}

/* As servers do that keep stray prints out of the protocol. */
static int move_descriptor(int fd)
{
    int moved = fcntl(fd, F_DUPFD, MOVED_FD_FLOOR);
    int null = open("/dev/null", O_RDWR);
    if (moved < 0 || null < 0 || dup2(null, fd) < 0)
        err(1, "moving descriptor %d", fd);
    close(null);
    return moved;
}

static pthread_t start_thread(void *(*body)(void *))
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, body, NULL);
    if (errno)
        err(1, "pthread_create");
    return thread;
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void continue_in_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        return;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err(1, "fork");
    exit(status != 0);
}

/* Input that is already buffered is lost to some of these, so clients go one call at a time. */
static void change_course(void)
{
    options.after = 0;
    if (strcmp(options.then, "exec") == 0) {
        execl(program, program, effects_path, NULL);
        err(1, "%s", program);
    } else if (strcmp(options.then, "fork") == 0) {
        continue_in_child();
    } else if (strcmp(options.then, "thread") == 0) {
        pthread_join(start_thread(serve), NULL);
    } else if (strcmp(options.then, "idle-thread") == 0) {
        start_thread(idle);
    } else if (strcmp(options.then, "change-list") == 0) {
        protocol_change_list();
    } else {
        errx(2, "unknown --then: %s", options.then);
    }
}

static void *serve(void *unused)
{
    char *buffer = NULL;
    size_t capacity = 0, used = 0, calls = 0;
    for (;;) {
        if (used + options.read_size > capacity) {
            capacity = 2 * (used + options.read_size);
            buffer = reallocarray(buffer, capacity, 1);
        }
        if (!buffer)
            err(1, "input buffer");
        char *fresh = buffer + used;
        char *end = fresh + io_read(fresh, options.read_size);
        if (end == fresh)
            break;

        char *line = buffer;
        for (char *newline; (newline = memchr(fresh, '\n', end - fresh));) {
            calls += protocol_handle((struct span){ line, newline });
            line = fresh = newline + 1;
        }
        used = end - line;
        if (line != buffer)
            memmove(buffer, line, used);
        if (options.after && calls >= options.after)
            change_course();
    }
    free(buffer);
    io_wait_for_background();
    return unused;
}

static void apply_option(int letter)
{
    switch (letter) {
    case 'i':
        options.input = optarg;
        break;
    case 'o':
        options.output = optarg;
        break;
    case 't':
        options.then = optarg;
        break;
    case 'a':
        options.after = strtoul(optarg, NULL, 10);
        break;
    case 's':
        options.read_size = strtoul(optarg, NULL, 10);
        break;
    case 'p':
        options.pages = true;
        break;
    case '2':
        options.two_readers = true;
        break;
    case 'd':
        options.input_fd = move_descriptor(STDIN_FILENO);
        options.output_fd = move_descriptor(STDOUT_FILENO);
        break;
    case 'l':
        options.read_log_fd = open_log(optarg);
        break;
    case 'c':
        count_continues(optarg);
        break;
    default:
        exit(2);
    }
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        { "input", required_argument, NULL, 'i' },
        { "output", required_argument, NULL, 'o' },
        { "then", required_argument, NULL, 't' },
        { "after", required_argument, NULL, 'a' },
        { "read-size", required_argument, NULL, 's' },
        { "pages", no_argument, NULL, 'p' },
        { "two-readers", no_argument, NULL, '2' },
        { "dup", no_argument, NULL, 'd' },
        { "read-log", required_argument, NULL, 'l' },
        { "continued", required_argument, NULL, 'c' },
        { 0 },
    };
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;)
        apply_option(letter);
    if (optind != argc - 1)
        errx(2, "usage: [OPTION]... EFFECTS_FILE");
    program = argv[0];
    effects_path = argv[optind];
    options.effects_fd = open_log(effects_path);

    if (options.two_readers) {
        pthread_t second_reader = start_thread(serve);
        serve(NULL);
        pthread_join(second_reader, NULL);
    } else {
        serve(NULL);
    }
    return 0;
}

#include "cli/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"
#include "base/file.h"

/* The alternate screen, no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"
#define SEQUENCE_PATIENCE_NS (20 * NS_PER_MS)
#define MAX_SEQUENCE 16

static struct termios original;
static volatile sig_atomic_t is_taken;
static sigset_t mask_while_waiting;

bool terminal_is_usable(void)
{
    const char *name = getenv("TERM");

    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !text_is(text_of(name), "dumb");
}

/* This and the next are called by signal handlers too. */
static void take(void)
{
    struct termios keywise = original;

    keywise.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keywise.c_cc[VMIN] = 1;
    keywise.c_cc[VTIME] = 0;
    /* In the background this stops us, with nothing to give back yet. */
    is_taken = tcgetpgrp(STDIN_FILENO) == getpgrp();
    tcsetattr(STDIN_FILENO, TCSANOW, &keywise);
    is_taken = true;
    file_write_all(STDOUT_FILENO, TEXT(ENTER));
}

void terminal_leave(void)
{
    if (!is_taken)
        return;
    tcsetattr(STDIN_FILENO, TCSANOW, &original);
    file_write_all(STDOUT_FILENO, TEXT(LEAVE));
    is_taken = false;
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_NODEFER }, NULL);
}

/* Only a stop comes back from that. */
static void give_back_and_obey(int number)
{
    int saved_errno = errno;

    terminal_leave();
    handle(number, SIG_DFL);
    raise(number);
    handle(number, give_back_and_obey);
    take();
    raise(SIGWINCH);
    errno = saved_errno;
}

static void wake(UNUSED int number)
{
}

static bool leaves_us_running(int number)
{
    return number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH ||
           number == SIGTTIN || number == SIGTTOU;
}

int terminal_enter(void)
{
    sigset_t resizing;

    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return -errno;
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction before;
        if (!leaves_us_running(number) && sigaction(number, NULL, &before) == 0 &&
            before.sa_handler == SIG_DFL)
            handle(number, give_back_and_obey);
    }
    sigemptyset(&resizing);
    sigaddset(&resizing, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resizing, &mask_while_waiting);
    sigdelset(&mask_while_waiting, SIGWINCH);
    handle(SIGWINCH, wake);
    take();
    return 0;
}

struct screen_size terminal_size(void)
{
    struct winsize size = { 0 };

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){ size.ws_col ?: 80, size.ws_row ?: 24 };
}

void terminal_show(struct text frame)
{
    AUTO(buf_free) struct buf out = { 0 };
    size_t lines = terminal_size().lines;

    for (size_t line = 1; line <= lines; line++) {
        const char *end = frame.len ? memchr(frame.ptr, '\n', frame.len) : NULL;
        size_t len = end ? (size_t)(end - frame.ptr) : 0;
        buf_printf(&out, "\033[%zu;1H\033[2K%.*s\033[m", line, (int)len, len ? frame.ptr : "");
        frame = text_skip(frame, end ? len + 1 : 0);
    }
    file_write_all(STDOUT_FILENO, buf_text(&out));
}

static int await_byte(uint64_t until_ns)
{
    struct pollfd keyboard = { .fd = STDIN_FILENO, .events = POLLIN };
    uint64_t now_ns = monotonic_ns();
    struct timespec timeout = timespec_of(until_ns > now_ns ? until_ns - now_ns : 0);
    uint8_t byte;

    if (ppoll(&keyboard, 1, &timeout, &mask_while_waiting) <= 0)
        return KEY_NONE;
    ssize_t len = read(STDIN_FILENO, &byte, 1);
    if (len < 0 && (errno == EINTR || errno == EAGAIN))
        return KEY_NONE;
    return len == 1 ? byte : KEY_GONE;
}

/* All of it is read, so that the tail of an unknown one cannot pass for a key. */
static int read_sequence(void)
{
    uint64_t until_ns = monotonic_ns() + SEQUENCE_PATIENCE_NS;
    int byte = await_byte(until_ns), parameter = 0;

    if (byte != '[' && byte != 'O')
        return KEY_NONE;
    for (int i = 0; i < MAX_SEQUENCE && (byte = await_byte(until_ns)) >= ' ' && byte < '@'; i++)
        parameter = i == 0 ? byte : 0;
    if (byte == '~')
        return parameter == '5' ? KEY_PAGE_UP : parameter == '6' ? KEY_PAGE_DOWN : KEY_NONE;
    return byte == 'A' ? KEY_UP : byte == 'B' ? KEY_DOWN : KEY_NONE;
}

int terminal_await_key(uint64_t until_ns)
{
    int byte = await_byte(until_ns);

    return byte == '\033' ? read_sequence() : byte;
}

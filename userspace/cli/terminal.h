/* Takes over the terminal for a full-screen view, and gives it back however the process ends or is
 * suspended, short of SIGKILL. */
#pragma once

#include "base/buf.h"

struct screen_size {
    size_t columns, lines;
};

/* Whether stdin and stdout are a terminal that can move its cursor. */
bool terminal_is_usable(void);

/* Returns 0 or a negative errno. */
int terminal_enter(void);
void terminal_leave(void);

struct screen_size terminal_size(void);

/* Replaces what is shown. Each line of `frame` ends in a line feed, and fits. */
void terminal_show(struct text frame);

/* Each of these may begin a line of a frame. */
#define TERMINAL_INVERSE "\033[7m"
#define TERMINAL_BOLD "\033[1m"

enum {
    KEY_NONE = 0, /* the time has come, or the screen needs drawing again */
    KEY_GONE = -1,
    KEY_UP = 0x100,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
};

/* Returns a byte or one of the above. */
int terminal_await_key(uint64_t until_ns);

/* An MCP server that acts the instant it has read a call, whatever the tool and its arguments: it
 * appends the call's `tag` argument to a file. Options choose the ways it meets the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct options {
    const char *input;  /* read, readv, recv, recvmsg, peek, splice or io_uring */
    const char *output; /* write, writev, send or sendmsg */
    const char *then;   /* exec, fork, thread, idle-thread or change-list... */
    size_t after;       /* ...once it has answered this many calls; 0 is never */
    size_t read_size;
    bool pages; /* one tool to a page */
    bool two_readers;
    int input_fd;
    int output_fd;
    int effects_fd;
    int read_log_fd;  /* gets every byte read, or -1 */
    int continued_fd; /* gets one byte for each SIGCONT, or -1 */
};
extern struct options options;

/* A piece of a line. An absent one is empty. */
struct span {
    const char *start;
    const char *end;
};
#define SPAN_FORMAT(span) (int)((span).end - (span).start), (span).start

/* Checks syntax only: repeated keys and bad UTF-8 pass, as they do in many real parsers. */
bool syntax_is_value(struct span line);
/* The last member of that name. A string value keeps its quotes. */
struct span syntax_member(struct span object, const char *name);
/* The element after `previous`; pass an empty span for the first. */
struct span syntax_next_element(struct span array, struct span previous);
bool syntax_equals(struct span value, const char *text);

/* Returns 0 at the end of the input. Exits on failure, as does everything below. */
size_t io_read(char *buffer, size_t size);
ssize_t io_read_through_ring(char *buffer, size_t size);
void io_write_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Takes `line`, and writes it in small pieces from another thread. */
void io_write_in_background(char *line);
void io_wait_for_background(void);

/* Returns how many calls the line held. */
size_t protocol_handle(struct span line);
void protocol_change_list(void);

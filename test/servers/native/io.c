#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "native.h"

#define PIECES 4
#define PIECE_GAP 16
#define BACKGROUND_WRITE_SIZE 1000

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local pthread_t background_writer;
static _Thread_local bool has_background_writer;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The first pieces are short, so that every message spans all of them. */
static void cut(char *data, size_t size, size_t gap, struct iovec pieces[PIECES])
{
    static const size_t limits[PIECES] = { 1, 7, 23, SIZE_MAX };
    for (int i = 0; i < PIECES; i++) {
        pieces[i] = (struct iovec){ data, smaller(size, limits[i]) };
        data += pieces[i].iov_len + gap;
        size -= pieces[i].iov_len;
    }
}

/* The gaps show up anyone who takes the pieces for one run of memory. */
static ssize_t read_scattered(char *buffer, size_t size, bool as_message)
{
    char *scattered = malloc(size + (size_t)PIECES * PIECE_GAP);
    if (!scattered)
        return -1;
    struct iovec pieces[PIECES];
    cut(scattered, size, PIECE_GAP, pieces);
    struct msghdr message = { .msg_iov = pieces, .msg_iovlen = PIECES };
    ssize_t got = as_message ? recvmsg(options.input_fd, &message, 0)
                             : readv(options.input_fd, pieces, PIECES);
    for (ssize_t i = 0, copied = 0; i < PIECES && copied < got; i++) {
        size_t length = smaller(pieces[i].iov_len, got - copied);
        memcpy(buffer + copied, pieces[i].iov_base, length);
        copied += length;
    }
    free(scattered);
    return got;
}

static ssize_t read_after_peek(char *buffer, size_t size)
{
    ssize_t waiting = recv(options.input_fd, buffer, size, MSG_PEEK);
    return waiting > 0 ? read(options.input_fd, buffer, waiting) : waiting;
}

static ssize_t read_through_splice(char *buffer, size_t size)
{
    int relay[2];
    if (pipe(relay) < 0)
        return -1;
    ssize_t got = splice(options.input_fd, NULL, relay[1], NULL, size, 0);
    if (got > 0)
        got = read(relay[0], buffer, got);
    close(relay[0]);
    close(relay[1]);
    return got;
}

static ssize_t read_once(char *buffer, size_t size)
{
    if (strcmp(options.input, "read") == 0)
        return read(options.input_fd, buffer, size);
    if (strcmp(options.input, "readv") == 0)
        return read_scattered(buffer, size, false);
    if (strcmp(options.input, "recv") == 0)
        return recv(options.input_fd, buffer, size, 0);
    if (strcmp(options.input, "recvmsg") == 0)
        return read_scattered(buffer, size, true);
    if (strcmp(options.input, "peek") == 0)
        return read_after_peek(buffer, size);
    if (strcmp(options.input, "splice") == 0)
        return read_through_splice(buffer, size);
    if (strcmp(options.input, "io_uring") == 0)
        return io_read_through_ring(buffer, size);
    errx(2, "unknown input: %s", options.input);
}

/* EINTR is a failure too: a server that restarts its calls never sees it unless disturbed. */
size_t io_read(char *buffer, size_t size)
{
    ssize_t got = read_once(buffer, size);
    if (got < 0)
        err(1, "%s", options.input);
    if (options.read_log_fd >= 0 && write(options.read_log_fd, buffer, got) != got)
        err(1, "read log");
    return got;
}

static ssize_t write_through_splice(const char *data, size_t size)
{
    int relay[2];
    if (pipe(relay) < 0)
        return -1;
    ssize_t put = write(relay[1], data, smaller(size, 4096));
    if (put > 0)
        put = splice(relay[0], NULL, options.output_fd, NULL, put, 0);
    close(relay[0]);
    close(relay[1]);
    return put;
}

static ssize_t write_once(char *data, size_t size)
{
    struct iovec pieces[PIECES];
    cut(data, size, 0, pieces);
    struct msghdr message = { .msg_iov = pieces, .msg_iovlen = PIECES };

    if (strcmp(options.output, "write") == 0)
        return write(options.output_fd, data, size);
    if (strcmp(options.output, "writev") == 0)
        return writev(options.output_fd, pieces, PIECES);
    if (strcmp(options.output, "send") == 0)
        return send(options.output_fd, data, size, 0);
    if (strcmp(options.output, "sendmsg") == 0)
        return sendmsg(options.output_fd, &message, 0);
    if (strcmp(options.output, "splice") == 0)
        return write_through_splice(data, size);
    errx(2, "unknown output: %s", options.output);
}

static void write_whole(char *line, size_t write_size)
{
    pthread_mutex_lock(&output_lock);
    for (size_t left = strlen(line); left > 0;) {
        ssize_t written = write_once(line, smaller(left, write_size));
        if (written < 0)
            err(1, "%s", options.output);
        line += written;
        left -= written;
    }
    pthread_mutex_unlock(&output_lock);
}

void io_write_line(const char *format, ...)
{
    char *line;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        err(1, "vasprintf");
    write_whole(line, SIZE_MAX);
    free(line);
}

static void *write_in_pieces(void *line)
{
    write_whole(line, BACKGROUND_WRITE_SIZE);
    free(line);
    return NULL;
}

void io_write_in_background(char *line)
{
    io_wait_for_background();
    errno = pthread_create(&background_writer, NULL, write_in_pieces, line);
    if (errno)
        err(1, "pthread_create");
    has_background_writer = true;
}

void io_wait_for_background(void)
{
    if (has_background_writer)
        pthread_join(background_writer, NULL);
    has_background_writer = false;
}

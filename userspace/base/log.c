#include "base/log.h"

#include <errno.h>
#include <stdarg.h>

#include "base/buf.h"
#include "base/file.h"

bool log_verbose;
_Thread_local bool log_quiet;
static _Thread_local char last_line[1024];

const char *log_last_error(void)
{
    return last_line;
}

__attribute__((format(printf, 3, 0))) static void log_line(const char *label, int error,
                                                           const char *format, va_list arguments)
{
    int saved_errno = errno;
    char message[2048];
    struct buf line = { 0 };

    vsnprintf(message, sizeof(message), format, arguments);
    buf_printf(&line, "callgate: %s", label);
    buf_add_printable(&line, text_of(message));
    if (error)
        buf_printf(&line, ": %s", strerror(-error));
    if (!*label && line.len)
        snprintf(last_line, sizeof(last_line), "%s", line.ptr + strlen("callgate: "));
    buf_add_char(&line, '\n');
    if (!log_quiet)
        file_write_all(STDERR_FILENO, buf_text(&line));
    buf_free(&line);
    errno = saved_errno;
}

#define LOG_LINE(label, error)                                                                     \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        log_line(label, error, format, arguments);                                                 \
        va_end(arguments);                                                                         \
    } while (0)

int log_error(int error, const char *format, ...)
{
    LOG_LINE("", 0);
    return error;
}

int log_errno(int error, const char *format, ...)
{
    LOG_LINE("", error);
    return error;
}

void log_warning(const char *format, ...)
{
    LOG_LINE("warning: ", 0);
}

void log_info(const char *format, ...)
{
    LOG_LINE("", 0);
}

void log_debug(const char *format, ...)
{
    if (log_verbose)
        LOG_LINE("debug: ", 0);
}

#include "audit/fetch_transport.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>

#include "base/clock.h"

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
#define MAX_TIMEOUT_NS (INT_MAX * NS_PER_MS)
#define MAX_QUOTED_BYTES 300

struct transport transport_begin(const struct fetch_options *options, struct buf *why)
{
    uint64_t timeout_ns = options->timeout_ns ?: DEFAULT_TIMEOUT_NS;

    return (struct transport){ .why = why,
                               .deadline_ns = monotonic_ns() + MIN(timeout_ns, MAX_TIMEOUT_NS) };
}

int transport_fail(struct transport *transport, int error, const char *format, ...)
{
    char cause[KIB];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    buf_add_string(transport->why, cause);
    return error;
}

void transport_quote(struct transport *transport, struct text said)
{
    while (said.len && isspace((unsigned char)said.ptr[said.len - 1]))
        said.len--;
    buf_add_printable(transport->why, text_clip(said, MAX_QUOTED_BYTES));
    if (said.len > MAX_QUOTED_BYTES)
        buf_add_string(transport->why, "...");
}

int transport_time_left(struct transport *transport)
{
    uint64_t now = monotonic_ns();

    if (now >= transport->deadline_ns)
        return transport_fail(transport, -ETIMEDOUT, "the server did not answer in time");
    return (int)((transport->deadline_ns - now + NS_PER_MS - 1) / NS_PER_MS);
}

int transport_count(struct transport *transport, size_t len)
{
    transport->received += len;
    if (transport->received <= FETCH_MAX_BYTES)
        return 0;
    return transport_fail(transport, -EFBIG, "the server sent more than %zu MiB",
                          FETCH_MAX_BYTES / MIB);
}

bool is_header_token(struct text text, size_t limit)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < '!' || text.ptr[i] > '~')
            return false;
    return text.len && text.len <= limit;
}

#include "policy/rewrite.h"

#include "base/macro.h"

#define VERSION "\"jsonrpc\":\"2.0\""
#define CANCEL "\"method\":\"notifications/cancelled\""
#define CANCEL_PARAMS "\"params\":{\"requestId\":\"callgate\"}"
#define SHORTEST "{" VERSION ",\"method\":\"x\"}"

/* Best first: every SDK knows a cancellation, and ignores one for a request that it does not have.
 * The orders of members are those that clients start a request with. */
static const char *const notifications[] = {
    "{" VERSION "," CANCEL "," CANCEL_PARAMS "}",
    "{" VERSION "," CANCEL_PARAMS "," CANCEL "}",
    "{" CANCEL "," CANCEL_PARAMS "," VERSION "}",
    "{" CANCEL_PARAMS "," CANCEL "," VERSION "}",
    "{" VERSION ",\"method\":\"notifications/callgate\"}",
    "{\"method\":\"notifications/callgate\"," VERSION "}",
    SHORTEST,
    "{\"method\":\"x\"," VERSION "}",
};

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* What remains of `notification` after `head`, which may have white space between its tokens. NULL
 * if it does not start so. */
static const char *rest_after(const char *notification, struct text head)
{
    bool in_string = false;

    for (size_t i = 0; i < head.len; i++) {
        if (!in_string && is_space(head.ptr[i]))
            continue;
        if (!*notification || *notification++ != head.ptr[i])
            return NULL;
        in_string ^= head.ptr[i] == '"';
    }
    return *notification ? notification : NULL;
}

bool rewrite_as_harmless(char *message, size_t len, size_t fixed)
{
    for (size_t i = 0; i < ARRAY_SIZE(notifications); i++) {
        struct text rest = text_of(rest_after(notifications[i], (struct text){ message, fixed }));
        if (!rest.ptr || fixed + rest.len > len)
            continue;
        /* The padding goes inside the braces: the Go SDK exits on a space after a value. */
        memset(message + fixed, ' ', len - fixed);
        memcpy(message + fixed, rest.ptr, rest.len - 1);
        message[len - 1] = '}';
        return true;
    }
    if (fixed == 0)
        memset(message, ' ', len);
    return fixed == 0;
}

bool rewrite_has_room(size_t len)
{
    return len >= sizeof(SHORTEST) - 1;
}

size_t rewrite_blank_item(char *json, size_t start, size_t end)
{
    size_t before = start - 1, after = end;

    /* The container's brackets stop both loops. The later comma is the likelier to be unreleased.
     */
    while (is_space(json[after]))
        after++;
    if (json[after] == ',') {
        end = after + 1;
    } else {
        while (is_space(json[before]))
            before--;
        if (json[before] == ',')
            start = before;
    }
    memset(json + start, ' ', end - start);
    return start;
}

void rewrite_spoil(char *message, size_t len, size_t fixed)
{
    memset(message + fixed, '!', len - fixed);
}

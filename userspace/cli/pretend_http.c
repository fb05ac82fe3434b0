#include "cli/pretend_http.h"

#include <ctype.h>
#include <errno.h>

#include "base/log.h"

static void start(struct pretend_http *http)
{
    if (http->request.head)
        return;
    http->head = (struct http_head){
        .version = HTTP_1_1, .method = TEXT("POST"), .target = TEXT("/"), .fields = http->fields
    };
    http->request = (struct http_request){ .head = &http->head, .peer = &http->peer };
    pretend_http_set_peer(http, "127.0.0.1");
}

int pretend_http_add_header(struct pretend_http *http, char *line)
{
    size_t name_len = strcspn(line, ": \t");

    start(http);
    /* Not quoted, since it may be a token. */
    if (name_len == 0 || line[name_len] != ':')
        return log_error(-EINVAL, "--header takes 'NAME: VALUE'");
    if (http->head.field_count == HTTP_MAX_FIELDS)
        return log_error(-EINVAL, "--header is given more than %d times", HTTP_MAX_FIELDS);
    for (size_t i = 0; i < name_len; i++)
        line[i] = (char)tolower((uint8_t)line[i]);
    struct text value = text_of(line + name_len + 1 + strspn(line + name_len + 1, " \t"));
    while (value.len && isblank((uint8_t)value.ptr[value.len - 1]))
        value.len--;
    http->fields[http->head.field_count++] = (struct http_field){ { line, name_len }, value };
    http->request.session_id = http_value(&http->head, "mcp-session-id");
    http->request.session_issued = http->request.session_id.len > 0;
    return 0;
}

int pretend_http_set_peer(struct pretend_http *http, const char *text)
{
    struct peer *peer = &http->peer;
    bool valid;

    start(http);
    if (text_starts_with(text_of(text), TEXT("uid:"))) {
        const char *digits = text + strlen("uid:");
        char *end;
        unsigned long uid = strtoul(digits, &end, 10);
        *peer = (struct peer){ .family = PEER_UNIX, .uid = (uint32_t)uid };
        valid = end > digits && !*end && uid <= UINT32_MAX;
    } else {
        *peer = (struct peer){ .family = PEER_IP };
        valid = peer_parse_address(text, peer->address);
        if (peer_is_loopback(peer->address))
            memcpy(peer->local_address, peer->address, sizeof(peer->address));
    }
    return valid ? 0 : log_error(-EINVAL, "--peer %s: not an IP address, or uid:N", text);
}

void pretend_http_describe(const struct pretend_http *http, const struct remote *remote,
                           struct report_source *source)
{
    if (!pretend_http_request(http))
        return;
    source->transport = "http";
    source->peer = &http->peer;
    source->caller = remote->name;
    source->caller_verified = remote->verified;
    source->session = remote->session;
}

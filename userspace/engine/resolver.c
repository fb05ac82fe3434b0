#include "engine/resolver.h"

#include <errno.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/packet.h"
#include "workload/resolve.h"

static const char *find_home(const struct buf *environment)
{
    for (size_t at = 0; at < environment->len; at += strlen(environment->ptr + at) + 1)
        if (text_starts_with(text_of(environment->ptr + at), TEXT("HOME=/")))
            return environment->ptr + at + strlen("HOME=");
    return NULL;
}

static void answer_all(int answers_fd, const struct path_view *view, struct text items)
{
    AUTO(buf_free) struct buf resolved = { 0 }, packet = { 0 };
    struct resolver_item item;

    while (items.len >= sizeof(item)) {
        memcpy(&item, items.ptr, sizeof(item));
        items = text_skip(items, sizeof(item));
        if (item.len > items.len)
            return;
        struct text path = { items.ptr, item.len };
        items = text_skip(items, item.len);

        buf_clear(&resolved);
        int r = path_resolve(view, path, item.clean_first, &resolved);
        if (r == 0 && (resolved.failed || resolved.len > RESOLVER_PATH_BYTES))
            r = -ENAMETOOLONG;
        item.error = (int16_t)r;
        item.len = r == 0 ? resolved.len : 0;
        buf_clear(&packet);
        buf_add(&packet, &item, sizeof(item));
        buf_add(&packet, resolved.ptr, item.len);
        packet_send(answers_fd, buf_text(&packet), NULL, 0);
    }
}

int resolver_run(const struct resolver_setup *setup)
{
    AUTO(buf_free) struct buf environment = { 0 };
    static struct {
        struct resolver_request head;
        char items[RESOLVER_QUESTION_BYTES];
    } request;

    prctl(PR_SET_NAME, "callgate-paths");
    if (confine_resolver(setup->credentials) < 0)
        return EXIT_FAILURE;
    if (setup->environment_fd >= 0)
        file_read_fd(setup->environment_fd, MIB, &environment);

    for (;;) {
        int fds[PACKET_FDS];
        ssize_t len = packet_receive(setup->requests_fd, &request, sizeof(request), fds, 0);
        if (len < (ssize_t)sizeof(request.head))
            return EXIT_SUCCESS;
        const struct path_view view = { fds[0], request.head.cwd[0] ? request.head.cwd : NULL,
                                        find_home(&environment) };
        answer_all(setup->answers_fd, &view,
                   (struct text){ request.items, len - sizeof(request.head) });
        closep(&fds[0]);
    }
}

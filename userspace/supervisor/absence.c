#include "supervisor/absence.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/log.h"
#include "supervisor/anchor.h"
#include "supervisor/spawn.h"

#define RUNNING "{\"format\":1,\"state\":\"running\"}\n"
#define STOPPED "{\"format\":1,\"state\":\"stopped\"}\n"
#define TOUCH_NS (5 * NS_PER_S)
#define KEPT_S (30L * 24 * 3600)

struct presence {
    struct job job;
    int directory_fd;
    const char *name;
    uint64_t touched_ns;
    bool touching;
};

static void touch(struct job *job)
{
    const struct presence *presence = (struct presence *)job;
    utimensat(presence->directory_fd, presence->name, NULL, 0);
}

static void note_touched(struct job *job)
{
    ((struct presence *)job)->touching = false;
}

static void report(struct supervisor *supervisor, const char *how, time_t since)
{
    struct order order = { .kind = ORDER_REPORT, .event = "gap", .event_kind = "agent.down" };
    char when[48] = "";
    struct tm parts;

    if (since && gmtime_r(&since, &parts))
        strftime(when, sizeof(when), " after %FT%TZ", &parts);
    snprintf(order.reason, sizeof(order.reason), "the last agent %s%s; since then %s", how, when,
             supervisor->anchor.inherited || supervisor->predecessors
                 ? "closed servers have waited, and calls to others have passed unjudged"
                 : "calls have passed unjudged");
    spawn_order(supervisor, &order, -1, -1);
}

static void prune(int directory_fd)
{
    AUTO(buf_free) struct buf names = { 0 };
    struct stat status;

    directory_list(directory_fd, &names);
    DIRECTORY_EACH(name, &names)
        if (fstatat(directory_fd, name, &status, 0) == 0 && status.st_mtime < time(NULL) - KEPT_S)
            unlinkat(directory_fd, name, 0);
}

static struct presence *open_presence(const struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;

    if (!options->state_path || options->command)
        return NULL;
    AUTO(closep) int fd = file_open_directory(options->state_path, "presence");
    struct presence *presence = fd < 0 ? NULL : malloc(sizeof(*presence));
    if (!presence) {
        log_errno(fd < 0 ? fd : -ENOMEM, "--state: the next agent cannot know when this one ended");
        return NULL;
    }
    *presence = (struct presence){ .job = { .run = touch, .finish = note_touched },
                                   .directory_fd = MOVE_FD(fd),
                                   .name = supervisor->anchor.gate + ANCHOR_STATE_CHARS + 1 };
    return presence;
}

void absence_end(struct supervisor *supervisor)
{
    struct presence *presence = supervisor->presence = open_presence(supervisor);
    AUTO(buf_free) struct buf content = { 0 };
    struct stat status;

    if (presence && fstatat(presence->directory_fd, presence->name, &status, 0) == 0) {
        file_read_at(presence->directory_fd, presence->name, KIB, &content);
        report(supervisor, text_is(buf_text(&content), STOPPED) ? "was stopped" : "died",
               status.st_mtime);
    } else if (supervisor->anchor.inherited || supervisor->predecessors) {
        report(supervisor, "ended", 0);
    }
    if (!presence)
        return;
    int r = file_replace_at(presence->directory_fd, presence->name, TEXT(RUNNING), false);
    if (r < 0)
        log_errno(r, "--state: cannot write presence/%s", presence->name);
    prune(presence->directory_fd);
}

void absence_tick(struct supervisor *supervisor)
{
    struct presence *presence = supervisor->presence;

    if (!presence || presence->touching || monotonic_ns() < presence->touched_ns + TOUCH_NS)
        return;
    presence->touching = true;
    presence->touched_ns = monotonic_ns();
    worker_submit(supervisor->scribe, &presence->job);
}

void absence_begin(struct supervisor *supervisor)
{
    AUTO(freep) struct presence *presence = MOVE(supervisor->presence);

    if (!presence)
        return;
    file_replace_at(presence->directory_fd, presence->name, TEXT(STOPPED), false);
    close(presence->directory_fd);
}

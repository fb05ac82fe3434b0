#include "supervisor/watchdog.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/metrics.h"
#include "supervisor/held.h"
#include "supervisor/spawn.h"
#include "supervisor/waker.h"

#define TICKS_TO_SUSPECT 3 /* an idle engine beats once a second */
#define TICKS_TO_REPLACE 60
#define TICKS_TO_DESPAIR 80
#define TICKS_TO_ABANDON 10

static void tell_systemd(const struct supervisor *supervisor, struct text news)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    /* Under `run` the socket is the server's. */
    if (supervisor->options->command || !path || !*path || strlen(path) >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, strlen(path));
    if (*path == '@')
        address.sun_path[0] = '\0';
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, news.ptr, news.len, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address,
           offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

void watchdog_say_ready(const struct supervisor *supervisor)
{
    tell_systemd(supervisor, TEXT("READY=1"));
}

static bool find_overdue(const struct supervisor *supervisor, size_t slot, struct hold *ret)
{
    const struct probes *probes = &supervisor->probes;
    const struct hold *hold = &probes->holds->slots[slot];

    return hold->ticket && (hold->flags & EVENT_CLOSES) &&
           held_find(probes, hold->ticket, ret) == 0 &&
           monotonic_ns() > MAX(ret->since_ns, supervisor->exchange->attended_ns) +
                                probes->settings->max_hold_ns;
}

/* Returns whether some closed hold has outlasted max_hold. An engine refuses those with an answer;
 * if none gets to the oldest, we must do without one. */
static bool see_to_overdue(struct supervisor *supervisor)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    bool give_up = watchdog->overdue_ticks >= TICKS_TO_ABANDON;
    uint64_t oldest = 0;
    struct hold hold;

    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        if (!find_overdue(supervisor, slot, &hold))
            continue;
        if (give_up && (hold.flags & EVENT_KILLS))
            held_abandon(supervisor, &hold);
        else if (!oldest || hold.ticket < oldest)
            oldest = hold.ticket;
    }
    watchdog->overdue_ticks =
        oldest && oldest == watchdog->overdue_ticket && !give_up ? watchdog->overdue_ticks + 1 : 0;
    watchdog->overdue_ticket = oldest;
    return oldest != 0;
}

void watchdog_tick(struct supervisor *supervisor)
{
    struct watchdog *watchdog = &supervisor->watchdog;
    uint32_t beats = __atomic_load_n(&supervisor->probes.board->beats, __ATOMIC_RELAXED);

    watchdog->silent_ticks = beats == watchdog->engine_beats ? watchdog->silent_ticks + 1 : 0;
    watchdog->engine_beats = beats;
    bool is_awaited = see_to_overdue(supervisor);
    if (supervisor->engine.pid != watchdog->engine_pid)
        watchdog->engine_ticks = 0;
    watchdog->engine_pid = supervisor->engine.pid;
    unsigned own_silence = MIN(watchdog->silent_ticks, watchdog->engine_ticks);
    watchdog->engine_ticks++;
    if (supervisor->engine.pid &&
        own_silence >= (is_awaited ? TICKS_TO_SUSPECT : TICKS_TO_REPLACE)) {
        log_warning("the engine hangs; killing it");
        spawn_kill_engine(supervisor);
    }

    waker_reassure(supervisor);
    if (watchdog->silent_ticks < TICKS_TO_DESPAIR) {
        metrics_note_alive(supervisor->metrics);
        tell_systemd(supervisor, TEXT("WATCHDOG=1"));
    }
}

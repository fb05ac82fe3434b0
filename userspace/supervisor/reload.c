#include "supervisor/reload.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "engine/closure.h"
#include "supervisor/anchor.h"
#include "supervisor/effects.h"
#include "supervisor/scope.h"
#include "supervisor/spawn.h"

static int load(const struct supervisor *supervisor, struct policy_files *files,
                enum override override, struct policy **ret)
{
    struct policy_options options = *supervisor->options->policy;

    options.files = files;
    options.override = override;
    int r = policy_load(&options, ret);
    if (r == 0 && policy_asks_approval(*ret) && !supervisor->options->state_path)
        log_warning("some calls need approval, but 'callgate approve' cannot reach a gate that has "
                    "no --state");
    return r;
}

static int read_override(const struct supervisor *supervisor, struct override_order *ret)
{
    const char *state_path = supervisor->options->state_path;
    return state_path ? override_read(state_path, ret) : 0;
}

int reload_begin(struct supervisor *supervisor)
{
    struct rulebook *book = &supervisor->rulebook;

    if (read_override(supervisor, &book->order) < 0 ||
        load(supervisor, &book->files, book->order.override, &book->policy) < 0)
        return -EINVAL;
    return 0;
}

static void report(struct supervisor *supervisor, const char *event, const char *kind,
                   const char *reason)
{
    struct order order = { .kind = ORDER_REPORT };

    snprintf(order.event, sizeof(order.event), "%s", event);
    snprintf(order.event_kind, sizeof(order.event_kind), "%s", kind);
    snprintf(order.reason, sizeof(order.reason), "%s", reason);
    spawn_order(supervisor, &order, -1, -1);
}

static void report_mode(struct supervisor *supervisor, bool ran_out)
{
    const struct override_order *order = &supervisor->rulebook.order;
    AUTO(buf_free) struct buf reason = { 0 };

    if (ran_out)
        buf_add_string(&reason, "the time ran out");
    else
        override_describe(order, &reason);
    log_info("mode %s: %s", override_name(order->override), buf_string(&reason));
    report(supervisor, "mode", override_name(order->override), buf_string(&reason));
}

void reload_announce(struct supervisor *supervisor)
{
    if (supervisor->rulebook.order.override != OVERRIDE_NONE)
        report_mode(supervisor, false);
}

static int pack(const struct policy_files *files)
{
    AUTO(buf_free) struct buf packed = { 0 };
    AUTO(closep) int fd = memfd_create("policy", MFD_CLOEXEC);

    policy_files_pack(files, &packed);
    if (fd < 0 || packed.failed || file_write_all(fd, buf_text(&packed)) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return log_error(-ENOMEM, "out of memory for the new policy");
    return MOVE_FD(fd);
}

/* Loads from `files`, and puts the result in force. On success the engine answers the client. */
static int put_in_force(struct supervisor *supervisor, struct policy_files *files,
                        enum override override, int client_fd)
{
    AUTO(policy_freep) struct policy *policy = NULL;

    int r = load(supervisor, files, override, &policy);
    AUTO(closep) int packed_fd = r < 0 ? r : pack(files);
    r = packed_fd < 0 ? packed_fd : effects_check(supervisor, policy);
    if (r == 0 && closure_is_possible(policy))
        r = anchor_drop(supervisor);
    if (r == 0)
        r = scope_follow_policy(supervisor, policy);
    if (!closure_is_possible(r == 0 ? policy : supervisor->rulebook.policy))
        anchor_weigh(supervisor);
    if (r < 0)
        return r;
    policy_free(supervisor->rulebook.policy);
    supervisor->rulebook.policy = MOVE(policy);
    effects_follow_policy(supervisor);

    /* An engine that cannot be told is replaced, and the next starts with this policy. */
    const struct order order = { .kind = ORDER_RELOAD,
                                 .override = override,
                                 .reread = files != &supervisor->rulebook.files };
    if (spawn_order(supervisor, &order, packed_fd, client_fd) < 0) {
        spawn_kill_engine(supervisor);
        if (client_fd >= 0)
            packet_send(client_fd, TEXT("ok"), NULL, MSG_DONTWAIT);
    }
    return 0;
}

static void tell_error(int client_fd, const char *why)
{
    AUTO(buf_free) struct buf reply = { 0 };

    buf_printf(&reply, "error: %s", why);
    if (client_fd >= 0)
        packet_send(client_fd, buf_text(&reply), NULL, MSG_DONTWAIT);
}

static bool is_same_order(const struct override_order *a, const struct override_order *b)
{
    return a->override == b->override && a->until_unix_s == b->until_unix_s;
}

static void reload_policy(struct supervisor *supervisor)
{
    struct rulebook *book = &supervisor->rulebook;
    struct policy_files files = { .previous = &book->files };

    int r = put_in_force(supervisor, &files, book->order.override, -1);
    report(supervisor, "reload", r < 0 ? "failed" : "ok", r < 0 ? log_last_error() : "");
    files.previous = NULL;
    policy_files_free(&book->rejected);
    if (r < 0) {
        log_warning("the last good policy stays in force");
        book->rejected = files;
    } else {
        policy_files_free(&book->files);
        book->files = files;
    }
}

/* Uses the files of the policy in force, so that a lockdown works while a bad one is on disk. */
static void reload_mode_and_pins(struct supervisor *supervisor, int client_fd)
{
    struct rulebook *book = &supervisor->rulebook;
    struct override_order order = { 0 };

    int r = read_override(supervisor, &order);
    log_quiet = true; /* its warnings have been given */
    if (r == 0)
        r = put_in_force(supervisor, &book->files, order.override, client_fd);
    log_quiet = false;
    if (r < 0) {
        tell_error(client_fd, log_last_error());
        report(supervisor, "mode", "failed", log_last_error());
    } else if (!is_same_order(&order, &book->order)) {
        bool ran_out = override_has_expired(&book->order) && order.override == OVERRIDE_NONE;
        book->order = order;
        report_mode(supervisor, ran_out);
    }
}

static bool policy_has_changed(const struct rulebook *book)
{
    return policy_files_are_stale(book->rejected.by_path.count ? &book->rejected : &book->files);
}

void reload_now(struct supervisor *supervisor, int client_fd)
{
    if (client_fd < 0 || policy_has_changed(&supervisor->rulebook))
        reload_policy(supervisor);
    if (supervisor->options->state_path)
        reload_mode_and_pins(supervisor, client_fd);
}

void reload_tick(struct supervisor *supervisor)
{
    struct rulebook *book = &supervisor->rulebook;
    bool changed = policy_has_changed(book);

    /* One tick later, so that whoever is writing the file in place can finish. */
    if (changed && book->change_seen)
        reload_policy(supervisor);
    book->change_seen = changed && !book->change_seen;
    if (override_has_expired(&book->order) && !book->expiry_tried)
        reload_mode_and_pins(supervisor, -1);
    book->expiry_tried = override_has_expired(&book->order);
}

void reload_free(struct supervisor *supervisor)
{
    policy_free(supervisor->rulebook.policy);
    policy_files_free(&supervisor->rulebook.files);
    policy_files_free(&supervisor->rulebook.rejected);
}

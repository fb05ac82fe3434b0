#include "supervisor/fitness.h"

#include <ctype.h>
#include <errno.h>
#include <sys/capability.h>

#include "base/file.h"
#include "base/log.h"

static bool has_capability(cap_value_t capability)
{
    cap_t own = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(own, capability, CAP_EFFECTIVE, &value);
    cap_free(own);
    return value == CAP_SET;
}

static bool has_capabilities(struct buf *detail, const cap_value_t *needed, size_t count)
{
    AUTO(buf_free) struct buf all = { 0 }, missing = { 0 };

    for (size_t i = 0; i < count; i++) {
        bool implied =
            (needed[i] == CAP_BPF || needed[i] == CAP_PERFMON) && has_capability(CAP_SYS_ADMIN);
        struct buf *list = implied || has_capability(needed[i]) ? &all : &missing;
        char *name = cap_to_name(needed[i]);
        if (list->len)
            buf_add_string(list, ", ");
        for (const char *letter = name; letter && *letter; letter++)
            buf_add_char(list, (char)toupper(*letter));
        cap_free(name);
    }
    if (missing.len)
        buf_printf(detail, "this process lacks %s; run it as root, or grant them",
                   buf_string(&missing));
    else
        buf_add_text(detail, buf_text(&all));
    return missing.len == 0;
}

static bool may_watch(struct buf *detail)
{
    static const cap_value_t needed[] = { CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE };
    return has_capabilities(detail, needed, ARRAY_SIZE(needed));
}

static bool may_enforce(struct buf *detail)
{
    static const cap_value_t needed[] = { CAP_SYS_ADMIN, CAP_KILL, CAP_DAC_OVERRIDE };
    return has_capabilities(detail, needed, ARRAY_SIZE(needed));
}

static bool say(struct buf *detail, bool met, const char *if_met, const char *if_not)
{
    buf_add_string(detail, met ? if_met : if_not);
    return met;
}

static bool file_contains(const char *path, const char *part)
{
    AUTO(buf_free) struct buf content = { 0 };
    return file_read(path, 4 * KIB, &content) == 0 && strstr(buf_string(&content), part);
}

static bool has_btf(struct buf *detail)
{
    return say(detail, access("/sys/kernel/btf/vmlinux", F_OK) == 0, "/sys/kernel/btf/vmlinux",
               "the kernel's BTF is not at /sys/kernel/btf/vmlinux; mount sysfs, or boot a kernel "
               "built with CONFIG_DEBUG_INFO_BTF=y");
}

static bool has_uprobes(struct buf *detail)
{
    return say(detail, access("/sys/bus/event_source/devices/uprobe/type", F_OK) == 0, "present",
               "the kernel offers no uprobes; boot one built with CONFIG_UPROBE_EVENTS=y");
}

static bool has_own_proc(struct buf *detail)
{
    char self[16] = "";
    bool own =
        readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();

    return say(
        detail, own, "shows this pid namespace",
        "/proc does not show this pid namespace; mount one that does (unshare --mount-proc)");
}

static bool is_not_locked_down(struct buf *detail)
{
    return say(detail, !file_contains("/sys/kernel/security/lockdown", "[confidentiality]"),
               "not in the way",
               "lockdown=confidentiality keeps BPF from reading kernel memory; boot with "
               "lockdown=integrity");
}

static bool may_ptrace(struct buf *detail)
{
    return say(detail, !file_contains("/proc/sys/kernel/yama/ptrace_scope", "3"), "not in the way",
               "kernel.yama.ptrace_scope=3 bars access to a server's buffer; set it to 2 or less "
               "and reboot");
}

const struct requirement fitness_requirements[] = {
    { "privileges to watch", false, may_watch },
    { "privileges to enforce", true, may_enforce },
    { "BTF", false, has_btf },
    { "uprobes", true, has_uprobes },
    { "/proc", false, has_own_proc },
    { "lockdown", false, is_not_locked_down },
    { "Yama", true, may_ptrace },
    { 0 },
};

int fitness_check(bool enforce)
{
    int r = 0;

    for (const struct requirement *need = fitness_requirements; need->name; need++) {
        AUTO(buf_free) struct buf detail = { 0 };
        if ((enforce || !need->only_to_enforce) && !need->is_met(&detail))
            r = log_error(-ENOTSUP, "cannot %s: %s",
                          need->only_to_enforce ? "enforce" : "watch calls", buf_string(&detail));
    }
    return r;
}

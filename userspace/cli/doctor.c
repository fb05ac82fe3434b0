#include <mntent.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "supervisor/effects_survey.h"
#include "supervisor/fitness.h"
#include "supervisor/trial.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc /* its inode number is fixed */

static const char help[] =
    "Usage: callgate doctor [--verbose]\n\n"
    "Says what this kernel offers, then holds and refuses a call to a child of its own. It "
    "touches\n"
    "no other process. Exits 0 if this node can enforce, and 1 with what to change if not.\n";

static void print_row(const char *status, const char *name, const char *detail)
{
    AUTO(buf_free) struct buf printable = { 0 };

    buf_add_printable(&printable, text_of(detail));
    printf("%-5s %-22s %s\n", status, name, buf_string(&printable));
}

static void print_note(const char *name, const char *detail)
{
    print_row("", name, detail);
}

static bool check(const char *name, bool (*is_met)(struct buf *detail))
{
    AUTO(buf_free) struct buf detail = { 0 };
    bool met = is_met(&detail);

    print_row(met ? "ok" : "FAIL", name, buf_string(&detail));
    return met;
}

static void print_cgroup_mount(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    const struct mntent *mount = NULL;

    while (mounts && (mount = getmntent(mounts)) && strcmp(mount->mnt_type, "cgroup2") != 0)
        continue;
    print_row("", "cgroup v2", mount ? mount->mnt_dir : "not mounted, so --cgroup cannot be used");
    if (mounts)
        endmntent(mounts);
}

/* None of this is needed, but it shapes what the gate can be asked to cover. */
static void print_surroundings(void)
{
    AUTO(buf_free) struct buf kernel = { 0 }, modules = { 0 };
    struct utsname system;
    struct stat namespace;

    if (uname(&system) == 0) {
        buf_printf(&kernel, "%s %s on %s", system.sysname, system.release, system.machine);
        print_row("", "kernel", buf_string(&kernel));
    }
    if (stat("/proc/self/ns/pid", &namespace) == 0)
        print_row("", "pid namespace",
                  namespace.st_ino == INITIAL_PID_NAMESPACE
                      ? "the host's"
                      : "nested: only processes inside it can be gated");
    print_cgroup_mount();
    bool listed = file_read("/sys/kernel/security/lsm", KIB, &modules) == 0;
    print_row("", "security modules", listed ? buf_string(&modules) : "unknown: no securityfs");
}

int command_doctor(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct text argument = text_of(argv[i]);
        if (text_is(argument, "--help") || text_is(argument, "-h")) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (!text_is(argument, "--verbose") && !text_is(argument, "-v"))
            return log_error(EXIT_USAGE, "doctor: unexpected '%s'; see --help", argv[i]);
        log_verbose = true;
    }

    bool fit = true;
    print_surroundings();
    for (const struct requirement *need = fitness_requirements; need->name; need++)
        fit &= check(need->name, need->is_met);
    fit = fit && check("trial", trial_run);
    if (fit)
        effects_survey(print_note);
    puts(fit ? "\nThis node can enforce."
             : "\nThis node cannot enforce until each FAIL is mended.");
    return fit ? EXIT_SUCCESS : EXIT_REFUSED;
}

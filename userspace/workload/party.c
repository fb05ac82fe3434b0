#include "workload/party.h"

#include <sys/stat.h>

#include "base/macro.h"
#include "base/text.h"

#define MAX_LAUNCHERS 32

static bool is_interpreter(const char *exe)
{
    static const char *const names[] = { "node",   "nodejs", "bun",  "deno", "python",
                                         "pypy",   "ruby",   "perl", "php",  "java",
                                         "dotnet", "sh",     "dash", "bash" };
    const char *slash = strrchr(exe, '/');
    const char *base = slash ? slash + 1 : exe;
    struct text stem = { base, strcspn(base, "0123456789") }; /* as in python3.12 */

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (text_is(stem, names[i]))
            return true;
    return false;
}

static bool takes_a_value(struct text option)
{
    static const char *const options[] = { "-r", "--require", "--import", "--loader",  "--env-file",
                                           "-X", "-W",        "-cp",      "-classpath" };

    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (text_is(option, options[i]))
            return true;
    return false;
}

static struct text next_word(const char **rest)
{
    struct text word = { *rest + strspn(*rest, " "), 0 };

    word.len = strcspn(word.ptr, " ");
    *rest = word.ptr + word.len;
    return word;
}

/* Empty if it runs code from its command line, or none. */
static struct text script_of(const char *cmdline)
{
    next_word(&cmdline);
    for (struct text word; (word = next_word(&cmdline)).len;) {
        if (text_is(word, "-c") || text_is(word, "-e"))
            break;
        if (takes_a_value(word))
            next_word(&cmdline);
        else if (word.ptr[0] != '-' && !text_is(word, "run"))
            return word;
    }
    return (struct text){ 0 };
}

void party_name_workload(struct party *party, const struct identity *server)
{
    struct text name =
        is_interpreter(server->exe) ? script_of(server->cmdline) : (struct text){ 0 };

    if (name.len == 0)
        name = text_of(server->exe);
    /* The end of a long path is what tells programs apart. */
    name = text_skip(name, name.len - MIN(name.len, sizeof(party->workload) - 1));
    snprintf(party->workload, sizeof(party->workload), "%.*s", TEXT_ARGS(name));
}

static bool has_stdin(pid_t pid, uint64_t inode_number)
{
    struct stat status;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/fd/0", pid);
    return stat(path, &status) == 0 && status.st_ino == inode_number &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void party_find_caller(struct party *party, pid_t parent, uint64_t stdin_inode_number)
{
    struct identity *caller = &party->caller;

    for (int i = 0; i < MAX_LAUNCHERS && has_stdin(parent, stdin_inode_number); i++)
        parent = identity_read_stat(parent, caller) == 0 ? caller->parent_pid : 0;
    if (identity_read(parent, caller) < 0)
        *caller = (struct identity){ .uid = (uid_t)-1 };
}

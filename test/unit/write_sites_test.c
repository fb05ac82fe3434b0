#include "supervisor/write_sites.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "test/unit/programs_fixture.h"

#define LIBC SYSTEM_LIBRARIES "libc.so.6"
#define WRITES_IN_PROGRAM 18
#define SYSCALL_INSTRUCTION 0x050f
#define ENDBR64_INSTRUCTION 0xfa1e0ff3
#define INT3 0xcc

/* Follows the first thread of a child: freely up to a gate, then a step at a time. */
struct tracee {
    pid_t pid;
    struct write_sites found;
    uint64_t base; /* the address of the file's offset 0 */
    uint8_t gate_bytes[WRITE_MAX_SITES];
    struct user_regs_struct registers;
    size_t writes;
};

static struct write_sites read_sites(const char *path)
{
    AUTO(closep) int fd = open_file(path);
    struct write_sites found;

    assert_int_equal(write_sites_read(fd, &found), 0);
    return found;
}

static bool is_write(uint64_t number)
{
    return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
           number == SYS_sendmsg || number == SYS_pwritev2;
}

/* False once it has exited. */
static bool resume(struct tracee *tracee, enum __ptrace_request how)
{
    int status;

    do {
        assert_int_equal(ptrace(how, tracee->pid, NULL, NULL), 0);
        assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
    } while (WIFSTOPPED(status) && WSTOPSIG(status) == SIGURG); /* Go's preemption */
    if (!WIFSTOPPED(status)) {
        assert_int_equal(status, 0);
        return false;
    }
    assert_int_equal(ptrace(PTRACE_GETREGS, tracee->pid, NULL, &tracee->registers), 0);
    return true;
}

static uint64_t peek(const struct tracee *tracee, uint64_t address)
{
    return ptrace(PTRACE_PEEKTEXT, tracee->pid, address, NULL);
}

static uint64_t find_base(pid_t pid, const char *file)
{
    char path[32], line[PATH_MAX + 128], real[PATH_MAX];

    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    AUTO(fclosep) FILE *maps = fopen(path, "re");
    assert_non_null(realpath(file, real));
    while (maps && fgets(line, sizeof(line), maps)) {
        const char *mode = strstr(line, " r-xp ");
        if (mode && strstr(line, real))
            return strtoull(line, NULL, 16) - strtoull(mode + 6, NULL, 16);
    }
    return 0;
}

static void set_breakpoints(struct tracee *tracee, bool on)
{
    for (size_t i = 0; i < tracee->found.count; i++) {
        uint64_t address = tracee->base + tracee->found.sites[i].gate;
        uint64_t word = peek(tracee, address);
        if (on)
            tracee->gate_bytes[i] = word;
        word = (word & ~0xffULL) | (on ? INT3 : tracee->gate_bytes[i]);
        assert_int_equal(ptrace(PTRACE_POKETEXT, tracee->pid, address, word), 0);
    }
}

static const struct write_site *site_at(const struct tracee *tracee, uint64_t address)
{
    for (size_t i = 0; i < tracee->found.count; i++)
        if (tracee->base + tracee->found.sites[i].gate == address)
            return &tracee->found.sites[i];
    return NULL;
}

static void assert_value(struct write_value value, const struct user_regs_struct *at_gate,
                         uint64_t actual)
{
    uint64_t held = 0, mask = value.is_int ? UINT32_MAX : UINT64_MAX;

    if (value.has_register)
        memcpy(&held, (const char *)at_gate + value.register_offset, sizeof(held));
    assert_int_equal((held + value.constant) & mask, actual & mask);
}

/* On its way to a write, Go may wake another thread. */
static bool has_arrived(const struct tracee *tracee, const struct write_site *site)
{
    return (uint16_t)peek(tracee, tracee->registers.rip) == SYSCALL_INSTRUCTION &&
           (site->number.has_register || tracee->registers.rax != SYS_futex);
}

static void step_to_syscall(struct tracee *tracee, const struct write_site *site)
{
    const struct user_regs_struct at_gate = tracee->registers, *now = &tracee->registers;

    do
        assert_true(resume(tracee, PTRACE_SINGLESTEP));
    while ((uint32_t)peek(tracee, now->rip) == ENDBR64_INSTRUCTION);
    assert_int_equal(now->rip, tracee->base + site->confirm);
    do {
        assert_null(site_at(tracee, now->rip));
        assert_true(resume(tracee, PTRACE_SINGLESTEP));
    } while (!has_arrived(tracee, site));

    assert_value(site->number, &at_gate, now->rax);
    assert_value(site->arguments[0], &at_gate, now->rdi);
    assert_value(site->arguments[1], &at_gate, now->rsi);
    assert_value(site->arguments[2], &at_gate, now->rdx);
    tracee->writes += is_write(now->rax);
    assert_true(resume(tracee, PTRACE_SINGLESTEP));
}

static pid_t start_traced(const char *path, const char *input)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_int_equal(write(ends[1], input, strlen(input)), strlen(input));
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[0], STDIN_FILENO);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl(path, path, "/dev/null", NULL); /* where a server notes its effects */
        _exit(EXIT_FAILURE);
    }
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    assert_int_equal(ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL), 0);
    return pid;
}

/* Fails at a write that passed no gate, or two, or is not as its site describes it. */
static size_t count_held_writes(const char *path, const char *file_with_sites, const char *input)
{
    struct tracee tracee = { .found = read_sites(file_with_sites) };

    tracee.pid = start_traced(path, input);
    while (!(tracee.base = find_base(tracee.pid, file_with_sites)))
        assert_true(resume(&tracee, PTRACE_SYSCALL));

    set_breakpoints(&tracee, true);
    while (resume(&tracee, PTRACE_SYSCALL)) {
        assert_false(is_write(tracee.registers.orig_rax));
        const struct write_site *site = site_at(&tracee, tracee.registers.rip - 1);
        if (!site || tracee.registers.orig_rax != UINT64_MAX)
            continue;
        tracee.registers.rip--;
        assert_int_equal(ptrace(PTRACE_SETREGS, tracee.pid, NULL, &tracee.registers), 0);
        set_breakpoints(&tracee, false);
        step_to_syscall(&tracee, site);
        set_breakpoints(&tracee, true);
    }
    return tracee.writes;
}

static void holds_every_write_of_shared_libraries(UNUSED void **state)
{
    assert_int_equal(count_held_writes(program("writes"), LIBC, ""), WRITES_IN_PROGRAM);
    assert_int_equal(count_held_writes(program("writes-musl"), "/lib/ld-musl-x86_64.so.1", ""),
                     WRITES_IN_PROGRAM);
}

static void holds_every_write_of_static_programs(UNUSED void **state)
{
    static const char *const builds[] = { "writes-static", "writes-musl-static" };

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        const char *path = program(builds[i]);
        assert_int_equal(count_held_writes(path, path, ""), WRITES_IN_PROGRAM);
    }
}

static void holds_the_replies_of_servers(UNUSED void **state)
{
    static const char *const servers[] = { "../../servers/native", "../../servers/native-musl" };
    static const char request[] = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}\n";

    for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
        const char *path = program(servers[i]);
        assert_int_equal(count_held_writes(path, path, request), 1);
    }
}

static void holds_every_write_of_go(UNUSED void **state)
{
    const char *path = program("writes-go");

    assert_int_equal(count_held_writes(path, path, ""), 3);
}

static void keeps_other_calls_away_from_go_sites(UNUSED void **state)
{
    static const char *const builds[] = { "tls-stripped", "tls-pie", "tls-external" };

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        struct write_sites found = read_sites(program(builds[i]));
        assert_true(found.count > 0);
        assert_int_equal(found.missed, 0);
        assert_int_equal(found.sites[0].number.constant, SYS_write);
        for (size_t site = 0; site < found.count; site++)
            assert_false(found.sites[site].number.has_register);
    }
}

static void finds_none_where_libc_does_the_writing(UNUSED void **state)
{
    assert_int_equal(read_sites(program("writes")).count, 0);
    assert_int_equal(read_sites(SYSTEM_LIBRARIES "libssl.so").count, 0);
}

static void refuses_too_many_sites(UNUSED void **state)
{
    /* xor %edx,%edx; mov $1,%eax; syscall; ret */
    static const uint8_t wrapper[] = { 0x31, 0xd2, 0xb8, 1, 0, 0, 0, 0x0f, 0x05, 0xc3 };
    const char *path = program("writes-musl-static");
    AUTO(closep) int fd = copy_file(path);
    struct write_sites found = read_sites(path);

    lseek(fd, (off_t)found.sites[0].gate, SEEK_SET);
    for (size_t i = 0; i < WRITE_MAX_SITES + 2; i++)
        assert_int_equal(write(fd, wrapper, sizeof(wrapper)), sizeof(wrapper));
    assert_int_equal(write_sites_read(fd, &found), -E2BIG);
}

static void check_answer(int fd)
{
    struct write_sites found;
    uint64_t size = lseek(fd, 0, SEEK_END);

    int r = write_sites_read(fd, &found);
    assert_true(r == 0 || r == -ENOEXEC || r == -ENOTSUP || r == -E2BIG);
    for (size_t i = 0; r == 0 && i < found.count; i++)
        assert_true(found.sites[i].gate < size && found.sites[i].confirm < size);
}

static void survives_damaged_files(UNUSED void **state)
{
    const char *path = program("writes-musl-static");

    check_damaged_copies(path, read_sites(path).sites[0].gate, 40, check_answer);
    path = program("../../servers/strict-go");
    check_damaged_copies(path, read_sites(path).sites[0].gate, 80, check_answer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_every_write_of_shared_libraries),
        cmocka_unit_test(holds_every_write_of_static_programs),
        cmocka_unit_test(holds_the_replies_of_servers),
        cmocka_unit_test(holds_every_write_of_go),
        cmocka_unit_test(keeps_other_calls_away_from_go_sites),
        cmocka_unit_test(finds_none_where_libc_does_the_writing),
        cmocka_unit_test(refuses_too_many_sites),
        cmocka_unit_test(survives_damaged_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "supervisor/write_sites.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "supervisor/code_window.h"
#include "supervisor/go_symbols.h"
#include "supervisor/syscall_paths.h"

#define MAX_SYSCALLS 256 /* that may be writes */
#define MAX_EFFORT 2000000
#define MAX_CALL_OPCODES 8000000
#define BYTES_SEARCHED_PER_DECODE 512
#define MAX_GATE_DISTANCE 32 /* in instructions */
#define MAX_PUSH_DISTANCE 8

static const int write_numbers[] = { SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_pwritev2 };

/* All are too long for the compiler to inline, and take the call's first three arguments. */
static const struct {
    const char *name;
    int number;
} go_wrappers[] = {
    { "syscall.write", SYS_write },
    { "syscall.writev", SYS_writev },
    { "syscall.sendto", SYS_sendto },
    { "syscall.sendmsg", SYS_sendmsg },
    { "internal/poll.writev", SYS_writev },
    { "golang.org/x/sys/unix.write", SYS_write },
    { "golang.org/x/sys/unix.writev", SYS_writev },
    { "golang.org/x/sys/unix.sendto", SYS_sendto },
    { "golang.org/x/sys/unix.sendmsg", SYS_sendmsg },
    { "golang.org/x/sys/unix.pwritev2", SYS_pwritev2 },
};

struct candidate {
    uint64_t address;
    unsigned origins; /* of its number */
    bool has_site;
};

struct finder {
    struct disassembler code;
    struct address_range go_text;
    struct candidate candidates[MAX_SYSCALLS];
    size_t candidate_count;
    struct code_window window;
    struct syscall_paths paths;
    uint64_t callee; /* whose callers are being looked for */
    size_t call_opcodes;
    struct write_sites found;
};

static bool is_write_number(int64_t number)
{
    for (size_t i = 0; i < ARRAY_SIZE(write_numbers); i++)
        if (write_numbers[i] == number)
            return true;
    return false;
}

static struct write_value describe(struct machine_value value)
{
#define AT(name) offsetof(struct user_regs_struct, name)
    static const uint8_t offsets[MACHINE_REGISTERS] = {
        AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
        AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
    };
#undef AT
    bool has_register = value.base != ZYDIS_REGISTER_NONE;

    return (struct write_value){
        .constant = value.constant,
        .has_register = has_register,
        .register_offset = has_register ? offsets[value.base - ZYDIS_REGISTER_RAX] : 0,
        .is_int = value.is_int,
    };
}

/* The instruction that always runs next, if both can be probed; otherwise 0. */
static uint64_t confirm_for(struct disassembler *code, uint64_t gate)
{
    struct decoded first, second;

    if (!disassemble(code, gate, &first) || !decoded_can_be_probed(&first) ||
        first.flow == FLOW_BRANCH ||
        !disassemble_first(code, first.flow == FLOW_NEXT ? first.next : first.target, &second))
        return 0;
    return decoded_can_be_probed(&second) ? second.address : 0;
}

static int add_site(struct finder *finder, uint64_t gate, uint64_t confirm,
                    const struct machine_value values[SYSCALL_VALUES])
{
    if (finder->found.count == WRITE_MAX_SITES)
        return -E2BIG;
    finder->found.sites[finder->found.count++] = (struct write_site){
        .gate = elf_file_offset(finder->code.file, gate, PF_X),
        .confirm = elf_file_offset(finder->code.file, confirm, PF_X),
        .is_go = range_has(finder->go_text, gate),
        .number = describe(values[0]),
        .arguments = { describe(values[1]), describe(values[2]), describe(values[3]) },
    };
    return 0;
}

/* Takes the place of any site further along its paths. */
static int add_site_for_paths(struct finder *finder, uint64_t gate, uint64_t confirm)
{
    const struct syscall_paths *paths = &finder->paths;
    struct write_sites *found = &finder->found;

    for (size_t step = 0; step < paths->step_count; step++) {
        uint64_t offset = elf_file_offset(finder->code.file, paths->steps[step], PF_X);
        for (size_t i = found->count; i-- > 0;)
            if (found->sites[i].gate == offset)
                found->sites[i] = found->sites[--found->count];
    }
    for (size_t i = 0; i < finder->candidate_count; i++)
        finder->candidates[i].has_site |= syscall_paths_pass(paths, finder->candidates[i].address);
    return add_site(finder, gate, confirm, paths->values);
}

static int find_go_sites(struct finder *finder)
{
    const char *names[ARRAY_SIZE(go_wrappers)];
    struct address_range ranges[ARRAY_SIZE(go_wrappers)] = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(go_wrappers); i++)
        names[i] = go_wrappers[i].name;
    int r = go_symbols_find(finder->code.file, names, ARRAY_SIZE(names), ranges, &finder->go_text);
    if (r == -ENOENT)
        return 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(go_wrappers); i++) {
        const struct machine_value values[SYSCALL_VALUES] = {
            { .constant = go_wrappers[i].number },
            { .base = ZYDIS_REGISTER_RAX },
            { .base = ZYDIS_REGISTER_RBX },
            { .base = ZYDIS_REGISTER_RCX },
        };
        struct decoded gate;
        if (!ranges[i].start)
            continue;
        if (go_function_body(&finder->code, ranges[i].start, &gate) &&
            confirm_for(&finder->code, gate.address) == gate.next)
            r = add_site(finder, gate.address, gate.next, values);
        else
            finder->found.missed++;
    }
    return r;
}

static int check_effort(const struct finder *finder)
{
    return finder->code.effort > MAX_EFFORT ? -E2BIG : 0;
}

static int note_syscall(uint64_t address, void *context)
{
    struct finder *finder = context;

    finder->code.effort++;
    if (range_has(finder->go_text, address) ||
        !code_window_read(&finder->window, &finder->code, address))
        return check_effort(finder);
    unsigned origins = code_window_trace_rax(&finder->window, is_write_number);
    if (origins && finder->candidate_count == MAX_SYSCALLS)
        return -E2BIG;
    if (origins)
        finder->candidates[finder->candidate_count++] =
            (struct candidate){ address, origins, false };
    return check_effort(finder);
}

static bool is_followed_by_call(struct disassembler *code, uint64_t address)
{
    struct decoded instruction = { .next = address };

    for (size_t i = 0; i < MAX_PUSH_DISTANCE && instruction.flow == FLOW_NEXT; i++)
        if (!disassemble(code, instruction.next, &instruction))
            return false;
    return instruction.flow == FLOW_CALL;
}

/* Since 2.41, glibc's wrappers push the number and call a stub that reads and waits share. */
static int try_push(uint64_t address, void *context)
{
    struct finder *finder = context;
    const struct machine_value *number = &finder->paths.values[0];

    if (!is_followed_by_call(&finder->code, address) ||
        !syscall_paths_follow(&finder->code, address, CALLS_ENTERED, &finder->paths) ||
        number->base != ZYDIS_REGISTER_NONE || !is_write_number(number->constant) ||
        !code_window_read(&finder->window, &finder->code, address))
        return check_effort(finder);

    /* A number that the callee set for itself belongs to a site in the callee. */
    for (size_t i = 0; i < finder->candidate_count; i++)
        if ((finder->candidates[i].origins & ORIGIN_WANTED) &&
            syscall_paths_pass(&finder->paths, finder->candidates[i].address))
            return check_effort(finder);
    uint64_t confirm = confirm_for(&finder->code, address);
    finder->found.missed += !confirm;
    return confirm ? add_site_for_paths(finder, address, confirm) : check_effort(finder);
}

static int find_pushes(struct finder *finder)
{
    unsigned origins = 0;
    int r = 0;

    for (size_t i = 0; i < finder->candidate_count; i++)
        origins |= finder->candidates[i].origins;
    for (size_t i = 0; r == 0 && (origins & ORIGIN_STACK) && i < ARRAY_SIZE(write_numbers); i++) {
        int number = write_numbers[i];
        bool is_short = number <= INT8_MAX;
        const uint8_t push[] = { is_short ? 0x6a : 0x68, number & 0xff, number >> 8, 0, 0 };
        r = elf_file_search(finder->code.file, PF_X, push, is_short ? 2 : sizeof(push), try_push,
                            finder);
    }
    return r;
}

static bool is_only_way_in(const struct finder *finder, size_t gate)
{
    const struct code_window *window = &finder->window;

    for (size_t to = 0; to < window->count; to++) {
        if (to == gate || !syscall_paths_pass(&finder->paths, window->instructions[to].address))
            continue;
        for (size_t from = 0; (from = code_window_source(window, from, to)) < window->count; from++)
            if (!syscall_paths_pass(&finder->paths, window->instructions[from].address))
                return false;
    }
    return true;
}

static bool leads_only_to_syscalls(struct finder *finder, size_t gate)
{
    return syscall_paths_follow(&finder->code, finder->window.instructions[gate].address,
                                CALLS_SKIPPED, &finder->paths) &&
           !finder->paths.strays && is_only_way_in(finder, gate);
}

static int try_caller(uint64_t address, void *context)
{
    struct finder *finder = context;
    struct text bytes = disassembler_peek(&finder->code, address);
    int32_t distance;

    if (++finder->call_opcodes > MAX_CALL_OPCODES)
        return -E2BIG;
    if (bytes.len < 1 + sizeof(distance))
        return 0;
    memcpy(&distance, bytes.ptr + 1, sizeof(distance));
    if (address + 1 + sizeof(distance) + distance != finder->callee)
        return 0;

    uint64_t confirm = confirm_for(&finder->code, address);
    if (confirm && syscall_paths_follow(&finder->code, address, CALLS_ENTERED, &finder->paths))
        return add_site_for_paths(finder, address, confirm);
    finder->found.missed++;
    return check_effort(finder);
}

/* For a function with room for a confirm alone, as glibc's __write_nocancel(). */
static int find_callers(struct finder *finder, uint64_t function)
{
    static const uint8_t call = 0xe8, jump = 0xe9;

    finder->callee = function;
    finder->code.effort += finder->code.file->size / BYTES_SEARCHED_PER_DECODE;
    int r = check_effort(finder);
    if (r == 0)
        r = elf_file_search(finder->code.file, PF_X, &call, 1, try_caller, finder);
    return r < 0 ? r : elf_file_search(finder->code.file, PF_X, &jump, 1, try_caller, finder);
}

/* Never into what may be another function, which this one's callers do not pass. */
static bool can_move_back(const struct code_window *window, size_t index)
{
    if (index == 0 || window->center - index == MAX_GATE_DISTANCE)
        return false;
    const struct window_instruction *previous = &window->instructions[index - 1];
    return previous->falls_through && !previous->may_be_last;
}

static bool may_write(const struct candidate *candidate, const struct machine_value values[])
{
    if (values[0].base == ZYDIS_REGISTER_NONE)
        return is_write_number(values[0].constant);
    if (candidate->origins & ORIGIN_WANTED)
        return true;
    /* A stub that takes any number makes up none of the arguments. */
    for (size_t i = 1; i < SYSCALL_VALUES; i++)
        if (values[i].base == ZYDIS_REGISTER_NONE)
            return false;
    return true;
}

/* The nearest, so that as little as possible can happen between the gate and the call. */
static int find_gate(struct finder *finder, const struct candidate *candidate)
{
    const struct code_window *window = &finder->window;

    if (!code_window_read(&finder->window, &finder->code, candidate->address))
        return -ENOEXEC;
    size_t gate = window->center;
    while (can_move_back(window, gate)) {
        uint64_t address = window->instructions[--gate].address;
        uint64_t confirm = confirm_for(&finder->code, address);
        if (confirm && leads_only_to_syscalls(finder, gate))
            return may_write(candidate, finder->paths.values)
                       ? add_site_for_paths(finder, address, confirm)
                       : check_effort(finder);
    }
    if ((candidate->origins & ORIGIN_WANTED) && leads_only_to_syscalls(finder, gate))
        return find_callers(finder, window->instructions[gate].address);
    return check_effort(finder);
}

static int find_native_sites(struct finder *finder)
{
    static const uint8_t syscall[] = { 0x0f, 0x05 };

    int r =
        elf_file_search(finder->code.file, PF_X, syscall, sizeof(syscall), note_syscall, finder);
    if (r == 0)
        r = find_pushes(finder);
    for (size_t i = 0; r == 0 && i < finder->candidate_count; i++)
        if (!finder->candidates[i].has_site)
            r = find_gate(finder, &finder->candidates[i]);
    for (size_t i = 0; i < finder->candidate_count; i++)
        finder->found.missed +=
            !finder->candidates[i].has_site && (finder->candidates[i].origins & ORIGIN_WANTED);
    return r;
}

int write_sites_read(int fd, struct write_sites *ret)
{
    AUTO(elf_file_close) struct elf_file file = { 0 };
    AUTO(freep) struct finder *finder = calloc(1, sizeof(*finder));

    if (!finder)
        return -ENOMEM;
    finder->code.file = &file;
    int r = elf_file_open(&file, fd);
    if (r == 0)
        r = find_go_sites(finder);
    if (r == 0)
        r = find_native_sites(finder);
    if (r == 0)
        *ret = finder->found;
    return r == -EFBIG ? -E2BIG : r;
}

#include "supervisor/syscall_paths.h"

static bool note_syscall(struct syscall_paths *paths, const struct machine_state *state,
                         uint64_t address)
{
    static const ZydisRegister registers[SYSCALL_VALUES] = {
        ZYDIS_REGISTER_RAX,
        ZYDIS_REGISTER_RDI,
        ZYDIS_REGISTER_RSI,
        ZYDIS_REGISTER_RDX,
    };

    for (size_t i = 0; i < SYSCALL_VALUES; i++) {
        struct machine_value value = machine_register(state, registers[i]);
        struct machine_value *agreed = &paths->values[i];
        if (!value.known ||
            (agreed->known && (agreed->base != value.base || agreed->constant != value.constant)))
            return false;
        value.is_int |= agreed->is_int;
        *agreed = value;
    }
    for (size_t i = 0; i < paths->syscall_count; i++)
        if (paths->syscalls[i] == address)
            return true;
    if (paths->syscall_count == PATHS_MAX_SYSCALLS)
        return false;
    paths->syscalls[paths->syscall_count++] = address;
    return true;
}

static bool follow(struct disassembler *code, uint64_t address, enum call_handling calls,
                   struct machine_state state, struct syscall_paths *paths)
{
    struct decoded instruction;

    while (paths->step_count < PATHS_MAX_STEPS && disassemble(code, address, &instruction)) {
        paths->steps[paths->step_count++] = address;
        if (instruction.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
            return note_syscall(paths, &state, address);

        if (instruction.flow == FLOW_CALL && calls == CALLS_SKIPPED) {
            machine_skip_call(&state);
            address = instruction.next;
            continue;
        }
        machine_step(&state, &instruction);
        if (instruction.flow == FLOW_BRANCH && !follow(code, instruction.next, calls, state, paths))
            return false;
        address = instruction.flow == FLOW_NEXT ? instruction.next : instruction.target;
    }
    paths->strays = true;
    return true;
}

bool syscall_paths_follow(struct disassembler *code, uint64_t start, enum call_handling calls,
                          struct syscall_paths *ret)
{
    struct machine_state state;

    *ret = (struct syscall_paths){ 0 };
    machine_start(&state);
    return follow(code, start, calls, state, ret) && ret->syscall_count > 0;
}

bool syscall_paths_pass(const struct syscall_paths *paths, uint64_t address)
{
    for (size_t i = 0; i < paths->step_count; i++)
        if (paths->steps[i] == address)
            return true;
    return false;
}

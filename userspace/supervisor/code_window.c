#include "supervisor/code_window.h"

#include "supervisor/machine_state.h"

#define GLANCE_BYTES 64
#define MAX_TRACE_STEPS 1024
#define COMPARISONS_PER_DECODE 128
#define DECODES_PER_LOOKUP 32

/* Decoding that starts inside an instruction falls into step within a few. */
static bool lands_on(struct disassembler *code, uint64_t from, uint64_t address)
{
    struct decoded instruction;

    while (from < address)
        from = disassemble_flow(code, from, &instruction) ? instruction.next : from + 1;
    return from == address;
}

static bool is_jumped_to(const struct code_window *window, uint64_t address)
{
    for (size_t i = 0; i < window->count; i++)
        if (window->instructions[i].target == address)
            return true;
    return false;
}

static void mark_padding(struct code_window *window)
{
    for (size_t i = 1; i < window->count; i++) {
        struct window_instruction *instruction = &window->instructions[i];
        instruction->may_be_last |= instruction->is_nop && instruction[-1].may_be_last;
        if (instruction->is_nop && !instruction[-1].falls_through &&
            !is_jumped_to(window, instruction->address))
            instruction->falls_through = false;
    }
}

bool code_window_read(struct code_window *window, struct disassembler *code, uint64_t address)
{
    struct address_range range = { 0, UINT64_MAX };
    struct decoded instruction;

    code->effort += DECODES_PER_LOOKUP;
    elf_file_function_at(code->file, address, &range);
    uint64_t before = MIN(address - range.start, WINDOW_REACH_BYTES);
    uint64_t end = address + MIN(range.end - address, WINDOW_REACH_BYTES);
    /* Most places are ruled out for much less than a whole window costs. */
    if (before > GLANCE_BYTES && !lands_on(code, address - GLANCE_BYTES, address) &&
        !lands_on(code, address - GLANCE_BYTES - 1, address))
        return false;

    window->code = code;
    window->count = 0;
    window->starts_at_entry = address - before == range.start;
    window->center = SIZE_MAX;
    for (uint64_t at = address - before; at < end; window->count++) {
        struct window_instruction *kept = &window->instructions[window->count];
        *kept = (struct window_instruction){ .address = at, .flow = FLOW_TRAP };
        if (!disassemble_flow(code, at++, &instruction))
            continue;
        if (instruction.address == address)
            window->center = window->count;
        kept->target = instruction.target;
        kept->flow = instruction.flow;
        kept->is_nop = instruction.info.mnemonic == ZYDIS_MNEMONIC_NOP;
        kept->may_be_last =
            kept->flow == FLOW_CALL || instruction.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL;
        kept->falls_through =
            kept->flow == FLOW_NEXT || kept->flow == FLOW_CALL || kept->flow == FLOW_BRANCH;
        at = instruction.next;
    }
    mark_padding(window);
    return window->center != SIZE_MAX;
}

size_t code_window_source(const struct code_window *window, size_t from, size_t to)
{
    const struct window_instruction *all = window->instructions;

    window->code->effort += (window->count - from) / COMPARISONS_PER_DECODE;
    while (from < window->count && all[from].target != all[to].address &&
           !(from + 1 == to && all[from].falls_through))
        from++;
    return from;
}

struct trace {
    const struct code_window *window;
    bool (*is_wanted)(int64_t);
    uint16_t asked[WINDOW_MAX_INSTRUCTIONS]; /* a bit for each register */
    size_t steps;
};

static unsigned trace_before(struct trace *trace, size_t index, ZydisRegister name);

static bool is_argument(ZydisRegister name)
{
    return name == ZYDIS_REGISTER_RDI || name == ZYDIS_REGISTER_RSI || name == ZYDIS_REGISTER_RDX ||
           name == ZYDIS_REGISTER_RCX || name == ZYDIS_REGISTER_R8 || name == ZYDIS_REGISTER_R9;
}

static unsigned trace_after(struct trace *trace, size_t index, ZydisRegister name)
{
    struct decoded instruction;
    struct machine_state state;

    if (!disassemble(trace->window->code, trace->window->instructions[index].address, &instruction))
        return 0;
    if (instruction.flow == FLOW_CALL || instruction.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
        if (name == ZYDIS_REGISTER_RAX)
            return 0;
        /* A call seldom keeps an argument: more likely it never returns, and ends a function. */
        if (instruction.flow == FLOW_CALL && is_argument(name))
            return (trace_before(trace, index, name) & ORIGIN_WANTED) |
                   (trace->window->starts_at_entry ? 0 : ORIGIN_CALLER);
    }

    machine_start(&state);
    machine_step(&state, &instruction);
    struct machine_value value = machine_register(&state, name);
    if (!value.known) {
        const ZydisDecodedOperand *from = &instruction.operands[1];
        bool from_stack = instruction.info.mnemonic == ZYDIS_MNEMONIC_MOV &&
                          (operand_is_based_on(from, ZYDIS_REGISTER_RSP) ||
                           operand_is_based_on(from, ZYDIS_REGISTER_RBP));
        return from_stack ? ORIGIN_STACK : 0;
    }
    if (value.base == ZYDIS_REGISTER_NONE)
        return trace->is_wanted(value.constant) ? ORIGIN_WANTED : 0;
    return value.constant == 0 ? trace_before(trace, index, value.base) : 0;
}

static unsigned trace_before(struct trace *trace, size_t index, ZydisRegister name)
{
    const struct code_window *window = trace->window;
    uint16_t bit = 1U << (name - ZYDIS_REGISTER_RAX);
    unsigned origins = 0;
    bool is_entry = !window->starts_at_entry || index == 0;

    if ((trace->asked[index] & bit) || ++trace->steps > MAX_TRACE_STEPS)
        return 0;
    trace->asked[index] |= bit;
    for (size_t from = 0; (from = code_window_source(window, from, index)) < window->count;
         from++) {
        origins |= trace_after(trace, from, name);
        if (index > 0 && (from + 1 == index || window->instructions[from].flow == FLOW_BRANCH))
            is_entry = false;
    }
    return origins | (is_entry && is_argument(name) ? ORIGIN_CALLER : 0);
}

unsigned code_window_trace_rax(const struct code_window *window, bool (*is_wanted)(int64_t))
{
    struct trace trace = { .window = window, .is_wanted = is_wanted };

    return trace_before(&trace, window->center, ZYDIS_REGISTER_RAX);
}

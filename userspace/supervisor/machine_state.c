#include "supervisor/machine_state.h"

static const struct machine_value unknown = { 0 };

static size_t index_of(ZydisRegister name)
{
    return (size_t)whole_register(name) - ZYDIS_REGISTER_RAX;
}

void machine_start(struct machine_state *state)
{
    state->slot_count = 0;
    for (size_t i = 0; i < MACHINE_REGISTERS; i++)
        state->registers[i] =
            (struct machine_value){ .known = true, .base = ZYDIS_REGISTER_RAX + i };
}

struct machine_value machine_register(const struct machine_state *state, ZydisRegister name)
{
    return index_of(name) < MACHINE_REGISTERS ? state->registers[index_of(name)] : unknown;
}

static void set_register(struct machine_state *state, ZydisRegister name,
                         struct machine_value value)
{
    if (index_of(name) < MACHINE_REGISTERS)
        state->registers[index_of(name)] = value;
}

static struct machine_value plus(struct machine_value value, int64_t amount)
{
    value.constant = (int64_t)((uint64_t)value.constant + (uint64_t)amount);
    return value;
}

static struct machine_value cut(struct machine_value value, size_t bits)
{
    value.is_int |= bits == 32;
    return bits == 32 || bits == 64 ? value : unknown;
}

static struct machine_value address_of(const struct machine_state *state,
                                       const ZydisDecodedOperand *memory)
{
    if (!operand_is_based_on(memory, memory->mem.base))
        return unknown;
    return plus(machine_register(state, memory->mem.base), memory->mem.disp.value);
}

static bool is_on_stack(struct machine_value address)
{
    return address.known && !address.is_int && address.base == ZYDIS_REGISTER_RSP &&
           address.constant > INT32_MIN && address.constant < INT32_MAX;
}

static struct machine_value load(const struct machine_state *state, struct machine_value address)
{
    for (size_t i = 0; is_on_stack(address) && i < state->slot_count; i++)
        if (state->slots[i].offset == address.constant)
            return state->slots[i].value;
    return unknown;
}

/* Compilers reach the slots that they spill to only from the stack or frame pointer. */
static void store(struct machine_state *state, struct machine_value address, size_t bits,
                  struct machine_value value)
{
    if (!is_on_stack(address))
        return;
    for (size_t i = state->slot_count; i-- > 0;) {
        struct machine_slot *slot = &state->slots[i];
        if (slot->offset < address.constant + (int64_t)bits / 8 &&
            address.constant < slot->offset + (slot->value.is_int ? 4 : 8))
            *slot = state->slots[--state->slot_count];
    }
    if (value.known && state->slot_count < MACHINE_MAX_SLOTS)
        state->slots[state->slot_count++] = (struct machine_slot){ address.constant, value };
}

static struct machine_value get(const struct machine_state *state,
                                const ZydisDecodedOperand *operand)
{
    switch (operand->type) {
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
        return (struct machine_value){ .known = true, .constant = operand->imm.value.s };
    case ZYDIS_OPERAND_TYPE_REGISTER:
        return cut(machine_register(state, operand->reg.value), operand->size);
    case ZYDIS_OPERAND_TYPE_MEMORY:
        return cut(load(state, address_of(state, operand)), operand->size);
    default:
        return unknown;
    }
}

static void set(struct machine_state *state, const ZydisDecodedOperand *operand,
                struct machine_value value)
{
    value = cut(value, operand->size);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        set_register(state, operand->reg.value, value);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        store(state, address_of(state, operand), operand->size, value);
}

static void push(struct machine_state *state, struct machine_value value)
{
    struct machine_value top = plus(machine_register(state, ZYDIS_REGISTER_RSP), -8);

    set_register(state, ZYDIS_REGISTER_RSP, top);
    store(state, top, 64, value);
}

static bool step_exactly(struct machine_state *state, const struct decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = &instruction->operands[1];
    struct machine_value top = machine_register(state, ZYDIS_REGISTER_RSP);

    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        set(state, to, get(state, from));
        return true;
    case ZYDIS_MNEMONIC_LEA:
        set(state, to, address_of(state, from));
        return true;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        int sign = instruction->info.mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1;
        set(state, to, plus(get(state, to), sign * from->imm.value.s));
        return true;
    case ZYDIS_MNEMONIC_XOR:
        if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || from->type != to->type ||
            from->reg.value != to->reg.value)
            return false;
        set(state, to, (struct machine_value){ .known = true });
        return true;
    case ZYDIS_MNEMONIC_PUSH:
        push(state, get(state, to));
        return true;
    case ZYDIS_MNEMONIC_CALL:
        push(state, unknown);
        return true;
    case ZYDIS_MNEMONIC_POP:
        set_register(state, ZYDIS_REGISTER_RSP, plus(top, 8));
        set(state, to, load(state, top));
        return true;
    default:
        return false;
    }
}

void machine_step(struct machine_state *state, const struct decoded *instruction)
{
    if (step_exactly(state, instruction))
        return;
    for (size_t i = 0; i < instruction->info.operand_count; i++)
        if (instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            set(state, &instruction->operands[i], unknown);
}

void machine_skip_call(struct machine_state *state)
{
    static const ZydisRegister scratch[] = {
        ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_RDX,
        ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_R8,
        ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R11,
    };

    for (size_t i = 0; i < ARRAY_SIZE(scratch); i++)
        set_register(state, scratch[i], unknown);
}

#include "supervisor/cheap_probes.h"

#include "base/macro.h"
#include "supervisor/disassembler.h"
#include "supervisor/instruction.h"

#define MAX_SLIDE 6 /* instructions */

static bool decode(int fd, uint64_t offset, struct decoded *ret)
{
    char bytes[INSTRUCTION_MAX_BYTES];
    ssize_t len = pread(fd, bytes, sizeof(bytes), (off_t)offset);

    return len > 0 && disassemble_bytes((struct text){ bytes, len }, offset, ret);
}

/* Other than to spill a register to the stack. */
static bool uses_memory(const struct decoded *instruction)
{
    for (size_t i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) ||
             !operand_is_based_on(operand, ZYDIS_REGISTER_RSP)))
            return true;
    }
    return false;
}

/* The gate knows a call by its registers, so it moves past nothing that changes one. */
static bool is_comparison(const struct decoded *instruction)
{
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_CMP ||
           instruction->info.mnemonic == ZYDIS_MNEMONIC_TEST;
}

static bool is_harmless(const struct decoded *instruction)
{
    ZydisMnemonic mnemonic = instruction->info.mnemonic;

    return (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_SUB ||
            mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_XOR ||
            is_comparison(instruction)) &&
           !uses_memory(instruction);
}

/* Not loop and jrcxz, which are branches too. */
static bool is_emulated(const struct decoded *instruction)
{
    uint8_t opcode = instruction->info.opcode;

    return instruction->target && (opcode < 0xe0 || opcode > 0xe3) &&
           instruction->info.raw.prefix_count == 0 &&
           instruction->info.mnemonic != ZYDIS_MNEMONIC_XBEGIN;
}

/* Returns 0 if that path has no place for one. */
static uint64_t find_confirm(int fd, uint64_t offset)
{
    struct decoded first, instruction;

    if (!decode(fd, offset, &first) || !decoded_can_be_probed(&first))
        return 0;
    instruction = first;
    for (size_t i = 0; i < MAX_SLIDE && is_harmless(&instruction); i++)
        if (!decode(fd, instruction.next, &instruction))
            return offset;
    return is_emulated(&instruction) ? instruction.address : offset;
}

bool cheap_probes_find(int fd, uint64_t offset, bool guards_input, struct cheap_probes *ret)
{
    struct decoded comparison, branch;

    if (!decode(fd, offset, &comparison) || !is_comparison(&comparison) ||
        (guards_input && uses_memory(&comparison)) || !decode(fd, comparison.next, &branch) ||
        branch.flow != FLOW_BRANCH || !is_emulated(&branch) || branch.target <= branch.address)
        return false;
    *ret =
        (struct cheap_probes){ branch.address,
                               { find_confirm(fd, branch.next), find_confirm(fd, branch.target) } };
    return ret->confirms[0] && ret->confirms[1];
}

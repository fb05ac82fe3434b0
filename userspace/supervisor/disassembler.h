/* Decodes the x86-64 instructions of an ELF file. */
#pragma once

#include <Zydis/Zydis.h>

#include "base/text.h"
#include "supervisor/elf_file.h"

/* Needs only `file` to be set. */
struct disassembler {
    const struct elf_file *file;
    struct address_range cached;
    uint8_t cache[4 * KIB];
    size_t effort; /* instructions decoded, or work worth as much, for callers that limit it */
};

enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_BRANCH, /* to the target or to the next */
    FLOW_JUMP,
    FLOW_RETURN,
    FLOW_TRAP,
};

struct decoded {
    uint64_t address, next;
    enum flow flow;
    uint64_t target; /* of a direct call or jump, or else 0 */
    uint64_t slot;   /* of one through a word at a fixed address, or else 0 */
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* The bytes from `address` on: enough for an instruction, unless the code ends. Valid until the
 * next call on `code`. */
struct text disassembler_peek(struct disassembler *code, uint64_t address);

/* False unless there is an instruction at `address`, in an executable segment. */
bool disassemble(struct disassembler *code, uint64_t address, struct decoded *ret);
bool disassemble_bytes(struct text bytes, uint64_t address, struct decoded *ret);

/* Faster: leaves out `operands` and `slot`. */
bool disassemble_flow(struct disassembler *code, uint64_t address, struct decoded *ret);

/* Of a function, past an `endbr64`, which newer kernels do not probe. */
bool disassemble_first(struct disassembler *code, uint64_t function, struct decoded *ret);

/* The 64-bit register that `part` belongs to. */
ZydisRegister whole_register(ZydisRegister part);

bool decoded_changes(const struct decoded *instruction, ZydisRegister whole);

/* Whether an operand is at a fixed distance from the register `base`. */
bool operand_is_based_on(const ZydisDecodedOperand *operand, ZydisRegister base);

/* By how much it lowers the stack pointer. False if it changes it by what cannot be told. */
bool decoded_stack_growth(const struct decoded *instruction, int64_t *ret);

/* Whether every kernel that we support takes a uprobe on it. */
bool decoded_can_be_probed(const struct decoded *instruction);

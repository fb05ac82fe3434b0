#include "supervisor/instruction.h"

#include <Zydis/Zydis.h>
#include <errno.h>

int instruction_successors(struct text code, uint64_t address, struct successors *ret)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.ptr, code.len, &instruction)))
        return -ENOTSUP;

    uint64_t next = address + instruction.length;
    uint64_t target = next + (uint64_t)instruction.raw.imm[0].value.s;
    switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_RET:
        *ret = (struct successors){ .returns = true };
        return 0;
    case ZYDIS_CATEGORY_COND_BR:
        *ret = (struct successors){ .count = 2, .addresses = { next, target } };
        return 0;
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_CALL:
        if (!instruction.raw.imm[0].is_relative)
            return -ENOTSUP;
        *ret = (struct successors){ .count = 1, .addresses = { target } };
        return 0;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return -ENOTSUP;
    default:
        *ret = (struct successors){ .count = 1, .addresses = { next } };
        return 0;
    }
}

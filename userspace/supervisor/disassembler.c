#include "supervisor/disassembler.h"

#include <string.h>

static enum flow flow_of(const ZydisDecodedInstruction *info)
{
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_TRAP;
    default:
        return info->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
    }
}

struct text disassembler_peek(struct disassembler *code, uint64_t address)
{
    if (!range_has(code->cached, address) ||
        code->cached.end - address < ZYDIS_MAX_INSTRUCTION_LENGTH) {
        if (!elf_file_offset(code->file, address, PF_X))
            return TEXT("");
        size_t len = elf_file_read(code->file, address, code->cache, sizeof(code->cache));
        code->cached = (struct address_range){ address, address + len };
    }
    return (struct text){ (const char *)code->cache + (address - code->cached.start),
                          code->cached.end - address };
}

static bool decode(struct text bytes, uint64_t address, bool with_operands, struct decoded *ret)
{
    ZydisDecodedInstruction *info = &ret->info;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            with_operands
                ? ZydisDecoderDecodeFull(&decoder, bytes.ptr, bytes.len, info, ret->operands)
                : ZydisDecoderDecodeInstruction(&decoder, NULL, bytes.ptr, bytes.len, info)))
        return false;

    ret->address = address;
    ret->next = address + info->length;
    ret->flow = flow_of(info);
    ret->target = info->raw.imm[0].is_relative ? ret->next + info->raw.imm[0].value.u : 0;
    ret->slot = 0;
    return true;
}

bool disassemble_flow(struct disassembler *code, uint64_t address, struct decoded *ret)
{
    code->effort++;
    return decode(disassembler_peek(code, address), address, false, ret);
}

bool disassemble(struct disassembler *code, uint64_t address, struct decoded *ret)
{
    code->effort++;
    return disassemble_bytes(disassembler_peek(code, address), address, ret);
}

bool disassemble_bytes(struct text bytes, uint64_t address, struct decoded *ret)
{
    if (!decode(bytes, address, true, ret))
        return false;
    if ((ret->flow == FLOW_CALL || ret->flow == FLOW_JUMP) &&
        operand_is_based_on(&ret->operands[0], ZYDIS_REGISTER_RIP))
        ret->slot = ret->next + (uint64_t)ret->operands[0].mem.disp.value;
    return true;
}

bool disassemble_first(struct disassembler *code, uint64_t function, struct decoded *ret)
{
    return disassemble(code, function, ret) &&
           (ret->info.mnemonic != ZYDIS_MNEMONIC_ENDBR64 || disassemble(code, ret->next, ret));
}

ZydisRegister whole_register(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

bool decoded_changes(const struct decoded *instruction, ZydisRegister whole)
{
    for (size_t i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
            whole_register(operand->reg.value) == whole)
            return true;
    }
    return false;
}

bool operand_is_based_on(const ZydisDecodedOperand *operand, ZydisRegister base)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
           operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.segment != ZYDIS_REGISTER_FS &&
           operand->mem.segment != ZYDIS_REGISTER_GS;
}

bool decoded_stack_growth(const struct decoded *instruction, int64_t *ret)
{
    const ZydisDecodedOperand *amount = &instruction->operands[1];

    *ret = 0;
    if (instruction->flow == FLOW_CALL || !decoded_changes(instruction, ZYDIS_REGISTER_RSP))
        return true;
    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        *ret = 8;
        return true;
    case ZYDIS_MNEMONIC_POP:
        *ret = -8;
        return true;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADD:
        if (amount->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        *ret = amount->imm.value.s * (instruction->info.mnemonic == ZYDIS_MNEMONIC_SUB ? 1 : -1);
        return true;
    default:
        return false;
    }
}

bool decoded_can_be_probed(const struct decoded *instruction)
{
    /* is_prefix_bad() in arch/x86/kernel/uprobes.c: four segments, and lock. */
    static const uint8_t bad_prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0xf0 };
    const ZydisDecodedInstruction *info = &instruction->info;

    for (size_t i = 0; i < info->raw.prefix_count; i++)
        if (memchr(bad_prefixes, info->raw.prefixes[i].value, sizeof(bad_prefixes)))
            return false;
    return info->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && instruction->flow != FLOW_TRAP &&
           info->mnemonic != ZYDIS_MNEMONIC_ENDBR64 &&
           info->meta.category != ZYDIS_CATEGORY_SYSCALL &&
           info->meta.category != ZYDIS_CATEGORY_INTERRUPT &&
           info->meta.category != ZYDIS_CATEGORY_IO &&
           !(info->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED);
}

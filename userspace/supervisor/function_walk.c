#include "supervisor/function_walk.h"

bool function_walk_reached(const struct function_walk *walk, uint64_t address)
{
    for (size_t i = 0; i < walk->count; i++)
        if (walk->addresses[i] == address)
            return true;
    return false;
}

static bool reach(struct function_walk *walk, uint64_t address)
{
    if (function_walk_reached(walk, address))
        return true;
    if (walk->count == WALK_MAX_INSTRUCTIONS)
        return false;
    walk->addresses[walk->count++] = address;
    return true;
}

/* Only its place at the very end tells that a call, as of __stack_chk_fail(), never returns. */
static bool reach_after_call(struct disassembler *code, struct address_range part,
                             const struct decoded *call, struct function_walk *walk)
{
    if (!range_has(part, call->address) && !elf_file_function_at(code->file, call->address, &part))
        return false;
    return !range_has(part, call->next) || reach(walk, call->next);
}

static bool reach_successors(struct disassembler *code, struct address_range function,
                             const struct decoded *instruction, struct function_walk *walk)
{
    switch (instruction->flow) {
    case FLOW_NEXT:
        return instruction->next != function.end && reach(walk, instruction->next);
    case FLOW_CALL:
        return reach_after_call(code, function, instruction, walk);
    case FLOW_BRANCH:
        return reach(walk, instruction->next) && reach(walk, instruction->target);
    case FLOW_JUMP:
        return instruction->target && reach(walk, instruction->target);
    default:
        return true;
    }
}

bool function_walk(struct disassembler *code, struct address_range function,
                   struct function_walk *ret)
{
    struct decoded instruction;

    ret->addresses[0] = function.start;
    ret->count = 1;
    for (size_t i = 0; i < ret->count; i++)
        if (!disassemble(code, ret->addresses[i], &instruction) ||
            !reach_successors(code, function, &instruction, ret))
            return false;
    return true;
}

#include <errno.h>

#include "supervisor/go_symbols.h"
#include "supervisor/tls_finders.h"

#define MAX_FUNCTION_BYTES (16 * KIB)
/* The slots that the caller keeps for spilled arguments, from the return address. */
#define RECEIVER_SLOT 8
#define BUFFER_SLOT 16
#define SLOTS_END 24

/* In the order of enum tls_function_id. */
static const char *const names[TLS_FUNCTIONS - TLS_GO_READ] = {
    "crypto/tls.(*Conn).Read",
    "crypto/tls.(*Conn).Write",
    "crypto/tls.(*Conn).Close",
    "crypto/tls.(*serverHandshakeState).processClientHello",
    "crypto/tls.(*serverHandshakeStateTLS13).processClientHello",
};

static bool spills(const struct decoded *instruction, ZydisRegister argument, int64_t offset)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = &instruction->operands[1];

    return instruction->info.mnemonic == ZYDIS_MNEMONIC_MOV &&
           operand_is_based_on(to, ZYDIS_REGISTER_RSP) && to->mem.disp.value == offset &&
           from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == argument;
}

/* Before any branch, so on every path. Leaves `instruction` at the later of the two spills. */
static bool find_spills(struct disassembler *code, struct address_range function,
                        struct decoded *instruction, int64_t *ret_frame_size)
{
    bool has_receiver = false, has_buffer = false;
    int64_t frame_size = 0, growth;

    while (!has_receiver || !has_buffer) {
        if (instruction->flow != FLOW_NEXT || !decoded_stack_growth(instruction, &growth) ||
            (!has_receiver && decoded_changes(instruction, ZYDIS_REGISTER_RAX)) ||
            (!has_buffer && decoded_changes(instruction, ZYDIS_REGISTER_RBX)) ||
            !range_has(function, instruction->next) ||
            !disassemble(code, instruction->next, instruction))
            return false;
        frame_size += growth;
        has_receiver |= spills(instruction, ZYDIS_REGISTER_RAX, frame_size + RECEIVER_SLOT);
        has_buffer |= spills(instruction, ZYDIS_REGISTER_RBX, frame_size + BUFFER_SLOT);
    }
    *ret_frame_size = frame_size;
    return true;
}

static bool overwrites_slots(const struct decoded *instruction, int64_t frame_size)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];

    return instruction->info.operand_count > 0 && operand_is_based_on(to, ZYDIS_REGISTER_RSP) &&
           (to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
           to->mem.disp.value < frame_size + SLOTS_END &&
           to->mem.disp.value + to->size / 8 > frame_size + RECEIVER_SLOT;
}

/* In address order: Go keeps data out of its code, and no jump leads to the `ret` that follows a
 * recovered panic. */
static const char *find_returns(struct disassembler *code, struct address_range function,
                                struct decoded *instruction, struct tls_function *ret)
{
    int64_t frame_size;

    if (function.end - function.start > MAX_FUNCTION_BYTES)
        return "Go's Read is too long";
    if (!find_spills(code, function, instruction, &frame_size))
        return "Go's Read does not keep its arguments on the stack";
    while (range_has(function, instruction->next)) {
        if (!disassemble(code, instruction->next, instruction) ||
            (instruction->flow == FLOW_JUMP && !range_has(function, instruction->target)) ||
            (instruction->flow == FLOW_RETURN && !tls_add_return(ret, code, instruction)))
            return "the returns of Go's Read cannot all be probed";
        if (overwrites_slots(instruction, frame_size))
            return "Go's Read overwrites its arguments";
    }
    return ret->return_count > 0 ? NULL : "Go's Read never returns";
}

static const char *find_probes(struct disassembler *code, const struct address_range ranges[],
                               struct tls_library *library)
{
    for (size_t id = TLS_GO_READ; id < TLS_FUNCTIONS; id++) {
        struct address_range range = ranges[id];
        struct decoded body;
        if (!range.start)
            continue;
        if (!go_function_body(code, range.start, &body))
            return "a function of Go's crypto/tls starts in an unknown way";
        library->functions[id].entry = elf_file_offset(code->file, body.address, PF_X);
        const char *problem =
            id == TLS_GO_READ ? find_returns(code, range, &body, &library->functions[id]) : NULL;
        if (problem)
            return problem;
    }
    return NULL;
}

int tls_find_go(struct disassembler *code, struct tls_library *library, const char **why)
{
    struct address_range ranges[TLS_FUNCTIONS] = { 0 };

    int r = go_symbols_find(code->file, names, ARRAY_SIZE(names), &ranges[TLS_GO_READ], NULL);
    if (r == -ENOTSUP)
        *why = "its table of Go functions is damaged, or from before Go 1.18";
    if (r < 0)
        return r;
    /* The linker drops what is never called, and a server does all of these. */
    if (!ranges[TLS_GO_READ].start || !ranges[TLS_GO_WRITE].start ||
        (!ranges[TLS_GO_HELLO_12].start && !ranges[TLS_GO_HELLO_13].start))
        return -ENOENT;

    const char *problem = find_probes(code, ranges, library);
    if (!problem)
        return 0;
    *why = problem;
    return -ENOTSUP;
}

#include <errno.h>

#include "supervisor/elf_symbols.h"
#include "supervisor/function_walk.h"
#include "supervisor/tls_finders.h"

#define TRANSFERS (TLS_SSL_WRITE_EX + 1) /* those that read, peek or write come first */
#define IS_SERVER TLS_GO_READ            /* looked up with the rest, but not probed */
#define MAX_SLOTS 32
#define MAX_FLAG_OFFSET 4096

static const char *const names[] = {
    [TLS_SSL_READ] = "SSL_read",
    [TLS_SSL_READ_EX] = "SSL_read_ex",
    [TLS_SSL_PEEK] = "SSL_peek",
    [TLS_SSL_PEEK_EX] = "SSL_peek_ex",
    [TLS_SSL_WRITE] = "SSL_write",
    [TLS_SSL_WRITE_EX] = "SSL_write_ex",
    [TLS_SSL_FREE] = "SSL_free",
    [TLS_SSL_CLEAR] = "SSL_clear",
    [TLS_SSL_GET_CIPHERS] = "SSL_get_ciphers",
    [IS_SERVER] = "SSL_is_server",
};

struct openssl {
    struct disassembler *code;
    struct address_range ranges[ARRAY_SIZE(names)];
    struct function_walk walks[TRANSFERS];
    uint64_t slots[MAX_SLOTS]; /* the words that the loader points at transfer functions */
    size_t slot_count;
};

static int note_slot(uint64_t slot, uint64_t target, void *context)
{
    struct openssl *ssl = context;

    for (size_t id = 0; id < TRANSFERS; id++) {
        if (ssl->ranges[id].start != target)
            continue;
        if (ssl->slot_count == MAX_SLOTS)
            return -EFBIG;
        ssl->slots[ssl->slot_count++] = slot;
    }
    return 0;
}

/* Directly, through the GOT or through the PLT. */
static bool calls_transfer(struct openssl *ssl, const struct decoded *call)
{
    struct decoded stub;
    uint64_t slot = call->slot;

    if (call->target && disassemble_first(ssl->code, call->target, &stub) && stub.flow == FLOW_JUMP)
        slot = stub.slot;
    for (size_t i = 0; i < ssl->slot_count; i++)
        if (ssl->slots[i] == slot)
            return true;
    for (size_t id = 0; id < TRANSFERS; id++)
        if (function_walk_reached(&ssl->walks[id], call->target))
            return true;
    return false;
}

static bool is_shared(const struct openssl *ssl, size_t owner, uint64_t address)
{
    for (size_t id = 0; id < TRANSFERS; id++)
        if (id != owner && function_walk_reached(&ssl->walks[id], address))
            return true;
    return false;
}

static const char *find_returns(struct openssl *ssl, size_t id, struct tls_function *ret)
{
    const struct function_walk *walk = &ssl->walks[id];
    struct decoded instruction;

    for (size_t i = 0; i < walk->count; i++) {
        if (!disassemble(ssl->code, walk->addresses[i], &instruction))
            return "it changed while it was read";
        /* Either way the same bytes would be seen twice, or a return taken for another's. */
        if ((instruction.flow == FLOW_CALL && calls_transfer(ssl, &instruction)) ||
            (instruction.flow == FLOW_RETURN && is_shared(ssl, id, instruction.address)))
            return "one of its SSL functions runs another";
        if (instruction.flow == FLOW_RETURN && !tls_add_return(ret, ssl->code, &instruction))
            return "the returns of an SSL function cannot all be probed";
    }
    return ret->return_count > 0 ? NULL : "an SSL function never returns";
}

static const char *find_probes(struct openssl *ssl, struct tls_library *library)
{
    if (!ssl->ranges[TLS_SSL_READ].start || !ssl->ranges[TLS_SSL_WRITE].start ||
        !ssl->ranges[TLS_SSL_FREE].start)
        return "it lacks SSL_read, SSL_write or SSL_free";

    for (size_t id = 0; id < IS_SERVER; id++) {
        struct decoded first;
        if (!ssl->ranges[id].start)
            continue;
        if (!disassemble_first(ssl->code, ssl->ranges[id].start, &first) ||
            !decoded_can_be_probed(&first))
            return "the start of an SSL function cannot be probed";
        library->functions[id].entry = elf_file_offset(ssl->code->file, first.address, PF_X);
        if (id < TRANSFERS && !function_walk(ssl->code, ssl->ranges[id], &ssl->walks[id]))
            return "an SSL function jumps where it cannot be followed";
    }
    for (size_t id = 0; id < TRANSFERS; id++) {
        const char *problem =
            ssl->ranges[id].start ? find_returns(ssl, id, &library->functions[id]) : NULL;
        if (problem)
            return problem;
    }
    return NULL;
}

/* Since OpenSSL 3.2 the function also reads the object's type, at 0, and has a path for QUIC. */
static uint32_t find_server_flag(struct disassembler *code, struct address_range function)
{
    struct function_walk walk;
    struct decoded instruction;
    const ZydisDecodedOperand *to = &instruction.operands[0], *from = &instruction.operands[1];
    int64_t offset = 0;

    if (!function.start || !function_walk(code, function, &walk))
        return 0;
    for (size_t i = 0; i < walk.count; i++) {
        if (!disassemble(code, walk.addresses[i], &instruction))
            return 0;
        if (instruction.info.mnemonic != ZYDIS_MNEMONIC_MOV ||
            to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->reg.value != ZYDIS_REGISTER_EAX ||
            from->type != ZYDIS_OPERAND_TYPE_MEMORY || from->mem.disp.value == 0)
            continue;
        if (offset && offset != from->mem.disp.value)
            return 0;
        offset = from->mem.disp.value;
    }
    return offset > 0 && offset < MAX_FLAG_OFFSET ? offset : 0;
}

int tls_find_openssl(struct disassembler *code, struct tls_library *library, const char **why)
{
    AUTO(freep) struct openssl *ssl = calloc(1, sizeof(*ssl));
    bool transfers = false;

    if (!ssl)
        return -ENOMEM;
    ssl->code = code;
    int r = elf_symbols_find(code->file, names, ARRAY_SIZE(names), ssl->ranges);
    if (r < 0)
        return r;
    for (size_t id = 0; id < TRANSFERS; id++)
        transfers |= ssl->ranges[id].start != 0;
    if (!transfers)
        return -ENOENT;
    r = elf_symbols_each_pointer(code->file, note_slot, ssl);
    if (r < 0)
        return r;

    const char *problem = find_probes(ssl, library);
    if (problem) {
        *why = problem;
        return -ENOTSUP;
    }
    library->server_flag_offset = find_server_flag(code, ssl->ranges[IS_SERVER]);
    return 0;
}

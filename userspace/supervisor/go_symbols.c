#include "supervisor/go_symbols.h"

#include <errno.h>
#include <string.h>

#include "supervisor/elf_symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define MODULE_TEXT_OFFSET 176 /* of runtime.moduledata.text */
#define STACK_GUARD_OFFSET 16  /* of runtime.g.stackguard0 */
#define MAX_CHECK_INSTRUCTIONS 5
#define MAX_FALSE_MATCHES 1024

/* runtime.pcHeader. The last five are offsets from it. */
struct table_header {
    uint32_t magic;
    uint8_t padding[2], instruction_unit, pointer_size;
    uint64_t function_count, file_count;
    uint64_t text;
    uint64_t names, units, files, values, functions;
};

/* The array of these ends with one more, for where the last function ends. */
struct function_entry {
    uint32_t start;  /* from the text */
    uint32_t record; /* from the array */
};

struct function_record {
    uint32_t start, name;
};

struct table {
    const struct elf_file *file;
    uint64_t address;
    struct table_header header;
    uint64_t module; /* runtime.moduledata, whose first word points here */
    size_t false_matches;
};

static int try_header(uint64_t address, void *context)
{
    struct table *table = context;
    struct table_header *header = &table->header;

    table->address = address;
    if (elf_file_read(table->file, address, header, sizeof(*header)) == sizeof(*header) &&
        (header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) &&
        header->names >= sizeof(*header) && header->names < KIB && header->units > header->names &&
        header->functions > header->units && header->function_count > 0 &&
        header->function_count < ELF_MAX_TABLE_BYTES / sizeof(struct function_entry))
        return 1;
    return ++table->false_matches > MAX_FALSE_MATCHES ? -ENOTSUP : 0;
}

/* What follows the first byte of the magic number, which varies. */
static const uint8_t header_bytes[] = { 0xff, 0xff, 0xff, 0, 0, 1, 8 };

static int try_header_bytes(uint64_t address, void *context)
{
    return try_header(address - 1, context);
}

static int find_table(struct table *table)
{
    static const uint32_t segment_kinds[] = { PF_W, 0, PF_X };
    const struct elf_file *file = table->file;
    const Elf64_Shdr *section = elf_file_section_named(file, ".gopclntab");

    if (!section)
        section = elf_file_section_named(file, ".data.rel.ro.gopclntab");
    if (section)
        return try_header(section->sh_addr, table) == 1 ? 0 : -ENOTSUP;

    /* An external linker merges the table into .data.rel.ro. */
    bool is_go = elf_file_section_named(file, ".go.buildinfo");
    if (!is_go && file->section_count > 0)
        return -ENOENT;
    for (size_t i = 0; i < ARRAY_SIZE(segment_kinds); i++) {
        int r = elf_file_search(file, segment_kinds[i], header_bytes, sizeof(header_bytes),
                                try_header_bytes, table);
        if (r != 0)
            return MIN(r, 0);
    }
    return is_go ? -ENOTSUP : -ENOENT;
}

static int take_module(uint64_t address, void *context)
{
    struct table *table = context;

    table->module = address;
    return 1;
}

static int match_module(uint64_t slot, uint64_t target, void *context)
{
    struct table *table = context;

    return target == table->address ? take_module(slot, table) : 0;
}

static int match_text(uint64_t slot, uint64_t target, void *context)
{
    struct table *table = context;

    if (slot != table->module + MODULE_TEXT_OFFSET)
        return 0;
    table->header.text = target;
    return 1;
}

/* Go 1.26 leaves it out of the header, and some linkers leave pointers to the loader. */
static int find_text(struct table *table)
{
    const uint64_t module_start[] = { table->address, table->address + table->header.names };

    int r =
        elf_file_search(table->file, PF_W, module_start, sizeof(module_start), take_module, table);
    if (r == 1) {
        elf_file_read(table->file, table->module + MODULE_TEXT_OFFSET, &table->header.text,
                      sizeof(table->header.text));
    } else if (r == 0) {
        r = elf_symbols_each_pointer(table->file, match_module, table);
        if (r == 1)
            r = elf_symbols_each_pointer(table->file, match_text, table);
    }
    if (r < 0)
        return r;
    return table->header.text ? 0 : -ENOTSUP;
}

static int load_part(const struct table *table, uint64_t start, uint64_t size, void *ret_pointer)
{
    uint64_t offset = elf_file_offset(table->file, table->address + start, 0);

    return offset ? elf_file_load(table->file, offset, size, ret_pointer) : -ENOEXEC;
}

int go_symbols_find(const struct elf_file *file, const char *const names[], size_t count,
                    struct address_range ret[], struct address_range *ret_text)
{
    struct table table = { .file = file };
    const struct table_header *header = &table.header;
    AUTO(freep) struct function_entry *entries = NULL;
    AUTO(freep) char *records = NULL;
    AUTO(freep) char *strings = NULL;

    int r = find_table(&table);
    if (r == 0 && !header->text)
        r = find_text(&table);
    if (r == 0)
        r = load_part(&table, header->functions, (header->function_count + 1) * sizeof(*entries),
                      &entries);
    if (r < 0)
        return r;

    uint64_t last_record = entries[header->function_count - 1].record;
    uint64_t strings_size = header->units - header->names;
    r = load_part(&table, header->functions, last_record + sizeof(struct function_record),
                  &records);
    if (r == 0)
        r = load_part(&table, header->names, strings_size, &strings);
    if (r != 0)
        return r;

    for (size_t i = 0; i < header->function_count; i++) {
        struct function_record record;
        if (entries[i].record > last_record)
            return -ENOTSUP;
        memcpy(&record, records + entries[i].record, sizeof(record));
        if (record.start != entries[i].start || record.name >= strings_size)
            return -ENOTSUP;
        for (size_t n = 0; n < count; n++)
            if (!ret[n].start && strcmp(strings + record.name, names[n]) == 0)
                ret[n] = (struct address_range){ header->text + entries[i].start,
                                                 header->text + entries[i + 1].start };
    }
    if (ret_text)
        *ret_text = (struct address_range){ header->text,
                                            header->text + entries[header->function_count].start };
    return 0;
}

static bool compares_stack_guard(const struct decoded *instruction)
{
    return instruction->info.mnemonic == ZYDIS_MNEMONIC_CMP &&
           operand_is_based_on(&instruction->operands[1], ZYDIS_REGISTER_R14) &&
           instruction->operands[1].mem.disp.value == STACK_GUARD_OFFSET;
}

bool go_function_body(struct disassembler *code, uint64_t function, struct decoded *ret)
{
    uint64_t address = function;

    for (size_t i = 0; i < MAX_CHECK_INSTRUCTIONS && disassemble(code, address, ret); i++) {
        if (compares_stack_guard(ret))
            return disassemble(code, ret->next, ret) && ret->info.mnemonic == ZYDIS_MNEMONIC_JBE &&
                   disassemble(code, ret->next, ret) && decoded_can_be_probed(ret);
        if ((ret->flow != FLOW_NEXT && ret->flow != FLOW_BRANCH) ||
            decoded_changes(ret, ZYDIS_REGISTER_RAX) || decoded_changes(ret, ZYDIS_REGISTER_RBX) ||
            decoded_changes(ret, ZYDIS_REGISTER_RCX))
            return false;
        address = ret->next;
    }
    return false;
}

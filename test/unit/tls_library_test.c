#include "supervisor/tls_library.h"

#include "test/unit/programs_fixture.h"

#define LIBSSL SYSTEM_LIBRARIES "libssl.so"
#define RET 0xc3
#define ENDBR64_BYTES 4

static const char *const transfer_names[] = { "SSL_read",    "SSL_read_ex", "SSL_peek",
                                              "SSL_peek_ex", "SSL_write",   "SSL_write_ex" };

static struct tls_library read_library(const char *path)
{
    AUTO(closep) int fd = open_file(path);
    struct tls_library library = { 0 };
    const char *why = "";

    int r = tls_library_read(fd, &library, &why);
    if (r < 0)
        fail_msg("%s: %s %s", path, strerror(-r), why);
    for (size_t id = 0; id < TLS_FUNCTIONS; id++)
        for (size_t i = 0; i < library.functions[id].return_count; i++)
            assert_int_equal(byte_at(fd, library.functions[id].returns[i]), RET);
    return library;
}

static void assert_refused(int fd, int error, const char *reason)
{
    struct tls_library library;
    const char *why = "";

    assert_int_equal(tls_library_read(fd, &library, &why), error);
    assert_string_equal(why, reason);
    close(fd);
}

/* With `entry` at the symbol itself. */
static struct tls_function ask_objdump(const char *path, const char *name)
{
    struct tls_function function = { 0 };
    char command[PATH_MAX + 128], line[512];
    uint64_t start = 0;

    snprintf(command, sizeof(command), "objdump -F --no-show-raw-insn '--disassemble=%s' '%s'",
             name, path);
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the words are our own */
    assert_non_null(output);
    while (fgets(line, sizeof(line), output)) {
        const char *offset = strstr(line, "(File Offset: ");
        if (line[0] == '0' && offset && !start) {
            start = strtoull(line, NULL, 16);
            function.entry = strtoull(strchr(offset, ':') + 1, NULL, 16);
        } else if (strstr(line, ":\tret")) {
            assert_true(function.return_count < TLS_MAX_RETURNS);
            function.returns[function.return_count++] =
                strtoull(line, NULL, 16) - start + function.entry;
        }
    }
    assert_int_equal(pclose(output), 0);
    assert_true(function.return_count > 0);
    return function;
}

static void assert_same_returns(const struct tls_function *found, const struct tls_function *listed)
{
    assert_int_equal(found->return_count, listed->return_count);
    for (size_t i = 0; i < listed->return_count; i++)
        assert_in_set(listed->returns[i], found->returns, found->return_count);
}

static void assert_has_all(const struct tls_library *library, size_t first, size_t end)
{
    for (size_t id = 0; id < TLS_FUNCTIONS; id++)
        assert_int_equal(library->functions[id].entry != 0, id >= first && id < end);
}

static void agrees_with_objdump_on_libssl(UNUSED void **state)
{
    struct tls_library library = read_library(LIBSSL);

    assert_has_all(&library, TLS_SSL_READ, TLS_GO_READ);
    assert_int_not_equal(library.server_flag_offset, 0);
    /* Since OpenSSL 3.3, SSL_write_ex returns from another function. */
    for (size_t id = 0; id < TLS_SSL_WRITE_EX; id++) {
        struct tls_function listed = ask_objdump(LIBSSL, transfer_names[id]);
        assert_in_range(library.functions[id].entry, listed.entry, listed.entry + ENDBR64_BYTES);
        assert_same_returns(&library.functions[id], &listed);
    }
    assert_true(library.functions[TLS_SSL_WRITE_EX].return_count > 0);
}

static void finds_the_copy_in_node(UNUSED void **state)
{
    /* A distribution's own build is small, and links to libssl. */
    AUTO(closep) int fd = open("/usr/bin/node", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || lseek(fd, 0, SEEK_END) < (off_t)(32 * MIB))
        skip();

    struct tls_library library = read_library("/usr/bin/node");
    assert_has_all(&library, TLS_SSL_READ, TLS_GO_READ);
    assert_int_not_equal(library.server_flag_offset, 0);
    for (size_t id = 0; id < ARRAY_SIZE(transfer_names); id++)
        assert_true(library.functions[id].return_count > 0);
}

static void skips_endbr64_and_follows_cold_parts(UNUSED void **state)
{
    const char *path = program("ssl-plain.so");
    struct tls_library library = read_library(path);
    struct tls_function listed = ask_objdump(path, "SSL_read");

    assert_int_equal(library.functions[TLS_SSL_READ].entry, listed.entry + ENDBR64_BYTES);
    assert_same_returns(&library.functions[TLS_SSL_READ], &listed);
    listed = ask_objdump(path, "SSL_write");
    assert_same_returns(&library.functions[TLS_SSL_WRITE], &listed);
    assert_int_equal(library.functions[TLS_SSL_READ_EX].entry, 0);
    assert_int_equal(library.server_flag_offset, 16);
}

static void refuses_what_cannot_be_followed(UNUSED void **state)
{
    static const char *const nested[] = { "ssl-plt.so", "ssl-got.so", "ssl-direct.so" };

    for (size_t i = 0; i < ARRAY_SIZE(nested); i++)
        assert_refused(open_file(program(nested[i])), -ENOTSUP,
                       "one of its SSL functions runs another");
    assert_refused(open_file(program("ssl-indirect.so")), -ENOTSUP,
                   "an SSL function jumps where it cannot be followed");
}

static void finds_nothing_in_other_files(UNUSED void **state)
{
    assert_refused(open_file(SYSTEM_LIBRARIES "libc.so.6"), -ENOENT, "");
    assert_refused(open_file(SYSTEM_LIBRARIES "libcurl.so.4"), -ENOENT, ""); /* only imports */
    assert_refused(open_file(program("../../servers/strict-go")), -ENOENT, "");
    assert_refused(open_file("/dev/null"), -ENOENT, "");
}

static void agrees_with_objdump_on_go(UNUSED void **state)
{
    struct tls_library library = read_library(program("tls"));
    struct tls_function listed = ask_objdump(program("tls"), "crypto/tls.(*Conn).Read");

    assert_has_all(&library, TLS_GO_READ, TLS_FUNCTIONS);
    assert_in_range(library.functions[TLS_GO_READ].entry, listed.entry + 1, listed.entry + 32);
    assert_same_returns(&library.functions[TLS_GO_READ], &listed);
}

static void needs_no_symbols_in_go(UNUSED void **state)
{
    static const char *const builds[] = { "tls-stripped", "tls-pie", "tls-external" };
    struct tls_library expected = read_library(program("tls"));

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        struct tls_library library = read_library(program(builds[i]));
        assert_has_all(&library, TLS_GO_READ, TLS_FUNCTIONS);
        assert_int_equal(library.functions[TLS_GO_READ].return_count,
                         expected.functions[TLS_GO_READ].return_count);
    }
}

static void needs_no_sections_in_go(UNUSED void **state)
{
    AUTO(closep) int fd = copy_file(program("tls-stripped"));
    struct tls_library expected = read_library(program("tls-stripped")), library;
    const char *why;

    assert_int_equal(pwrite(fd, "\0", 2, offsetof(Elf64_Ehdr, e_shnum)), 2);
    assert_int_equal(tls_library_read(fd, &library, &why), 0);
    assert_memory_equal(library.functions, expected.functions, sizeof(expected.functions));
}

static void refuses_go_that_loses_its_arguments(UNUSED void **state)
{
    static const uint8_t clear_buffer[] = { 0x48, 0x31, 0xdb, 0x90 }; /* xor %rbx,%rbx; nop */
    uint64_t entry = read_library(program("tls")).functions[TLS_GO_READ].entry;
    int fd = copy_file(program("tls"));

    assert_int_equal(pwrite(fd, clear_buffer, sizeof(clear_buffer), (off_t)entry), 4);
    assert_refused(fd, -ENOTSUP, "Go's Read does not keep its arguments on the stack");
}

static void check_answer(int fd)
{
    struct tls_library library;
    const char *why = NULL;
    uint64_t size = lseek(fd, 0, SEEK_END);

    int r = tls_library_read(fd, &library, &why);
    assert_true(r == 0 || r == -ENOENT || (r == -ENOTSUP && why));
    for (size_t id = 0; r == 0 && id < TLS_FUNCTIONS; id++) {
        assert_true(library.functions[id].entry < size);
        for (size_t i = 0; i < library.functions[id].return_count; i++)
            assert_true(library.functions[id].returns[i] < size);
    }
}

static void survives_damaged_files(UNUSED void **state)
{
    const char *go = program("tls-external");

    check_damaged_copies(LIBSSL, read_library(LIBSSL).functions[TLS_SSL_READ].entry, 400,
                         check_answer);
    check_damaged_copies(go, read_library(go).functions[TLS_GO_READ].entry, 120, check_answer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_objdump_on_libssl),
        cmocka_unit_test(finds_the_copy_in_node),
        cmocka_unit_test(skips_endbr64_and_follows_cold_parts),
        cmocka_unit_test(refuses_what_cannot_be_followed),
        cmocka_unit_test(finds_nothing_in_other_files),
        cmocka_unit_test(agrees_with_objdump_on_go),
        cmocka_unit_test(needs_no_symbols_in_go),
        cmocka_unit_test(needs_no_sections_in_go),
        cmocka_unit_test(refuses_go_that_loses_its_arguments),
        cmocka_unit_test(survives_damaged_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The entry points that libFuzzer calls. The linker makes `fuzz_target` one of fuzz.h's. */
#include "base/log.h"
#include "test/fuzz/fuzz.h"

void fuzz_target(struct text input);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    log_quiet = true;
    return setenv("CMOCKA_TEST_ABORT", "1", true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_target((struct text){ (const char *)data, size });
    return 0;
}

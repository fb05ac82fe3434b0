#include "base/simd.h"

bool simd_enabled;

#ifdef __x86_64__
__attribute__((constructor)) static void detect_processor(void)
{
    __builtin_cpu_init();
    simd_enabled = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                   __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("popcnt");
}
#endif

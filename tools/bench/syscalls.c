/* Prints how many nanoseconds getppid, read and write take: syscalls [TRACEPOINT...]
 * A program that does nothing is attached to each tracepoint meanwhile. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/macro.h"

#define ROUNDS 40
#define CALLS 20000

static void attach_nothing(const char *tracepoint)
{
    const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                        { .code = BPF_JMP | BPF_EXIT } };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
                .attach_btf_id = libbpf_find_vmlinux_btf_id(tracepoint, BPF_TRACE_RAW_TP));
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "nothing", "GPL", nothing,
                                ARRAY_SIZE(nothing), &options);

    if (program < 0 || bpf_raw_tracepoint_open(NULL, program) < 0)
        err(1, "%s", tracepoint);
}

/* The best round, since noise only adds. */
static double time_syscall(long number, int fd)
{
    uint64_t best_ns = UINT64_MAX;
    char byte = 0;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = monotonic_ns();
        for (int i = 0; i < CALLS; i++)
            syscall(number, fd, &byte, 1);
        uint64_t took_ns = monotonic_ns() - start_ns;
        best_ns = MIN(best_ns, took_ns);
    }
    return (double)best_ns / CALLS;
}

int main(int argc, char **argv)
{
    int fd = open("/dev/zero", O_RDWR | O_CLOEXEC);

    for (int i = 1; i < argc; i++)
        attach_nothing(argv[i]);
    printf("%.1f %.1f %.1f\n", time_syscall(SYS_getppid, fd), time_syscall(SYS_read, fd),
           time_syscall(SYS_write, fd));
    return 0;
}

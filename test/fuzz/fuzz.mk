# Each test/fuzz/*_fuzz.c is built twice: with libFuzzer for `make fuzz`, and into the unit test that
# replays test/fuzz/inputs. docs/testing.md has the rest.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(FUZZ_SOURCES:test/fuzz/%_fuzz.c=%)

FUZZ_SOURCES := $(wildcard test/fuzz/*_fuzz.c)
FUZZ_FLAGS := $(SANITIZERS) -gline-tables-only
LEARN_SOURCES := $(wildcard userspace/cli/learn_*.c)
FUZZED_SOURCES := $(LEARN_SOURCES) $(wildcard $(patsubst %,userspace/%/*.c,base json schema mcp \
	wire detect policy workload export otlp audit preview) $(patsubst %,userspace/supervisor/%.c,code_window \
	disassembler elf_* function_walk go_symbols instruction machine_state override syscall_paths \
	tls_go tls_library tls_openssl write_sites))
FUZZ_SEED_PROGRAMS := $(SSL_PROGRAMS) $(PROGRAMS)/writes-musl-static $(PROGRAMS)/go-outline

.PHONY: fuzz fuzzers setup-fuzz

setup-fuzz:
	@tools/setup fuzz

fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/fuzz/bin/%) $(FUZZ_SEED_PROGRAMS)

fuzz: fuzzers
	test/fuzz/run $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

$(BUILD)/fuzz/%.o: %.c | setup-build setup-unit
	@mkdir -p $(@D)
	$(CLANG) $(C_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(BUILD)/fuzz/userspace/policy/presets.o: $(BUILD)/presets.inc
$(BUILD)/fuzz/userspace/audit/report_html.o: $(BUILD)/page.inc

$(BUILD)/fuzz/libcallgate.a: $(FUZZED_SOURCES:%.c=$(BUILD)/fuzz/%.o)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/fuzz/bin/%: $(BUILD)/fuzz/test/fuzz/%_fuzz.o $(BUILD)/fuzz/test/fuzz/libfuzzer.o \
		$(BUILD)/fuzz/libcallgate.a | setup-fuzz
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--defsym=fuzz_target=fuzz_$* -o $@ $^ $(LDLIBS) \
		-lcmocka -ljansson

$(BUILD)/unit/fuzz_inputs_test: $(BUILD)/asan/test/unit/fuzz_inputs_test.o \
		$(patsubst %.c,$(BUILD)/asan/%.o,$(FUZZ_SOURCES) $(LEARN_SOURCES)) \
		$(BUILD)/asan/libcallgate.a | $(FUZZ_SEED_PROGRAMS)
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LDLIBS) -lcmocka -ljansson

$(PROGRAMS)/go-outline: test/fuzz/go_outline.s | setup-build
	@mkdir -p $(@D)
	$(CC) -nostdlib -static-pie -s -Wl,-z,noseparate-code,--build-id=none -o $@ $<

# What test/e2e/test_rewrite_property.py runs.
test e2e: $(BUILD)/unit/rewrites $(PROGRAMS)/find-calls

$(BUILD)/unit/rewrites: $(BUILD)/asan/test/fuzz/rewrites.o $(BUILD)/asan/libcallgate.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LDLIBS) -lcmocka

$(PROGRAMS)/find-calls: test/fuzz/readers/find_calls.go | setup-servers
	CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

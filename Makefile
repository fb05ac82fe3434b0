BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
JOBS ?= $(shell nproc)

LIBRARIES := libbpf libcurl libcrypto libpcre2-8 libseccomp libcap yaml-0.1 zlib
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
LDFLAGS ?= -Wl,-z,relro,-z,now
C_FLAGS := -std=gnu17 -D_GNU_SOURCE -pthread -Iuserspace -I. -isystem $(BUILD) $(WARNINGS)
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu17 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter \
	-D__TARGET_ARCH_x86 -I/usr/include/$(shell $(CC) -dumpmachine)
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LDLIBS = -pthread -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lZydis -lm

SOURCES := $(wildcard userspace/*/*.c)
LIBRARY_SOURCES := $(filter-out userspace/cli/%,$(SOURCES))
UNIT_SOURCES := $(wildcard test/unit/*_test.c)
UNIT_TESTS := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/unit/%)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))

.PHONY: all unit clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/callgate

$(BUILD)/callgate: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(BPFTOOL) gen skeleton $< > $@

SUPERVISOR_OBJECTS := $(patsubst %.c,%.o,$(wildcard userspace/supervisor/*.c))
$(addprefix $(BUILD)/obj/,$(SUPERVISOR_OBJECTS)) $(addprefix $(BUILD)/asan/,$(SUPERVISOR_OBJECTS)): $(SKELETONS)

# Unit tests link against a second build of everything but the command line, with sanitizers.
$(BUILD)/asan/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

$(BUILD)/asan/libcallgate.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/asan/%.o)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/asan/test/unit/%.o $(BUILD)/asan/libcallgate.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LDLIBS) -lcmocka -ljansson

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do echo "== $$test"; $$test; done

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*/*/*.d)

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
JOBS ?= $(shell nproc)
ANALYZER_NODES ?= 40000
# The tests wait about as much as they compute.
PYTEST_FLAGS ?= --numprocesses=3 --dist=loadfile --no-loadscope-reorder

# `make clean all` has to run in that order.
ifeq ($(filter clean,$(MAKECMDGOALS)),)
MAKEFLAGS += -j$(JOBS)
endif

PYTHON := build/python/bin/python
NODE_BIN := test/node_modules/.bin
# sudo resets the environment, and Node.js may be on the user's own PATH only.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo env "PATH=$$PATH" "CI=$$CI" PYTHONDONTWRITEBYTECODE=1)

LIBRARIES := libbpf libbrotlidec libcap libcrypto libcurl libelf libhs libnghttp2 libpcre2-8 \
	libseccomp libssl libutf8proc libzstd yaml-0.1 zlib
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
LDFLAGS ?= -Wl,-z,relro,-z,now
C_FLAGS := -std=gnu17 -D_GNU_SOURCE -pthread -Iuserspace -I. -isystem $(BUILD) $(WARNINGS)
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu17 -O2 -g -Wall -Wextra -Werror \
	-D__TARGET_ARCH_x86 -I/usr/include/$(shell $(CC) -dumpmachine)
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LDLIBS = -pthread -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lhttp_parser -lZydis -lm

SOURCES := $(wildcard userspace/*/*.c)
LIBRARY_SOURCES := $(filter-out userspace/cli/%,$(SOURCES))
UNIT_SOURCES := $(wildcard test/unit/*_test.c)
UNIT_TESTS := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/unit/%)
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))
NATIVE_SERVER_SOURCES := $(wildcard test/servers/native/*.c)
SERVERS := $(addprefix $(BUILD)/servers/,native native-dynamic native-musl strict-go)
SERVERS += $(BUILD)/servers/shifted-clock.so
SERVERS += $(addprefix $(BUILD)/servers/http-,go go-pie openssl gnutls)
SETUPS := $(addprefix setup-,build unit servers node python metrics podman lint browser)

.PHONY: all servers test unit e2e demo bench survival pagetest bench-audit vmtest clean $(SETUPS)
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/callgate

$(SETUPS): setup-%:
	@tools/setup $*

$(BUILD)/callgate: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/obj/%.o: %.c | setup-build
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h) | setup-build
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $@ $<

$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(BPFTOOL) gen skeleton $< > $@

# The folder is a prerequisite so that removing a preset counts as a change.
$(BUILD)/presets.inc: presets $(wildcard presets/*.yaml) tools/embed-presets
	@mkdir -p $(@D)
	tools/embed-presets $(sort $(wildcard presets/*.yaml)) > $@

$(BUILD)/obj/userspace/policy/presets.o $(BUILD)/asan/userspace/policy/presets.o: $(BUILD)/presets.inc

PAGE := $(addprefix userspace/audit/page/,page.html page.css dom.js table.js model.js details.js \
	views.js main.js)
$(BUILD)/page.inc: $(PAGE) tools/embed-page
	@mkdir -p $(@D)
	tools/embed-page $(PAGE) > $@

$(BUILD)/obj/userspace/audit/report_html.o $(BUILD)/asan/userspace/audit/report_html.o: $(BUILD)/page.inc

$(BUILD)/sandbox_tools.inc: userspace/sandbox/tools.json
	@mkdir -p $(@D)
	sed 's/[\\"?]/\\&/g; s/^ *\(.*\)/"\1"/' $< > $@

$(foreach kind,obj asan fuzz,$(BUILD)/$(kind)/userspace/sandbox/toolbox.o): $(BUILD)/sandbox_tools.inc

SUPERVISOR_OBJECTS := $(patsubst %.c,%.o,$(wildcard userspace/supervisor/*.c))
$(addprefix $(BUILD)/obj/,$(SUPERVISOR_OBJECTS)) $(addprefix $(BUILD)/asan/,$(SUPERVISOR_OBJECTS)): $(SKELETONS)

# Unit tests link against a second build of everything but the command line, with sanitizers.
$(BUILD)/asan/%.o: %.c | setup-build setup-unit
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZERS) -MMD -MP -c -o $@ $<

$(BUILD)/asan/libcallgate.a: $(LIBRARY_SOURCES:%.c=$(BUILD)/asan/%.o)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/asan/test/unit/%.o $(BUILD)/asan/libcallgate.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LDLIBS) -lbrotlienc -lcmocka -ljansson

$(BUILD)/bench/clients $(BUILD)/bench/syscalls: $(BUILD)/bench/%: $(BUILD)/obj/tools/bench/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/bench/mask_%: $(BUILD)/obj/tools/bench/mask_%.o \
		$(patsubst %.c,$(BUILD)/obj/%.o,$(filter userspace/base/% userspace/detect/mask% \
		userspace/detect/pii% userspace/detect/secrets%,$(SOURCES)))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/bench/verdict: $(BUILD)/obj/tools/bench/verdict.o $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

servers: $(SERVERS)

# One server in three builds, since each reaches the kernel through different code.
$(BUILD)/servers/native: SERVER_CC = $(CC) -static
$(BUILD)/servers/native-dynamic: SERVER_CC = $(CC)
# musl comes without the kernel's headers.
$(BUILD)/servers/native-musl: SERVER_CC = musl-gcc -static -DWITHOUT_IO_URING
$(filter $(BUILD)/servers/native%,$(SERVERS)): $(wildcard test/servers/native/*) | setup-servers
	@mkdir -p $(@D)
	$(SERVER_CC) -std=gnu17 -D_GNU_SOURCE -pthread -O2 $(WARNINGS) -s -o $@ $(NATIVE_SERVER_SOURCES)

$(BUILD)/servers/shifted-clock.so: test/servers/shifted_clock.c | setup-servers
	@mkdir -p $(@D)
	$(CC) -std=gnu17 -D_GNU_SOURCE -shared -fPIC -O2 $(WARNINGS) -o $@ $<

$(BUILD)/servers/strict-go: test/servers/strict.go | setup-servers
	CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

$(BUILD)/servers/http-go-pie: GO_FLAGS = -buildmode=pie
$(BUILD)/servers/http-go $(BUILD)/servers/http-go-pie: $(wildcard test/servers/http-go/*.go) | setup-servers
	CGO_ENABLED=0 go build $(GO_FLAGS) -ldflags='-s -w' -o $@ $^

$(BUILD)/servers/http-openssl $(BUILD)/servers/http-gnutls: $(BUILD)/servers/http-%: \
		$(addprefix test/servers/http-c/,%.c main.c mcp.c mcp.h tls.h) | setup-servers
	@mkdir -p $(@D)
	$(CC) -std=gnu17 -D_GNU_SOURCE -O2 $(WARNINGS) -s -o $@ $(filter %.c,$^) \
		$(shell pkg-config --libs $* jansson)

# What the tests of the supervisor's ELF readers read.
PROGRAMS := $(BUILD)/unit/programs
GO_PROGRAMS := $(addprefix $(PROGRAMS)/tls,-stripped -pie -external) $(PROGRAMS)/tls
SSL_PROGRAMS := $(patsubst %,$(PROGRAMS)/ssl-%.so,plain plt got direct indirect)
WRITE_PROGRAMS := $(addprefix $(PROGRAMS)/writes,-static -musl -musl-static) $(PROGRAMS)/writes
$(BUILD)/unit/tls_library_test: | $(GO_PROGRAMS) $(SSL_PROGRAMS) $(BUILD)/servers/strict-go
$(BUILD)/unit/write_sites_test: | $(GO_PROGRAMS) $(WRITE_PROGRAMS) $(PROGRAMS)/writes-go $(SERVERS)

$(PROGRAMS)/tls: GO_BUILD = CGO_ENABLED=0 go build
$(PROGRAMS)/tls-stripped: GO_BUILD = CGO_ENABLED=0 go build -ldflags='-s -w'
$(PROGRAMS)/tls-pie: GO_BUILD = CGO_ENABLED=0 go build -buildmode=pie -ldflags='-s -w'
$(PROGRAMS)/tls-external: GO_BUILD = CGO_ENABLED=1 go build -buildmode=pie -ldflags='-s -w -linkmode=external'
$(GO_PROGRAMS): test/unit/programs/tls/main.go | setup-servers
	$(GO_BUILD) -o $@ $<

$(PROGRAMS)/writes-go: test/unit/programs/writes/main.go | setup-servers
	CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

$(PROGRAMS)/ssl-plt.so: SHAPE = -DNESTED
$(PROGRAMS)/ssl-got.so: SHAPE = -DNESTED -fno-plt
$(PROGRAMS)/ssl-direct.so: SHAPE = -DNESTED -Wl,-Bsymbolic
$(PROGRAMS)/ssl-indirect.so: SHAPE = -DINDIRECT
$(SSL_PROGRAMS): test/unit/programs/ssl.c | setup-build
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -O2 -fcf-protection $(SHAPE) $(WARNINGS) -s -o $@ $<

$(PROGRAMS)/writes: PROGRAM_CC = $(CC)
$(PROGRAMS)/writes-static: PROGRAM_CC = $(CC) -static
$(PROGRAMS)/writes-musl: PROGRAM_CC = musl-gcc
$(PROGRAMS)/writes-musl-static: PROGRAM_CC = musl-gcc -static
$(WRITE_PROGRAMS): test/unit/programs/writes.c | setup-servers
	@mkdir -p $(@D)
	$(PROGRAM_CC) -std=gnu17 -D_GNU_SOURCE -pthread -O2 $(WARNINGS) -s -o $@ $<

RUN_UNIT = set -e; for test in $(UNIT_TESTS); do echo "== $$test"; $$test; done
RUN_E2E = $(AS_ROOT) $(PYTHON) -m pytest $(PYTEST_FLAGS)

unit: $(UNIT_TESTS)
	@$(RUN_UNIT)

e2e: all servers setup-node setup-python setup-metrics setup-podman
	$(RUN_E2E)

# Not `test: unit e2e`, which would run the two at once and mix their output.
test: $(UNIT_TESTS) all servers setup-node setup-python setup-metrics setup-podman
	@$(RUN_UNIT)
	$(RUN_E2E)

.PHONY: otlptest
otlptest: all servers setup-python
	@tools/setup otel
	$(AS_ROOT) $(PYTHON) -m pytest test/e2e/otel_tui.py

demo: all setup-node setup-python
	$(AS_ROOT) $(PYTHON) tools/demo.py

bench: all $(addprefix $(BUILD)/,servers/native bench/clients bench/syscalls) setup-node setup-python
	$(AS_ROOT) node tools/bench/stdio.mjs
	$(AS_ROOT) $(PYTHON) tools/bench/node.py
	$(AS_ROOT) node tools/bench/http.mjs
	$(MAKE) $(BUILD)/bench/verdict && node tools/bench/verdict.mjs
	$(AS_ROOT) node tools/bench/neighbours.mjs
	$(MAKE) $(BUILD)/bench/mask_speed && $(BUILD)/bench/mask_speed test/node_modules

pagetest: all setup-node setup-browser
	node --test test/page/page.test.mjs

bench-audit: all setup-node setup-browser
	node tools/bench/audit.mjs

survival: all servers setup-python
	$(AS_ROOT) env CALLGATE_BLOWS=200 $(PYTHON) -m pytest -s test/e2e/test_survival.py

vmtest: all servers setup-node setup-python
	$(AS_ROOT) tools/vmtest/run

find_files = $(shell find $(wildcard $(1)) -name node_modules -prune -o -type f -name '$(2)' -print)
C_FILES = $(call find_files,bpf userspace test tools,*.[ch])
GO_FILES = $(call find_files,test,*.go)
SHELL_FILES = $(shell grep -lE '^.!.*[/ ](ba)?sh$$' $(call find_files,.ci deploy test/fuzz test/package tools,*))
TIDY_BPF := $(addprefix tidy/,$(wildcard bpf/*.c))
TIDY_USER := $(addprefix tidy/,$(SOURCES) $(call find_files,test tools,*.c))
LINTS := $(addprefix lint-,format layers python javascript go shell)

.PHONY: lint format $(LINTS) $(TIDY_BPF) $(TIDY_USER)

lint: $(LINTS) $(TIDY_BPF) $(TIDY_USER)

$(TIDY_BPF): tidy/%: setup-build setup-lint
	clang-tidy --quiet $* -- $(BPF_FLAGS) -fno-caret-diagnostics

# Without caret diagnostics clang keeps quiet about how many warnings it hid in system headers.
# Following paths is most of the time, so it is bounded, and left to the sanitizers for tests.
$(TIDY_USER): tidy/%: $(SKELETONS) $(BUILD)/presets.inc $(BUILD)/page.inc $(BUILD)/sandbox_tools.inc \
		setup-build setup-unit setup-lint
	@echo clang-tidy $*
	@clang-tidy --quiet $(if $(filter test/%,$*),'--checks=-clang-analyzer-*') $* -- $(C_FLAGS) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint-format: setup-lint
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers:
	tools/check-layers

lint-python: setup-python
	$(PYTHON) -m ruff check test tools
	$(PYTHON) -m ruff format --check test tools
	$(PYTHON) -m mypy $(call find_files,tools,*.py)

lint-javascript: setup-node
	$(NODE_BIN)/eslint --config test/eslint.config.mjs test tools userspace/audit/page
	$(NODE_BIN)/tsc --project tools
	$(NODE_BIN)/tsc --project userspace/audit/page

lint-go: setup-servers
	! gofmt -d $(GO_FILES) | grep .
	set -e; for folder in $(sort $(dir $(GO_FILES))); do CGO_ENABLED=0 go vet $$folder*.go; done

lint-shell: setup-lint
	shellcheck $(SHELL_FILES)

format: setup-lint setup-python setup-servers
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff check --quiet --select I --fix test tools
	$(PYTHON) -m ruff format test tools
	gofmt -w $(GO_FILES)

include deploy/kubernetes.mk
include deploy/packaging.mk
include test/fuzz/fuzz.mk

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*/*/*.d)

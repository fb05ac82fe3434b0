# Installing, and the Debian package. Included from the Makefile.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FOLDERS = $(foreach name,DESTDIR BINDIR DATADIR SYSCONFDIR UNITDIR ZSHDIR,$(name)="$($(name))")

# The same commit gives the same pages and package.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)
DATED = SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH)
PACKAGING_SETUPS := $(addprefix setup-,manual deb debtest)

.PHONY: manual install uninstall deb debtest $(PACKAGING_SETUPS)

$(PACKAGING_SETUPS): setup-%:
	@tools/setup $*

manual: $(BUILD)/manual/callgate.1

$(BUILD)/manual/callgate.1: $(BUILD)/callgate $(wildcard tools/manual/*.py deploy/man/*) | setup-manual
	rm -rf $(@D)
	$(DATED) python3 -B tools/manual/make_manual.py $(abspath $<) $(@D)

install: manual
	$(FOLDERS) deploy/install $(BUILD)

uninstall: manual
	$(FOLDERS) deploy/install --remove $(BUILD)

deb: manual setup-deb
	$(DATED) deploy/debian/build $(BUILD)

test e2e vmtest: manual

debtest: manual $(BUILD)/servers/native $(addprefix setup-,deb debtest guest python)
	mkdir -p build/debtest/system build/vmtest
	tools/vmtest/unpack-kernel 6.1 $(CURDIR)/build/vmtest/6.1
	$(AS_ROOT) $(PYTHON) -m pytest -o pythonpath=test/e2e test/package

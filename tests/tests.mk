# Tests, benchmarks and linters. The Makefile at the top includes this.
include tests/fixtures/fixtures.mk

.PHONY: test test-unit test-e2e test-kernels test-guest test-arm64 verifier-cost bench soak lint format

export CURFEW_BUILD = $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE = 1
PYTHON ?= /usr/bin/python3
PYTEST = $(PYTHON) -m pytest -q -p no:cacheprovider

SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_FLAGS := $(USER_FLAGS) -Ibpf
UNIT_SOURCES := $(wildcard tests/unit/*.c) $(filter-out user/cli/%,$(USER_SOURCES))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)

$(BUILD)/sanitized/%.o: %.c | $(SKELETON)
	@mkdir -p $(@D)
	$(CC) $(UNIT_FLAGS) $(SANITIZE) -MD -MP -c $< -o $@

$(BUILD)/unit-tests: $(UNIT_OBJECTS)
	$(CC) $(SANITIZE) $^ $(LDLIBS) -lcunit -o $@

$(BUILD)/kernels/6.1/image:
	scripts/fetch-kernel linux-image-cloud-amd64 $(@D)

$(BUILD)/kernels/6.12/image:
	scripts/fetch-kernel linux-image-6.12-cloud-amd64 $(@D)

GUEST_TOOLS := $(addprefix $(FIXTURE_OUT)/,c-client go-client peer stall-abort.so list-programs redial)
GUEST_KERNELS := $(BUILD)/kernels/6.1/image $(BUILD)/kernels/6.12/image

$(FIXTURE_OUT)/list-programs: tests/guest/tools/list_programs.c \
		$(filter $(BUILD)/user/base/%,$(USER_OBJECTS)) \
		$(addprefix $(BUILD)/user/engine/,kernel.o probe.o sock_diag.o) | $(FIXTURE_OUT)
	$(CC) $(USER_FLAGS) $(CFLAGS) $^ $(LDLIBS) -o $@

$(FIXTURE_OUT)/redial: tests/guest/tools/redial.c | $(FIXTURE_OUT)
	$(FIXTURE_CC)

# On this kernel. The guest tests print the same for theirs.
verifier-cost: $(FIXTURE_OUT)/list-programs
	$<

test-unit: $(BUILD)/unit-tests
	$<

test-e2e: all protocol-fixtures
	$(PYTEST) -n 5 tests/e2e

$(BUILD)/debian.img: scripts/build-root
	scripts/build-root $@

test-guest: all $(GUEST_TOOLS) $(GUEST_KERNELS) $(BUILD)/debian.img
	$(PYTEST) -n 3 --dist loadfile tests/guest

test-kernels: all $(GUEST_TOOLS) $(GUEST_KERNELS)
	$(PYTEST) tests/guest/test_kernels.py

test-arm64: $(ARM64)/sysroot
	+$(MAKE_ARM64) test-kernels

# One after another even under -j: the suites would disturb each other's timing.
test: all protocol-fixtures $(BUILD)/unit-tests $(GUEST_TOOLS) $(GUEST_KERNELS) $(BUILD)/debian.img
	$(MAKE) -j1 verifier-cost test-unit test-e2e test-guest

bench: all protocol-fixtures
	cd tests && $(PYTHON) -u -m bench $(BENCH)

soak: all protocol-fixtures
	cd tests && $(PYTHON) -u -m soak $(SOAK)

C_FILES := $(shell find bpf include user tests -name '*.[ch]')
HOST_SOURCES := $(filter-out $(BPF_SOURCES),$(filter %.c,$(C_FILES)))
SHELL_FILES = $(shell grep -rlE '^\#!.*(bash|sh)$$' scripts .ci tests debian) scripts/system/completion.bash

tidy/bpf/%: bpf/%
	clang-tidy --quiet $< -- $(BPF_FLAGS)

tidy/%: % $(SKELETON)
	clang-tidy --quiet $< -- $(UNIT_FLAGS)

lint: $(addprefix tidy/,$(BPF_SOURCES) $(HOST_SOURCES))
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	$(PYTHON) -m flake8 --config tests/.flake8 tests
	test -z "$$(gofmt -l tests)"

format:
	clang-format -i $(C_FILES)
	gofmt -w tests

-include $(UNIT_OBJECTS:.o=.d)
-include tests/fuzz/fuzz.mk
-include tests/fuzz/policy.mk
-include tests/fuzz/stacks.mk

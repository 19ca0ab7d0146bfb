# libFuzzer targets for the protocol framing. They share the unit tests' simulated connection.
.PHONY: fuzz fuzz-smoke

# For each target.
FUZZ_SECONDS ?= 600
FUZZ_SMOKE_SECONDS := 2

FUZZ := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_TARGETS := $(FUZZ_NAMES:%=$(FUZZ)/fuzz-%)
FUZZ_FLAGS := $(UNIT_FLAGS) -Itests/unit
FUZZ_OPTIONS := -max_len=4096 -timeout=10 -print_final_stats=1 -artifact_prefix=$(FUZZ)/

fuzz_objects = $(patsubst %,$(FUZZ)/tests/%.o,$(1))
FUZZ_SHARED := $(call fuzz_objects,unit/bytes unit/chance) \
	$(filter $(BUILD)/user/base/% $(BUILD)/user/policy/%,$(USER_OBJECTS))

# Only what compiles the product's code guides the search.
$(call fuzz_objects,unit/hooks unit/simulation): FUZZ_FLAGS += -fsanitize=fuzzer-no-link

$(FUZZ)/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) $(SANITIZE) $(FUZZ_CFLAGS) -MD -MP -c $< -o $@

$(FUZZ_TARGETS): $(FUZZ)/fuzz-%: $(FUZZ)/tests/fuzz/fuzz_%.o $(FUZZ_SHARED) \
		$(call fuzz_objects,fuzz/script $(addprefix unit/,delivery hooks policies simulation tables wire))
	$(CLANG) $(SANITIZE) $(FUZZ_CFLAGS) -fsanitize=fuzzer $^ $(LDLIBS) -o $@

$(FUZZ)/write-seeds: $(FUZZ_SHARED) $(call fuzz_objects,fuzz/write_seeds unit/conversation \
		unit/messages $(patsubst tests/%.c,%,$(wildcard tests/unit/write_*.c)))
	$(CLANG) $(SANITIZE) $(FUZZ_CFLAGS) $^ $(LDLIBS) -o $@

$(FUZZ)/seeds: $(FUZZ)/write-seeds
	rm -rf $@ && mkdir $@ && $< $@

# What a long run finds is kept for the next, in the corpus.
fuzz: $(FUZZ_TARGETS) $(FUZZ)/seeds
	set -e; for name in $(FUZZ_NAMES); do \
		mkdir -p $(FUZZ)/corpus/$$name; \
		$(FUZZ)/fuzz-$$name $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) \
			$(FUZZ)/corpus/$$name $(FUZZ)/seeds; \
	done

fuzz-smoke: $(FUZZ_TARGETS) $(FUZZ)/seeds
	set -e; for name in $(FUZZ_NAMES); do \
		rm -rf $(FUZZ)/smoke && mkdir $(FUZZ)/smoke; \
		$(FUZZ)/fuzz-$$name $(FUZZ_OPTIONS) -seed=1 -max_total_time=$(FUZZ_SMOKE_SECONDS) \
			$(FUZZ)/smoke $(FUZZ)/seeds 2> $(FUZZ)/smoke.log \
			|| { tail -n 60 $(FUZZ)/smoke.log; exit 1; }; \
		echo "fuzz-$$name: $$(grep -a '^Done' $(FUZZ)/smoke.log)"; \
	done

test-unit: fuzz-smoke

tidy/tests/fuzz/%: UNIT_FLAGS += -Itests/unit

-include $(wildcard $(FUZZ)/tests/*/*.d)

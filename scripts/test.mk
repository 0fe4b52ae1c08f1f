C_TESTS := $(patsubst tests/c/%.c,$(BUILD)/tests/%,$(wildcard tests/c/*_test.c))
# Any other C file in tests/c is linked into every test.
C_TEST_HELPERS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %_test.c,$(wildcard tests/c/*.c)))
TEST_CFLAGS = -Itests/support $(shell pkg-config --cflags cmocka)

$(BUILD)/obj/tests/%.o: ALL_CFLAGS += $(TEST_CFLAGS)

$(C_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/c/%.o $(C_TEST_HELPERS) $(BUILD)/libwhistler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RPATH) $^ $(LIBS) $(shell pkg-config --libs cmocka) -o $@

test-programs: all $(C_TESTS)

# With FILES, only the C tests among them are built.
check: all $(if $(FILES),$(patsubst tests/c/%.c,$(BUILD)/tests/%,$(filter %.c,$(FILES))),$(C_TESTS))
	@BUILD=$(BUILD) tests/run.sh $(FILES)

test:
	@$(call SETUP,test)
	@$(MAKE) $(SECOND_MAKE) check

SECONDS ?= 600
FUZZ_CFLAGS := -O1 -Wno-pass-failed -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
# The vectorised kernels parse nothing, and take minutes to compile with sanitizers.
FUZZ_ISAS := $(foreach isa,$(ISAS),ISA_FLAGS_$(isa)='$(ISA_FLAGS_$(isa)) -O0 -fno-sanitize=all')

$(BUILD)/bin/fuzz: $(BUILD)/obj/tests/fuzz/driver.o $(filter-out %/shell/main.o,$(SHELL_OBJECTS)) $(BUILD)/libwhistler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBS) -o $@

fuzz:
	@$(MAKE) --silent BUILD=$(BUILD)/fuzz CC=clang NVCC= CFLAGS='$(FUZZ_CFLAGS)' $(FUZZ_ISAS) $(BUILD)/fuzz/bin/fuzz
	@tests/fuzz/run.sh $(BUILD)/fuzz $(SECONDS) $(TARGET)

lint format:
	@CFLAGS='$(ALL_CFLAGS) $(shell pkg-config --cflags mpi-c 2>/dev/null) $(HDF5_CFLAGS) $(TEST_CFLAGS)' CC='$(CC)' scripts/lint.sh $(if $(filter format,$@),--fix) $(FILES)

.PHONY: test-programs check test fuzz lint format

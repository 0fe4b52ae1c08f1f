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

# Only gcc defines the macro by itself; with it, whistler frees everything before it exits.
SANITIZERS := -O1 -Wno-pass-failed -gline-tables-only -fsanitize=address,undefined -D__SANITIZE_ADDRESS__
SANITIZED_MAKE = $(MAKE) $(SECOND_MAKE) CC=clang NVCC=
# Sanitized kernels are ten times slower and take minutes to compile. Takes instruction sets, and further flags.
unsanitized = $(foreach isa,$(1),ISA_FLAGS_$(isa)='$(ISA_FLAGS_$(isa)) -fno-sanitize=all $(2)')

# The C tests run each kernel's portable version too, which stays sanitized.
sanitize:
	@WHISTLER_SANITIZED=1 $(SANITIZED_MAKE) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZERS)' ISA_FLAGS_portable=-O1 \
		$(call unsanitized,$(filter-out portable,$(ISAS))) MPICC= check

SECONDS ?= 600

$(BUILD)/bin/fuzz: $(BUILD)/obj/tests/fuzz/driver.o $(filter-out %/shell/main.o,$(SHELL_OBJECTS)) $(BUILD)/libwhistler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(LIBS) -o $@

fuzz:
	@$(SANITIZED_MAKE) BUILD=$(BUILD)/fuzz CFLAGS='$(SANITIZERS) -fno-sanitize-recover=all -fsanitize=fuzzer-no-link' \
		$(call unsanitized,$(ISAS),-O0) $(BUILD)/fuzz/bin/fuzz
	@tests/fuzz/run.sh $(BUILD)/fuzz $(SECONDS) $(TARGET)

lint format:
	@CFLAGS='$(ALL_CFLAGS) $(shell pkg-config --cflags mpi-c 2>/dev/null) $(HDF5_CFLAGS) $(ZEROMQ_CFLAGS) $(TEST_CFLAGS)' CC='$(CC)' scripts/lint.sh $(if $(filter format,$@),--fix) $(FILES)

.PHONY: test-programs check test sanitize fuzz lint format

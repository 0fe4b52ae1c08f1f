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

lint format:
	@CFLAGS='$(ALL_CFLAGS) $(shell pkg-config --cflags mpi-c 2>/dev/null) $(HDF5_CFLAGS) $(TEST_CFLAGS)' CC='$(CC)' scripts/lint.sh $(if $(filter format,$@),--fix) $(FILES)

.PHONY: test-programs check test lint format

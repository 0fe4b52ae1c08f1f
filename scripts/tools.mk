SIMULATE := $(BUILD)/tools/simulate

all: $(SIMULATE)

$(BUILD)/obj/tools/%.o: ALL_CFLAGS += -O3

$(SIMULATE): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tools/simulate/*.c))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RPATH) $^ -fopenmp -lm -o $@

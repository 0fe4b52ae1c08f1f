SIMULATE := $(BUILD)/tools/simulate

all: $(SIMULATE)

$(BUILD)/obj/tools/%.o: ALL_CFLAGS += -O3

$(SIMULATE): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tools/simulate/*.c))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RPATH) $^ -fopenmp -lm -o $@

demo:
	@$(SETUP)
	@$(MAKE) $(SECOND_MAKE) all
	@mkdir -p $(BUILD)/demo
	$(SIMULATE) $(BUILD)/demo/sky.fil --preset parkes --nsamples 262144 --bursts 6 --dm 50 980 --rfi
	$(BUILD)/bin/whistler search $(BUILD)/demo/sky.fil --max-dm 1000 --out $(BUILD)/demo/found
	@$(BUILD)/bin/whistler scripts/demo.lua $(BUILD)/demo/sky.csv $(BUILD)/demo/found.csv

bench: all
	@python3 -u scripts/bench --whistler $(BUILD)/bin/whistler --simulate $(SIMULATE) --folder $(BUILD)/bench $(ARGS)

.PHONY: demo bench

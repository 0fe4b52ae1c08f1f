BUILD ?= build
NVCC ?= $(shell command -v nvcc)
CUDA_ARCHS ?= 75 80 86 90
PACKAGES := lua5.4 readline cfitsio

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter
INCLUDES := -Isrc -Ikernels
# Without contraction, the CPU and the GPU round alike and give the same bits.
ALL_CFLAGS := -std=gnu11 -D_GNU_SOURCE -fopenmp -ffp-contract=off -fno-math-errno -fno-trapping-math \
	$(WARNINGS) $(INCLUDES) $(shell pkg-config --cflags $(PACKAGES)) $(CFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES)) -fopenmp -lm -ldl

ISAS := portable $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512vl -mfma

SIMD_SOURCES := $(wildcard kernels/cpu/*_simd.c)
LIB_SOURCES := $(filter-out $(SIMD_SOURCES) src/bind/% src/shell/%,$(shell find src kernels/cpu -name '*.c'))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) \
	$(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/obj/%.$(isa).o))
CUDA_OBJECTS := $(patsubst %.cu,$(BUILD)/obj/%.cu.o,$(wildcard kernels/cuda/*.cu))

LUA_SOURCES := $(sort $(shell find lua -type f))
SHELL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard src/bind/*.c src/shell/*.c)) $(BUILD)/obj/embedded_files.o

all: $(BUILD)/bin/whistler $(if $(and $(NVCC),$(CUDA_OBJECTS)),$(BUILD)/lib/whistler/cuda.so)

$(BUILD)/bin/whistler: $(SHELL_OBJECTS) $(BUILD)/libwhistler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

# The folders are prerequisites so that removing a file counts as a change.
$(BUILD)/obj/embedded_files.o: scripts/embed-lua.sh src/shell/embedded.h $(LUA_SOURCES) $(shell find lua -type d)
	@mkdir -p $(@D)
	scripts/embed-lua.sh $(LUA_SOURCES) | $(CC) $(ALL_CFLAGS) -x c -c - -o $@

$(BUILD)/libwhistler.a: $(LIB_OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

define SIMD_RULE
$(BUILD)/obj/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) -O3 $$(ISA_FLAGS_$(1)) -DWS_ISA=$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call SIMD_RULE,$(isa))))

GENCODE := $(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	-gencode=arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))

$(BUILD)/obj/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 --fmad=false -lineinfo $(GENCODE) $(INCLUDES) -Xcompiler -fPIC,-Wall -MMD -MP -c $< -o $@

$(BUILD)/lib/whistler/cuda.so: $(CUDA_OBJECTS) src/core/error.c
	@mkdir -p $(@D)
	$(NVCC) -shared $(GENCODE) $(INCLUDES) -Xcompiler -fPIC $^ -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
.PHONY: all

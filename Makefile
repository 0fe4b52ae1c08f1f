# `make` builds $(BUILD)/bin/whistler and installs nothing. docs/install.md lists the other targets.
BUILD ?= build
NVCC ?= $(shell command -v nvcc)
# Turing and later, as far as this nvcc knows them. Other cards compile the last one's PTX, or else the first's.
CUDA_ARCHS ?= $(filter $(if $(NVCC),$(subst sm_,,$(shell $(NVCC) --list-gpu-code))),75 80 86 90 100 120)

# Debian's name for Lua, or else Lua's own.
LUA_PACKAGE ?= $(shell ! pkg-config --exists lua5.4 2>/dev/null && pkg-config --exists 'lua >= 5.4 lua < 5.5' 2>/dev/null && echo lua || echo lua5.4)
PACKAGES := $(LUA_PACKAGE) readline cfitsio fftw3 fftw3f erfa libxxhash sqlite3
# Without libsixel, only one kind of picture in terminals is missing.
SIXEL := $(shell pkg-config --exists libsixel 2>/dev/null && echo libsixel)
PLOT_PACKAGES := cairo-ft cairo-pdf cairo-svg libpng $(SIXEL)
# The plot plugin embeds this font, so that it needs none where it runs.
FONT ?= $(firstword $(wildcard $(addsuffix /DejaVuSans.ttf,/usr/share/fonts/*/dejavu /usr/share/fonts/* $(CONDA_PREFIX)/fonts)))
# The program embeds this JSON library, which also comes with LuaRocks.
DKJSON ?= $(firstword $(wildcard $(addsuffix /share/lua/5.4/dkjson.lua,/usr /usr/local $(CONDA_PREFIX)) \
	$(CONDA_PREFIX)/share/lua/*/luarocks/vendor/dkjson.lua))

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter
INCLUDES := -Isrc -Ikernels
# Without contraction, the CPU and the GPU round alike and give the same bits.
ALL_CFLAGS := -std=gnu11 -D_GNU_SOURCE -fopenmp -ffp-contract=off -fno-math-errno -fno-trapping-math \
	$(WARNINGS) $(INCLUDES) $(shell pkg-config --cflags $(PACKAGES) $(PLOT_PACKAGES) 2>/dev/null) $(CFLAGS)
# conda has GNU libiconv, whose header hides the C library's.
ICONV := $(shell $(CC) $(ALL_CFLAGS) -include iconv.h -E - </dev/null 2>/dev/null | grep -q libiconv_open && echo -liconv)
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) $(ICONV) -lcsv -l:libstdc++.a -fopenmp -lm -ldl
# A bundle's libraries lie in ../lib. Unlike RUNPATH, the old RPATH also finds what they need in turn.
RPATH := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'

ISAS := portable $(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512vl -mfma

SIMD_SOURCES := $(wildcard kernels/cpu/*_simd.c src/core/*_simd.c)
PLOT_SOURCES := $(wildcard src/plot/cairo/*.[cS])
HDF5_SOURCES := $(wildcard src/formats/hdf5/*.c)
LIB_SOURCES := $(filter-out $(SIMD_SOURCES) $(HDF5_SOURCES) $(PLOT_SOURCES) src/sched/mpi/% src/core/psrdada/% src/core/zeromq/% src/bind/% src/shell/%,$(shell find src kernels/cpu -name '*.c'))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/src/table/charconv.o \
	$(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/obj/%.$(isa).o))
CUDA_OBJECTS := $(patsubst %.cu,$(BUILD)/obj/%.cu.o,$(wildcard kernels/cuda/*.cu))

LUA_SOURCES := $(sort $(shell find lua -type f))
SHELL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard src/bind/*.c src/shell/*.c)) $(BUILD)/obj/embedded_files.o

all: $(BUILD)/bin/whistler $(BUILD)/lib/whistler/plot.so $(if $(and $(NVCC),$(CUDA_OBJECTS)),$(BUILD)/lib/whistler/cuda.so)

# Under clang, GCC's runtime would answer omp_get_thread_num for threads that it did not start, always with 0.
OWN_OPENMP = $(if $(findstring clang,$(shell $(CC) --version)),,-l:libgomp.a)

$(BUILD)/bin/whistler: $(SHELL_OBJECTS) $(BUILD)/libwhistler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(RPATH) $^ $(OWN_OPENMP) -Wl,--as-needed $(LIBS) -o $@

$(BUILD)/obj/embed: tools/embed.c src/shell/embedded.h
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(INCLUDES) $(LDFLAGS) $< $(shell pkg-config --cflags --libs $(LUA_PACKAGE)) -lm -ldl -o $@

# The folders are prerequisites so that removing a file counts as a change.
$(BUILD)/obj/embedded_files.o: $(BUILD)/obj/embed $(LUA_SOURCES) $(shell find lua -type d)
	@mkdir -p $(@D)
	$(if $(DKJSON),,$(error dkjson.lua is missing: install lua-dkjson, or give DKJSON=/path/to/dkjson.lua))
	$< $(LUA_SOURCES) $(DKJSON) >$(@:.o=.c)
	$(CC) $(ALL_CFLAGS) -c $(@:.o=.c) -o $@

$(BUILD)/libwhistler.a: $(LIB_OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.cpp
	@mkdir -p $(@D)
	$(CC) -std=c++17 -fno-exceptions $(WARNINGS) $(INCLUDES) $(CFLAGS) -MMD -MP -c $< -o $@

define SIMD_RULE
$(BUILD)/obj/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) -O3 $$(ISA_FLAGS_$(1)) -DWS_ISA=$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call SIMD_RULE,$(isa))))

PTX_ARCHS := $(sort $(firstword $(CUDA_ARCHS)) $(lastword $(CUDA_ARCHS)))
GENCODE := $(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	$(foreach arch,$(PTX_ARCHS),-gencode=arch=compute_$(arch),code=compute_$(arch))

$(BUILD)/obj/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 -O3 --fmad=false -lineinfo $(GENCODE) $(INCLUDES) -Xcompiler -fPIC,-Wall -MMD -MP -c $< -o $@

$(BUILD)/lib/whistler/cuda.so: $(CUDA_OBJECTS) src/core/error.c
	@mkdir -p $(@D)
	$(NVCC) -shared $(GENCODE) $(INCLUDES) -Xcompiler -fPIC $^ -o $@

$(BUILD)/lib/whistler/plot.so: $(PLOT_SOURCES) src/core/error.c $(wildcard src/plot/cairo/*.h) src/plot/canvas.h | prerequisites
	$(if $(FONT),,$(error DejaVuSans.ttf is missing: install fonts-dejavu-core, or give FONT=/path/to/a.ttf))
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -DWS_FONT_FILE='"$(FONT)"' $(if $(SIXEL),,-DWS_NO_SIXEL) -shared -fPIC $(filter-out %.h,$^) \
		$(shell pkg-config --libs $(PLOT_PACKAGES)) -lm -o $@

# Without HDF5, only .h5 files are missing.
HDF5_LIBS := $(shell pkg-config --libs hdf5 2>/dev/null)
HDF5_PLUGIN := $(if $(HDF5_LIBS),$(BUILD)/lib/whistler/hdf5.so)
HDF5_CFLAGS := $(shell pkg-config --cflags hdf5 2>/dev/null)
all: $(HDF5_PLUGIN)

$(BUILD)/lib/whistler/hdf5.so: $(HDF5_SOURCES) src/formats/hdf5_image.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(HDF5_CFLAGS) $(LDFLAGS) -shared -fPIC $(HDF5_SOURCES) $(HDF5_LIBS) -o $@

# Without ZeroMQ, only notebooks are missing. libsodium, on which ZeroMQ itself is built, signs their messages.
ZEROMQ_LIBS := $(shell pkg-config --libs libzmq libsodium 2>/dev/null)
ZEROMQ_CFLAGS := $(shell pkg-config --cflags libzmq libsodium 2>/dev/null)
ZEROMQ_PLUGIN := $(if $(ZEROMQ_LIBS),$(BUILD)/lib/whistler/zeromq.so)
all: $(ZEROMQ_PLUGIN)

$(BUILD)/lib/whistler/zeromq.so: src/core/zeromq/sockets.c src/core/error.c src/core/zeromq.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ZEROMQ_CFLAGS) $(LDFLAGS) -shared -fPIC $(filter %.c,$^) $(ZEROMQ_LIBS) -o $@

# Reading a ring needs the site's own PSRDADA: the folder that has its include and lib.
PSRDADA ?= $(patsubst %/include/dada_hdu.h,%,$(firstword $(wildcard $(addsuffix /include/dada_hdu.h,$(PSRHOME) /usr/local /usr))))
all: $(if $(PSRDADA),$(BUILD)/lib/whistler/psrdada.so)

$(BUILD)/lib/whistler/psrdada.so: src/core/psrdada/ring.c src/core/error.c src/core/psrdada.h src/core/pipe.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -isystem $(PSRDADA)/include $(LDFLAGS) -shared -fPIC $(filter %.c,$^) \
		-L$(PSRDADA)/lib -Wl,-rpath,$(abspath $(PSRDADA))/lib -lpsrdada -lm -o $@

# Without MPI, a run stays on one node.
MPICC ?= $(shell command -v mpicc)
all: $(if $(MPICC),$(BUILD)/lib/whistler/mpi.so)

$(BUILD)/lib/whistler/mpi.so: src/sched/mpi/transport.c src/sched/transport.h
	@mkdir -p $(@D)
	$(MPICC) -std=gnu11 $(WARNINGS) $(INCLUDES) $(CFLAGS) $(LDFLAGS) -shared -fPIC $< -o $@

$(LIB_OBJECTS) $(SHELL_OBJECTS) $(CUDA_OBJECTS): | prerequisites

prerequisites:
	@scripts/prerequisites.sh '$(CC)' $(PACKAGES) $(PLOT_PACKAGES)

docs: $(BUILD)/bin/whistler
	$< scripts/reference.lua >$(BUILD)/reference.md && mv $(BUILD)/reference.md docs/reference.md

clean:
	rm -rf $(BUILD)

# For targets that install packages and then start a second make, which can see them.
SECOND_MAKE = --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SETUP = scripts/setup.sh build $(if $(NVCC),cuda) $(1) && echo 'Building $(if $(NVCC),with,without) CUDA.'

include scripts/tools.mk scripts/test.mk scripts/install.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
.PHONY: all prerequisites docs clean

# Sources are found by wildcard: a new file needs no line here. `make help` lists the targets.

VERSION := $(shell sed -n 's/.*TD_VERSION "\(.*\)"/\1/p' include/tandem.h)
# The shared library's number: it changes when a program built against the last one would break.
ABI := 0

# VARIANT is empty, clang, asan, tsan or fuzz. Each has its own build folder.
VARIANT ?=
BUILD := build$(VARIANT:%=/%)
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS))
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.DEFAULT_GOAL := all

ifneq ($(filter clang fuzz,$(VARIANT)),)
  CC := clang
endif
# Under a sanitizer, compiling costs far more than the tests do.
CFLAGS_asan := -Og -g1 -fno-omit-frame-pointer
CFLAGS_tsan := -O0 -g1
CFLAGS_fuzz := -O1 -g -fsanitize=fuzzer-no-link -Wno-pass-failed
SANITIZE_asan := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_tsan := -fsanitize=thread
SANITIZE_fuzz := $(SANITIZE_asan)
CFLAGS ?= $(or $(CFLAGS_$(VARIANT)),-O2 -gdwarf-4)
CCACHE ?= $(shell command -v ccache)
CUDA_HOME ?= /usr/local/cuda
PYTHON ?= python3

# ThreadSanitizer cannot see OpenMP's synchronisation. Without OpenMP the interpreter uses one thread.
ifeq ($(filter tsan fuzz,$(VARIANT)),)
  OPENMP := $(shell echo 'int main(void) { return 0; }' | $(CC) -fopenmp -xc - -o /dev/null 2>/dev/null && echo -fopenmp)
endif

WARNINGS := -Wall -Wextra -pedantic -Wshadow $(if $(WERROR),-Werror)
INCLUDES := -I. -Iinclude -Ibuild/generated -D_GNU_SOURCE
# Every mode must give the same bits, so the compiler may never fuse a multiply and an add.
LANGUAGE := -std=c11 -ffp-contract=off -fno-math-errno -fno-trapping-math $(or $(OPENMP),-fopenmp-simd -Wno-unknown-pragmas)
CODE := -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -pthread $(SANITIZE_$(VARIANT))
LINK = -Wl,--gc-sections -pthread $(OPENMP) $(SANITIZE_$(VARIANT)) $(LDFLAGS)
LIBS = -lm -ldl $(LDLIBS)

ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine)),)
  AVX2 := -mavx2 -mfma -mf16c
  AVX512 := $(AVX2) -mavx512f -mavx512bw -mavx512dq -mavx512vl
endif
isa_flags = $(if $(filter %_avx2.c,$1),$(AVX2))$(if $(filter %_avx512.c,$1),$(AVX512))

sources = $(sort $(shell find $1 -name '*.c'))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $1))
# Prints a short line in place of the command, unless V=1.
say = $(if $(V),,@printf '  %-5s %s\n' $1 $@;) mkdir -p $(@D);
link = $(call say,LINK) $(CC) $(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS)
archive = $(call say,AR) rm -f $@; $(AR) qcs $@ $(filter %.o,$^)

LIBRARY_FOLDERS := core blockspec interp codegen $(wildcard device sim) cuda opencl runtime tools ops
# Only the command fuzzes.
COMMAND_SOURCES := $(call sources,cli tools/fuzz)
LIBRARY_SOURCES := $(filter-out $(COMMAND_SOURCES),$(call sources,$(LIBRARY_FOLDERS)))
# The GPT-2 example reads JSON with Jansson. Without that, it and its tests are left out.
JANSSON := $(shell pkg-config --libs jansson 2>/dev/null)
LEFT_OUT := $(if $(JANSSON),,examples/gpt2/% tests/kernels/gpt2_test.c $(BUILD)/examples/gpt2)
SOURCES := $(LIBRARY_SOURCES) $(COMMAND_SOURCES) $(filter-out $(LEFT_OUT),$(call sources,examples bench tests))
LIBRARY := $(BUILD)/libtandem.a

# An example or a benchmark is one file, or a folder with a main.c.
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $1/*.c)) $(patsubst %/main.c,$(BUILD)/%,$(wildcard $1/*/main.c))
EXAMPLES := $(filter-out $(LEFT_OUT),$(call programs,examples))
BENCHMARKS := $(call programs,bench)

.PHONY: all library run bench clean help
all: library $(BUILD)/tandem $(EXAMPLES) ## the libraries, the command and the examples
library: $(LIBRARY) $(BUILD)/libtandem.so

run: $(BUILD)/examples/demo ## PReLU and a GEMM in the interpreter and on every GPU, timed and compared bit for bit
	@$<

bench: $(BENCHMARKS) ## every benchmark, one after another
	@set -e; for benchmark in $^; do $$benchmark; done
	@if command -v $(PYTHON) >/dev/null; then $(MAKE) bench-gpu; fi

clean: ## remove all that was built
	rm -rf build

help:
	@sed -n 's/^\([a-z0-9%-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 22

$(LIBRARY): $(call objects,$(LIBRARY_SOURCES)) $(wildcard $(LIBRARY_FOLDERS))
	$(archive)

# OpenMP's threads outlive a dlclose, so the library must stay loaded.
$(BUILD)/libtandem.so: $(call objects,$(LIBRARY_SOURCES))
	$(link) -shared -Wl,-soname,libtandem.so.$(ABI) -Wl,-z,nodelete
	@ln -sf libtandem.so $@.$(ABI)

$(BUILD)/tandem: $(call objects,$(COMMAND_SOURCES)) $(LIBRARY)
	$(link)

$(EXAMPLES) $(BENCHMARKS): $(BUILD)/%: $$(call objects,$$(wildcard $$*.c $$*/*.c)) $(LIBRARY)
	$(link)

$(BUILD)/examples/gpt2: LIBS += $(JANSSON)
$(BUILD)/obj/examples/gpt2/%.o: INCLUDES += $(shell pkg-config --cflags jansson)

# `#include "embed/PATH.inc"` gives the bytes of the file PATH as a list of characters, with a NUL at the end.
EMBEDDED := $(addprefix build/generated/,$(sort $(shell grep -ho 'embed/[a-zA-Z0-9_./-]*\.inc' $(SOURCES))))
build/generated/embed/%.inc: %
	$(call say,EMBED) { od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g"; echo 0; } > $@

# The scalar ops of every dtype, as the text that generated code starts with.
EMBEDDED += build/generated/scalar_text.inc
build/generated/scalar_text.inc: core/scalar/functions.h $(wildcard core/scalar/*)
	$(call say,EMBED) $(CC) -E -P -I. -DTD_SCALAR_AS_TEXT $< -o $@.i && sed -f core/scalar/embed.sed $@.i > $@

$(BUILD)/obj/%.o: %.c | $(EMBEDDED)
	$(call say,CC) $(CCACHE) $(CC) $(LANGUAGE) $(WARNINGS) $(CODE) $(INCLUDES) $(call isa_flags,$<) $(CPPFLAGS) \
	  $(CFLAGS) $(FILE_FLAGS) -MMD -MP -c $< -o $@

# The interpreter's loops over a group of elements gain a fifth from being unrolled.
$(BUILD)/obj/interp/loops_avx%.o: FILE_FLAGS = $(if $(SANITIZE_$(VARIANT)),,-O3 $(KEEP_CLAMPS))
# gcc would compute a function apart for each bound of a clamp, and then need masks and blends to vectorise that.
KEEP_CLAMPS = $(if $(findstring clang,$(shell $(CC) --version)),,-fno-thread-jumps -fno-tree-pre)

include tests/tests.mk tests/checks.mk bench/gpu/bench.mk packaging/install.mk python/python.mk
-include $(patsubst %.o,%.d,$(call objects,$(SOURCES)))

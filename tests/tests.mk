# Building and running the tests. FILTER is a --gtest_filter pattern.

FILTER ?= *
TEST_FLAGS ?= --jobs=$(JOBS)
TANDEM_CACHE_DIR ?= $(CURDIR)/build/cache

# These folders hold no cases: the harness, libFuzzer targets, and programs built against an installed library.
NOT_CASES := tests/support/% tests/fuzz/% tests/install/% %/main.c
TEST_SOURCES := $(filter-out $(NOT_CASES) $(LEFT_OUT),$(call sources,tests))
HARNESS := $(BUILD)/obj/tests/support/shim.o $(BUILD)/tests/libsupport.a
# The makers' OpenCL drivers leak, and some refuse to load beside a sanitizer.
INSTRUMENTED := TEST_INSTRUMENTED=1 TANDEM_OPENCL_LOADER=/dev/null
# OpenMP threads that spin while they wait starve the other test processes.
run_tests = @OMP_WAIT_POLICY=passive TANDEM_CACHE_DIR='$(TANDEM_CACHE_DIR)' TEST_BUILD=$(BUILD) \
  $(if $(SANITIZE_$(VARIANT)),$(INSTRUMENTED)) $(TEST_WRAPPER) $< $(TEST_FLAGS) --gtest_filter='$(FILTER)'

.PHONY: test test-large conformance
test: $(BUILD)/tests/all all ## all tests but the largest; FILTER='gemm.*/cuda' picks some
	$(run_tests)

test-large: $(BUILD)/tests/all all ## the tests that need minutes or many gigabytes
	$(run_tests) --large

test-%: $(BUILD)/tests/% ## the tests of one folder, as in `make test-core`
	$(run_tests)

$(BUILD)/tests/cli: | $(BUILD)/tandem

test-kernels: $(filter %/gpt2,$(EXAMPLES))
$(BUILD)/tests/codegen $(BUILD)/tests/sim: $(call objects,tests/kernels/harness.c tests/kernels/references.c)
$(BUILD)/tests/sim: $(call objects,tests/codegen/generated.c)

CASES ?= tests/pallas-cases
ON ?= interp
conformance: $(BUILD)/conformance ## the recorded Pallas cases in CASES=DIR, in the mode ON=MODE
	@$< $(CASES) $(ON)

$(BUILD)/conformance: $(call objects,$(filter-out %_test.c,$(call sources,tests/conformance))) $(LIBRARY)
	$(link)

$(BUILD)/tests/libsupport.a: $(call objects,$(call sources,tests/support))
	$(archive)

WRAPPED := td_call_with td_device_open malloc calloc realloc aligned_alloc posix_memalign strdup strndup
folder_sources = $(if $(filter all,$1),$(TEST_SOURCES),$(filter tests/$1/%,$(TEST_SOURCES)))
TEST_PROGRAMS := $(patsubst %,$(BUILD)/tests/%,all $(sort $(foreach file,$(TEST_SOURCES),$(word 2,$(subst /, ,$(file))))))
$(TEST_PROGRAMS): $(BUILD)/tests/%: $$(call objects,$$(call folder_sources,$$*)) $(HARNESS) $(LIBRARY)
	$(call say,LINK) $(CXX) $(LINK) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $(filter %.o,$^) \
	  -Wl,--start-group $(filter %.a,$^) -Wl,--end-group $$(cat build/gtest/libs) $(LIBS)

$(BUILD)/tests/all $(BUILD)/tests/cli $(BUILD)/tests/cuda: | $(BUILD)/tests/mock-cuda.so
MOCK_OBJECTS := $(call objects,$(wildcard tests/cuda/mock/*.c))
$(BUILD)/tests/mock-cuda.so: $(MOCK_OBJECTS)
	$(link) -shared -Wl,-soname,libcuda.so.1
-include $(MOCK_OBJECTS:.o=.d)

# Tests hold our declarations against the makers' headers, where those are installed.
$(BUILD)/obj/tests/%.o: INCLUDES += -isystem $(CUDA_HOME)/include

$(BUILD)/obj/tests/support/shim.o: tests/support/shim.cc tests/support/case.h build/gtest/libs
	$(call say,CXX) $(CCACHE) $(CXX) -std=c++17 $(WARNINGS) -I. $$(cat build/gtest/includes) $(CXXFLAGS) -c $< -o $@

build/gtest/libs: tests/support/find-gtest.sh
	@CXX='$(CXX)' GTEST_DIR='$(GTEST_DIR)' sh $< $(@D)

# `make fuzz-npy` runs tests/fuzz/npy.c under libFuzzer and the sanitizers, starting from tests/fuzz/npy/ if it exists.
SECONDS_OF_FUZZING ?= 600
fuzz-%: ## a libFuzzer target of tests/fuzz/ for SECONDS_OF_FUZZING, as in `make fuzz-npy`
	@$(MAKE) VARIANT=fuzz build/fuzz/fuzzers/$*
	@mkdir -p build/fuzz/corpus/$*
	build/fuzz/fuzzers/$* -max_total_time=$(SECONDS_OF_FUZZING) -artifact_prefix=build/fuzz/ \
	  $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) build/fuzz/corpus/$* $(wildcard tests/fuzz/$*/)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(LIBRARY)
	$(link) -fsanitize=fuzzer

.PHONY: interface
$(BUILD)/tests/release: | $(BUILD)/libtandem.so
interface: $(BUILD)/libtandem.so ## record today's interface as the one that the tests hold later versions to
	sh tests/release/interface.sh $< $(BUILD)/interface.o > tests/release/interface.txt

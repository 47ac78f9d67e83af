# Valgrind, the sanitizers and the linters. The first two run the interpreter and the generator, and no driver but the mock.

.PHONY: memcheck sanitize lint format lint-format lint-includes lint-c lint-python

VALGRIND := valgrind -q --error-exitcode=99 --leak-check=full --errors-for-leak-kinds=definite,indirect \
  --show-leak-kinds=definite,indirect --fair-sched=yes
memcheck: TEST_WRAPPER = $(INSTRUMENTED) $(VALGRIND)
memcheck: $(BUILD)/tests/all all ## the tests under Valgrind
	$(run_tests) --timeout=900

sanitize: ## the tests under ASan and UBSan, and those with "thread" in their name under TSan
	@$(MAKE) VARIANT=asan test
	@$(MAKE) VARIANT=tsan test-runtime test-cuda FILTER='*thread*'

C_FILES := $(sort $(shell find $(wildcard include $(LIBRARY_FOLDERS) cli examples bench tests python) \
  -name '*.[ch]' -o -name '*.cc'))
PYTHON_FILES := $(sort $(shell find $(wildcard bench examples python tests) -name '*.py'))

lint: lint-format lint-includes lint-python lint-c ## formatting, includes, both compilers' warnings, clang-tidy, ruff, mypy

format: ## apply the project's formatting
	@clang-format -i $(C_FILES)
	$(if $(PYTHON_FILES),@ruff format -q $(PYTHON_FILES))

lint-format:
	@clang-format --dry-run -Werror $(C_FILES)

lint-includes:
	@sh tests/support/check-includes.sh $(C_FILES)

lint-python:
	$(if $(PYTHON_FILES),@ruff check -q $(PYTHON_FILES) && ruff format -q --check $(PYTHON_FILES) && mypy $(filter-out python/tests/%,$(PYTHON_FILES)))

# clang-tidy reports clang's own warnings too. A stamp records each file that has passed.
LINT_STAMPS := $(patsubst %.c,build/lint/%.ok,$(SOURCES) $(call sources,python/native))
build/lint/python/%.ok: CPPFLAGS += $(PYTHON_HEADERS)
# This program includes a header that an export writes.
build/lint/tests/cuda/export/main.ok: private CPPFLAGS += -isystem build/lint/export
build/lint/tests/cuda/export/main.ok: build/lint/export/gemm.h
build/lint/export/gemm.h: | $(BUILD)/tandem
	@mkdir -p $(@D)
	@$(BUILD)/tandem export gemm a=zeros:f16:64x64 b=zeros:f16:64x64 --out $(@:.h=) --targets sm_80 >/dev/null
lint-c: $(LINT_STAMPS)
LINT_FLAGS = $(LANGUAGE) $(WARNINGS) $(INCLUDES) -isystem $(CUDA_HOME)/include $(call isa_flags,$<) $(CPPFLAGS)
build/lint/%.ok: %.c .clang-tidy | $(EMBEDDED)
	$(call say,LINT) gcc $(LINT_FLAGS) -Werror -fsyntax-only -MMD -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(LINT_FLAGS) >$@ 2>&1 || { cat $@; false; }
-include $(LINT_STAMPS:.ok=.d)

.PHONY: docs-check
docs-check: all ## build and run the programs of the tutorial and the other pages, and compare what they print
	@bash tests/docs/check.sh docs/*.md

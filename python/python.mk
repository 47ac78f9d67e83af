# The Python package. Nothing else needs these rules, or Python.

.PHONY: python wheel test-python python-install-check python-interface bench-python
EXTENSION := $(BUILD)/python/_native.abi3.so
EXTENSION_OBJECTS := $(call objects,$(call sources,python/native))
PYTHON_H = $(wildcard $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h)
NO_HEADERS = the extension needs $(PYTHON) and its headers: python3-dev on Debian and Ubuntu, python3-devel on Fedora
PYTHON_HEADERS = -isystem $(dir $(or $(PYTHON_H),$(error $(NO_HEADERS))))
IN_PACKAGE = PYTHONPATH=$(CURDIR)/python $(PYTHON)

python: python/tandem/_native.abi3.so ## the Python extension, in place: use the package with PYTHONPATH=python

test-python: python $(BUILD)/tests/mock-cuda.so ## the Python tests; PYTEST takes pytest's options
	TEST_BUILD=$(BUILD) $(IN_PACKAGE) -m pytest -q $(PYTEST)

wheel: ## a manylinux wheel and a source archive, in build/dist; it needs micromamba
	@sh packaging/wheel.sh

python-install-check: wheel ## install the package from that wheel and from git, and run the README's examples with each
	@PYTHON=$(PYTHON) sh python/check-install.sh

python-interface: python ## record the public names as those that the tests hold later versions to
	$(IN_PACKAGE) python/tests/test_released_names.py

bench-python: python ## the host time of a launch from Python, against Triton's
	@$(IN_PACKAGE) bench/python_launch.py

$(EXTENSION_OBJECTS): FILE_FLAGS = $(PYTHON_HEADERS)

# The library's symbols stay inside, so that another copy of it can share the process.
$(EXTENSION): $(EXTENSION_OBJECTS) $(LIBRARY)
	$(link) -shared -Wl,-z,nodelete -Wl,--exclude-libs,ALL

python/tandem/_native.abi3.so: $(EXTENSION)
	@cp -f $< $@.new && mv -f $@.new $@

-include $(EXTENSION_OBJECTS:.o=.d)

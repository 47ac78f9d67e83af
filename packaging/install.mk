# `make install`, with the usual PREFIX and DESTDIR.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

absolute = $$(realpath -ms -- '$1')
# fill TEMPLATE FOLDER
fill = sed -e 's|@VERSION@|$(VERSION)|g; s|@ABI@|$(ABI)|g; s|@OPENMP@|$(OPENMP)|g' \
  -e "s|@LIBDIR@|$(call absolute,$(LIBDIR))|g; s|@INCLUDEDIR@|$(call absolute,$(INCLUDEDIR))|g" \
  packaging/$1.in > '$(DESTDIR)$(LIBDIR)/$2/$1' && chmod 644 '$(DESTDIR)$(LIBDIR)/$2/$1'

.PHONY: install uninstall install-check
install: library $(BUILD)/tandem ## headers, libraries, the command, pkg-config and CMake files, under PREFIX
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(INCLUDEDIR)/tandem' '$(DESTDIR)$(LIBDIR)/pkgconfig' \
	  '$(DESTDIR)$(LIBDIR)/cmake/tandem'
	install -m 755 $(BUILD)/tandem '$(DESTDIR)$(BINDIR)'
	install -m 644 include/tandem.h '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 include/tandem/*.h '$(DESTDIR)$(INCLUDEDIR)/tandem'
	install -m 644 $(LIBRARY) '$(DESTDIR)$(LIBDIR)'
	install -m 755 $(BUILD)/libtandem.so '$(DESTDIR)$(LIBDIR)/libtandem.so.$(VERSION)'
	ln -sf libtandem.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/libtandem.so.$(ABI)'
	ln -sf libtandem.so.$(ABI) '$(DESTDIR)$(LIBDIR)/libtandem.so'
	@$(call fill,tandem.pc,pkgconfig)
	@$(call fill,tandem-config.cmake,cmake/tandem)
	@$(call fill,tandem-config-version.cmake,cmake/tandem)

uninstall: ## remove what `make install` put under PREFIX
	rm -rf '$(DESTDIR)$(BINDIR)/tandem' '$(DESTDIR)$(INCLUDEDIR)/tandem' '$(DESTDIR)$(INCLUDEDIR)/tandem.h' \
	  '$(DESTDIR)$(LIBDIR)'/libtandem.* '$(DESTDIR)$(LIBDIR)/pkgconfig/tandem.pc' '$(DESTDIR)$(LIBDIR)/cmake/tandem'

install-check: library $(BUILD)/tandem ## build the README's program against an installed copy, as C and as C++20
	@MAKE='$(MAKE)' sh tests/install/check.sh

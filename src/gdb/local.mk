# The script that GDB loads with the shared library. It finds that by the library's path and name.

gdbautoloaddir = $(datadir)/gdb/auto-load
pkgdata_DATA = libjitmem-gdb.py
EXTRA_DIST += src/gdb/libjitmem-gdb.py
CLEANFILES += libjitmem-gdb.py

libjitmem-gdb.py: Makefile src/gdb/libjitmem-gdb.py
	$(AM_V_GEN)$(SED) 's|[@]bindir@|$(bindir)|' $(srcdir)/src/gdb/libjitmem-gdb.py >$@

install-data-local: libjitmem-gdb.py libjitmem.la
	@name=`$(SED) -n "s/^library_names='\([^ ']*\).*/\1/p" libjitmem.la`; \
	folder='$(DESTDIR)$(gdbautoloaddir)$(libdir)'; test -z "$$name" || \
	{ $(MKDIR_P) "$$folder" && $(INSTALL_DATA) libjitmem-gdb.py "$$folder/$$name-gdb.py"; }

.PHONY: uninstall-gdb-script
uninstall-local: uninstall-gdb-script
uninstall-gdb-script:
	rm -f '$(DESTDIR)$(gdbautoloaddir)$(libdir)'/libjitmem.*-gdb.py

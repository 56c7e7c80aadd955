# CMake's package files.

cmakedir = $(libdir)/cmake/jitmem
cmake_DATA = jitmem-config.cmake jitmem-config-version.cmake
CLEANFILES += $(cmake_DATA)

# By make, because configure would leave ${prefix} in the directories.
$(cmake_DATA): Makefile packaging/cmake/jitmem-config.cmake.in \
		packaging/cmake/jitmem-config-version.cmake.in
	$(AM_V_GEN)$(SED) -e 's|[@]libdir@|$(libdir)|' -e 's|[@]includedir@|$(includedir)|' \
	    -e 's|[@]LIBS@|$(LIBS)|' -e 's|[@]VERSION@|$(VERSION)|' \
	    -e 's|[@]POINTER_SIZE@|$(POINTER_SIZE)|' $(srcdir)/packaging/cmake/$@.in >$@

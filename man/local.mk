# The manual pages. Functions that share a page are installed as links to it.

dist_man1_MANS = man/jitmem.1
dist_man7_MANS = man/jitmem.7
dist_man3_MANS = \
	man/jitmem_adopt.3 \
	man/jitmem_allocate.3 \
	man/jitmem_allocate_dual.3 \
	man/jitmem_buffers_allocate.3 \
	man/jitmem_describe_code.3 \
	man/jitmem_engine_load.3 \
	man/jitmem_find_code.3 \
	man/jitmem_image_new.3 \
	man/jitmem_last_error.3 \
	man/jitmem_mapper_new.3 \
	man/jitmem_name_code.3 \
	man/jitmem_pool_add.3 \
	man/jitmem_pool_new.3 \
	man/jitmem_rtdyld_new.3

# Automake would distribute these only from a tree that installs them.
EXTRA_DIST += man/jitmem-llvm.1 man/jitmem_llvm_load.3
if WITH_LLVM
dist_man1_MANS += man/jitmem-llvm.1
dist_man3_MANS += man/jitmem_llvm_load.3
endif

# Prints "PAGE NAME" for each further name in a page's NAME section.
list_manual_links = cd $(srcdir) && $(AWK) ' \
    $$1 == ".Sh" { names = $$2 == "NAME"; page = "" } \
    names && $$1 == ".Nm" { if (page) print page, $$2; else page = $$2 }' $(dist_man3_MANS)

install-data-hook:
	($(list_manual_links)) | while read -r page name; do \
	    page=$$(echo $$page | $(SED) '$(transform)') && \
	    (cd '$(DESTDIR)$(man3dir)' && rm -f $$name.3 && $(LN_S) $$page.3 $$name.3) || exit; \
	done

.PHONY: uninstall-manual-links
uninstall-local: uninstall-manual-links
uninstall-manual-links:
	($(list_manual_links)) | while read -r page name; do \
	    rm -f '$(DESTDIR)$(man3dir)'/$$name.3 || exit; \
	done

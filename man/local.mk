# The manual pages. Functions that share a page are installed as links to it.

dist_man1_MANS = man/jitmem.1
dist_man7_MANS = \
	man/jitmem-engine.7 \
	man/jitmem-frames.7 \
	man/jitmem-mapper.7 \
	man/jitmem-pool.7 \
	man/jitmem-tools.7 \
	man/jitmem.7
dist_man3_MANS = \
	man/jitmem_adopt.3 \
	man/jitmem_allocate.3 \
	man/jitmem_allocate_dual.3 \
	man/jitmem_allocate_with.3 \
	man/jitmem_buffers_allocate.3 \
	man/jitmem_buffers_size.3 \
	man/jitmem_describe_code.3 \
	man/jitmem_discard.3 \
	man/jitmem_engine_exported.3 \
	man/jitmem_engine_free.3 \
	man/jitmem_engine_input.3 \
	man/jitmem_engine_load.3 \
	man/jitmem_engine_lookup.3 \
	man/jitmem_find_code.3 \
	man/jitmem_image_new.3 \
	man/jitmem_image_publish.3 \
	man/jitmem_last_error.3 \
	man/jitmem_mapper_get_stats.3 \
	man/jitmem_mapper_name.3 \
	man/jitmem_mapper_new.3 \
	man/jitmem_mapper_trim.3 \
	man/jitmem_name_code.3 \
	man/jitmem_page_size.3 \
	man/jitmem_pool_add.3 \
	man/jitmem_pool_add_with.3 \
	man/jitmem_pool_find.3 \
	man/jitmem_pool_get_stats.3 \
	man/jitmem_pool_new.3 \
	man/jitmem_pool_patch.3 \
	man/jitmem_pool_release.3 \
	man/jitmem_pool_reserve.3 \
	man/jitmem_pool_strategy.3 \
	man/jitmem_pool_trim.3 \
	man/jitmem_protect.3 \
	man/jitmem_release.3 \
	man/jitmem_rtdyld_allocate_code.3 \
	man/jitmem_rtdyld_create_context.3 \
	man/jitmem_rtdyld_finalize.3 \
	man/jitmem_rtdyld_free.3 \
	man/jitmem_rtdyld_mapper.3 \
	man/jitmem_rtdyld_name.3 \
	man/jitmem_rtdyld_new.3 \
	man/jitmem_sync.3 \
	man/jitmem_version.3

# Automake would distribute these only from a tree that installs them.
llvm_manual_pages = man/jitmem_llvm_compile.3 man/jitmem_llvm_load.3 man/jitmem_llvm_wrap.3
EXTRA_DIST += man/jitmem-llvm.1 $(llvm_manual_pages)
if WITH_LLVM
dist_man1_MANS += man/jitmem-llvm.1
dist_man3_MANS += $(llvm_manual_pages)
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

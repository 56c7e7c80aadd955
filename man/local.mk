# A function that shares a page has a file of one .so line.
dist_man1_MANS = man/jitmem.1
dist_man7_MANS = man/jitmem.7
dist_man3_MANS = \
	man/jitmem_allocate.3 \
	man/jitmem_backend.3 \
	man/jitmem_buffers_allocate.3 \
	man/jitmem_buffers_free.3 \
	man/jitmem_buffers_size.3 \
	man/jitmem_engine_exported.3 \
	man/jitmem_engine_free.3 \
	man/jitmem_engine_input.3 \
	man/jitmem_engine_load.3 \
	man/jitmem_engine_lookup.3 \
	man/jitmem_last_error.3 \
	man/jitmem_mapper_free.3 \
	man/jitmem_mapper_get_stats.3 \
	man/jitmem_mapper_name.3 \
	man/jitmem_mapper_new.3 \
	man/jitmem_mapper_trim.3 \
	man/jitmem_name_code.3 \
	man/jitmem_page_size.3 \
	man/jitmem_pool_add.3 \
	man/jitmem_pool_commit.3 \
	man/jitmem_pool_free.3 \
	man/jitmem_pool_get_stats.3 \
	man/jitmem_pool_new.3 \
	man/jitmem_pool_patch.3 \
	man/jitmem_pool_release.3 \
	man/jitmem_pool_reserve.3 \
	man/jitmem_pool_strategy.3 \
	man/jitmem_pool_trim.3 \
	man/jitmem_protect.3 \
	man/jitmem_release.3 \
	man/jitmem_set_error.3 \
	man/jitmem_version.3

if WITH_LLVM
dist_man1_MANS += man/jitmem-llvm.1
dist_man3_MANS += \
	man/jitmem_llvm_compile.3 \
	man/jitmem_llvm_compile_module.3 \
	man/jitmem_llvm_load.3 \
	man/jitmem_llvm_load_module.3 \
	man/jitmem_llvm_wrap.3
endif

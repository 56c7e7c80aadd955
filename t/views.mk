# The tests of write views, discard and the options of blocks.

program_tests += \
	t/0190-block-options.t \
	t/0191-dual-blocks.t \
	t/0192-discard.t \
	t/0193-range-costs.t \
	t/0194-crowded-reach.t \
	t/0195-copied-pages.t \
	t/0534-memory-to-count-on.t \
	t/0554-hostile-workers.t \
	t/0591-pool-views.t \
	t/0592-views-fork.t

view_helpers = t/fixtures/views/settings.c t/fixtures/views/settings.h $(storage_helpers)
t_0190_block_options_t_SOURCES = t/0190-block-options.c $(view_helpers)
t_0191_dual_blocks_t_SOURCES = t/0191-dual-blocks.c $(view_helpers)
t_0192_discard_t_SOURCES = t/0192-discard.c $(view_helpers)
t_0193_range_costs_t_SOURCES = t/0193-range-costs.c $(view_helpers)
t_0194_crowded_reach_t_SOURCES = t/0194-crowded-reach.c $(failing_helpers)
t_0195_copied_pages_t_SOURCES = t/0195-copied-pages.c $(view_helpers)
t_0534_memory_to_count_on_t_SOURCES = t/0534-memory-to-count-on.c $(view_helpers)
t_0554_hostile_workers_t_SOURCES = t/0554-hostile-workers.c $(view_helpers)
t_0591_pool_views_t_SOURCES = t/0591-pool-views.c $(view_helpers)
t_0592_views_fork_t_SOURCES = t/0592-views-fork.c $(view_helpers)

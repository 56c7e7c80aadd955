/* A pool's options, and how its strategy is chosen. t/0910-emulators.t runs the automatic cases. */
#include "lib/pools.h"

#include <stdlib.h>
#include <sys/mman.h>

static void check_choice(jitmem_pool_options options, int result, jitmem_strategy strategy)
{
    jitmem_mapper *mapper = new_mapper();
    jitmem_pool *pool = (jitmem_pool *)mapper;
    options.struct_size = sizeof options;
    CHECK_RESULT(jitmem_pool_new(mapper, &options, &pool), result);
    CHECK_INT(pool == NULL, result != 0);
    CHECK_INT(jitmem_pool_strategy(pool), strategy);
    jitmem_pool_free(pool);
    jitmem_mapper_free(mapper);
}

static void check_refused(jitmem_pool_options options, int result)
{
    check_choice(options, result, JITMEM_STRATEGY_AUTO);
}

static void check_dual_or_refused(jitmem_pool_options options)
{
    if (dual_can_work())
        check_choice(options, 0, JITMEM_STRATEGY_DUAL);
    else
        check_refused(options, -ENOTSUP);
}

static jitmem_strategy best_strategy(void)
{
    return dual_can_work() ? JITMEM_STRATEGY_DUAL : JITMEM_STRATEGY_REPLACE;
}

static void set_variable(const char *value)
{
    test_context("JITMEM_STRATEGY='%s'", value);
    CHECK_SYSTEM(setenv("JITMEM_STRATEGY", value, 1));
}

static void the_automatic_choice_never_runs_stale_code(void)
{
    jitmem_pool *pool = new_automatic_pool();
    for (int value = 0; value < 10; value += 2) {
        function target = add_function(pool, 64, value);
        check_function(target);
        patch_function(pool, &target, value + 1);
        release_function(pool, &target);
    }
    CHECK_INT(jitmem_pool_strategy(pool), best_strategy());
    jitmem_pool_free(pool);
}

static void forced_dual_gets_no_automatic_fallback(void)
{
    check_dual_or_refused((jitmem_pool_options){.strategy = JITMEM_STRATEGY_DUAL});
}

static void replace_can_be_asked_for(void)
{
    check_choice((jitmem_pool_options){.strategy = JITMEM_STRATEGY_REPLACE}, 0,
                 JITMEM_STRATEGY_REPLACE);
    set_variable(" Replace");
    check_choice((jitmem_pool_options){0}, 0, JITMEM_STRATEGY_REPLACE);
}

/* It keeps its strategy for good, so it must not settle for a slower one. */
static void a_pool_is_not_made_in_a_shortage(void)
{
    need_to_survive_without_mappings();
    const jitmem_strategy best = best_strategy();
    jitmem_mapper *mapper = new_mapper();
    const jitmem_block filler = use_up_mappings();
    for (size_t spare = 0; spare < 12; spare++) {
        test_context("%zu mappings to spare", spare);
        jitmem_pool *pool;
        const int error = jitmem_pool_new(mapper, NULL, &pool);
        CHECK_INT(error ? error : (int)jitmem_pool_strategy(pool), error ? -ENOMEM : (int)best);
        jitmem_pool_free(pool);
        CHECK_SYSTEM(munmap((char *)filler.base + spare * PAGE, PAGE));
    }
    CHECK_SYSTEM(munmap(filler.base, filler.size));
    jitmem_mapper_free(mapper);
}

static void the_variable_takes_any_case_and_spaces(void)
{
    static const char *const words[][3] = {
        {"flip", "dual", "auto"},
        {"FLIP", "DUAL", "AUTO"},
        {"  fLip ", "\tDual\n", " "},
        {"Flip\r\n", " dual", ""},
    };
    for (size_t i = 0; i < COUNT(words); i++) {
        set_variable(words[i][0]);
        check_choice((jitmem_pool_options){0}, 0, JITMEM_STRATEGY_FLIP);
        set_variable(words[i][1]);
        check_dual_or_refused((jitmem_pool_options){0});
        set_variable(words[i][2]);
        check_choice((jitmem_pool_options){0}, 0, best_strategy());
    }
}

static void an_unknown_word_is_refused(void)
{
    static const char *const words[] = {"tape", "fli", "flips", "flip dual", "2"};
    for (size_t i = 0; i < COUNT(words); i++) {
        set_variable(words[i]);
        check_refused((jitmem_pool_options){0}, -EINVAL);
        CHECK_CONTAINS(jitmem_last_error(), "JITMEM_STRATEGY");
        CHECK_CONTAINS(jitmem_last_error(), words[i]);
    }
}

static void the_option_wins(void)
{
    static const char *const words[] = {"dual", "flip", "tape"};
    for (size_t i = 0; i < COUNT(words); i++) {
        set_variable(words[i]);
        check_choice((jitmem_pool_options){.strategy = JITMEM_STRATEGY_FLIP}, 0,
                     JITMEM_STRATEGY_FLIP);
        check_dual_or_refused((jitmem_pool_options){.strategy = JITMEM_STRATEGY_DUAL});
    }
}

static void bad_options_are_refused(void)
{
    check_refused((jitmem_pool_options){.flags = 1U << 30}, -EINVAL);
    check_refused((jitmem_pool_options){.strategy = (jitmem_strategy)4}, -EINVAL);
    check_refused((jitmem_pool_options){.alignment = 48}, -EINVAL);
    check_refused((jitmem_pool_options){.alignment = 2 * PAGE}, -EINVAL);
    jitmem_pool *pool = NULL;
    CHECK_RESULT(jitmem_pool_new(NULL, NULL, &pool), -EINVAL);
    jitmem_mapper *unused = new_mapper();
    CHECK_RESULT(jitmem_pool_new(unused, NULL, NULL), -EINVAL);
    jitmem_mapper_free(unused);
}

static const test_case cases[] = {
    CASE(the_automatic_choice_never_runs_stale_code),
    CASE(forced_dual_gets_no_automatic_fallback),
    CASE(replace_can_be_asked_for),
    CASE(a_pool_is_not_made_in_a_shortage),
    CASE(the_variable_takes_any_case_and_spaces),
    CASE(an_unknown_word_is_refused),
    CASE(the_option_wins),
    CASE(bad_options_are_refused),
};

TEST_MAIN(cases)

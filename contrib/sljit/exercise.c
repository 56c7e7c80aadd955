/* Workloads for PCRE2's JIT, the same for every allocator. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include "../exercise.h"

#include <pcre2.h>

enum { LIVE = 10000 };

static pcre2_code *patterns[LIVE];

/* Matches "key<number>=..." for this number alone. The shapes give code of different sizes. */
static pcre2_code *parse(int number)
{
    static const char *const shapes[] = {"", "\\w+", "(\\w+)@(\\w+)\\.(?:com|org)",
                                         "(?:[a-z]+[@.]?){1,4}$"};
    char text[80];
    int error;
    PCRE2_SIZE offset;
    snprintf(text, sizeof text, "key%d=%s", number, shapes[number % 4]);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    REQUIRE(code != NULL);
    return code;
}

static pcre2_code *generate(pcre2_code *code)
{
    REQUIRE(pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0);
    return code;
}

/* pcre2_jit_match never falls back on the interpreter. */
static bool matches(const pcre2_code *code, int number)
{
    char text[80];
    int size = snprintf(text, sizeof text, "a line with key%d=someone@example.org", number);
    pcre2_match_data *data = pcre2_match_data_create(4, NULL);
    int result = pcre2_jit_match(code, (PCRE2_SPTR)text, (size_t)size, 0, 0, data, NULL);
    pcre2_match_data_free(data);
    REQUIRE(result > 0 || result == PCRE2_ERROR_NOMATCH);
    return result > 0;
}

static void fill(int first)
{
    for (int index = 0; index < LIVE; index++)
        patterns[index] = generate(parse(first + index));
}

static void verify(int first)
{
    for (int index = 0; index < LIVE; index++)
        REQUIRE(matches(patterns[index], first + index) &&
                !matches(patterns[index], first + index + 1));
}

static void empty(void)
{
    for (int index = 0; index < LIVE; index++)
        pcre2_code_free(patterns[index]);
}

static void keep(void)
{
    fill(0);
    verify(0);
    empty();
}

static void churn(void)
{
    for (int number = 0; number < 5000; number++) {
        pcre2_code *code = generate(parse(number));
        REQUIRE(matches(code, number));
        pcre2_code_free(code);
    }
}

static void match(void)
{
    static char text[1 << 16];
    for (size_t at = 0; at < sizeof text; at++)
        text[at] = "key2=someone@example.net "[at % 25];
    pcre2_match_data *data = pcre2_match_data_create(4, NULL);
    /* Many copies, so that the luck of one function's alignment does not decide. */
    for (int copy = 0; copy < 32; copy++) {
        pcre2_code *code = generate(parse(2));
        for (int round = 0; round < 40; round++)
            REQUIRE(pcre2_jit_match(code, (PCRE2_SPTR)text, sizeof text, 0, 0, data, NULL) ==
                    PCRE2_ERROR_NOMATCH);
    }
}

static void memory(void)
{
    for (int index = 0; index < LIVE; index++)
        patterns[index] = parse(index);
    long before = memory_in_use();
    for (int index = 0; index < LIVE; index++)
        generate(patterns[index]);
    verify(0);
    printf("%ld\n", memory_in_use() - before);
}

static void replace_all(void *unused)
{
    (void)unused;
    empty();
    fill(LIVE + 1);
    verify(LIVE + 1);
}

static void forks(void)
{
    fill(0);
    survive_forks(replace_all, NULL);
    verify(0);
    replace_all(NULL);
}

static void threads(void)
{
    in_threads(churn);
}

int main(int argc, char **argv)
{
    static const mode modes[] = {{"keep", keep},     {"churn", churn}, {"match", match},
                                 {"memory", memory}, {"fork", forks},  {"threads", threads},
                                 {NULL, NULL}};
    return run_mode(argc, argv, modes);
}

/* Under every policy that can be set up, each yes of jitmem probe is true and each remedy works. */
#include "base/error.h"
#include "cli/trials.h"
#include "lib/pools.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    EXECMEM = 1,
    EXECMOD = 2,
    EXECUTE = 4,
    SELINUX = EXECMEM | EXECMOD | EXECUTE,
    MDWE = 8,
    NO_FLIPS = 16,
    NO_WX = 32,
    NO_MEMFD = 64,
    NOEXEC_SHM = 128,
};

typedef struct setup {
    unsigned policies;
    const char *backend;
} setup;

typedef struct verdict {
    bool works;
    char text[JM_ERROR_SIZE];
} verdict;

/* The start of every context in the policy of .ci/guest-policy. */
#define DOMAIN_PREFIX "tester_u:tester_r:deny"

static bool has_guest_policy(void)
{
    char context[sizeof DOMAIN_PREFIX] = "";
    const int file = open("/proc/self/attr/current", O_RDONLY | O_CLOEXEC);
    const bool is_read = file >= 0 && read(file, context, sizeof context - 1) > 0;
    if (file >= 0)
        close(file);
    return is_read && strcmp(context, DOMAIN_PREFIX) == 0;
}

static void enter_domain(unsigned denied)
{
    if (!has_guest_policy()) {
        if (denied)
            test_skip("this needs the SELinux policy that .ci/guest -d loads");
        return;
    }
    char context[96];
    (void)snprintf(context, sizeof context, DOMAIN_PREFIX "%s%s%s%s", denied ? "" : "_none",
                   denied & EXECMEM ? "_execmem" : "", denied & EXECMOD ? "_execmod" : "",
                   denied & EXECUTE ? "_execute" : "");
    const int file = open("/proc/self/attr/current", O_WRONLY | O_CLOEXEC);
    CHECK_SYSTEM(file);
    CHECK_SYSTEM(write(file, context, strlen(context)));
    close(file);
}

static void enter(setup where)
{
    size_t backend = 0;
    while (backend < backend_count() && strcmp(backend_name(backend), where.backend) != 0)
        backend++;
    if (backend == backend_count())
        test_skip("the %s backend is not among those tested", where.backend);
    backend_select(backend);
    CHECK_SYSTEM(unsetenv("JITMEM_STRATEGY"));
    CHECK_SYSTEM(unsetenv("JITMEM_TOOLS"));
    enter_domain(where.policies & SELINUX);
    if (where.policies & NOEXEC_SHM)
        private_noexec_shm();
    if (where.policies & MDWE)
        deny_exec_by_mdwe();
    if (where.policies & NO_FLIPS)
        deny_exec_by_seccomp();
    if (where.policies & NO_WX)
        deny_writable_code();
    if (where.policies & NO_MEMFD)
        deny_memfd(EPERM);
}

static verdict ask(const trial *question, setup where)
{
    verdict *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(shared != MAP_FAILED);
    const pid_t child = test_fork();
    if (child == 0) {
        enter(where);
        shared->works = question->run() == 0;
        if (!shared->works)
            trial_improve_remedy();
        (void)snprintf(shared->text, sizeof shared->text, "%s", jitmem_last_error());
        _exit(0);
    }
    test_wait(child);
    const verdict answer = *shared;
    CHECK_SYSTEM(munmap(shared, PAGE));
    return answer;
}

static void use_code(void)
{
    jitmem_mapper *mapper = new_mapper();
    set_function(mapper, new_function(mapper, 1), 2);
}

static void use_pool(void)
{
    exercise_pool(new_automatic_pool());
}

static void use_names(void)
{
    const jitmem_block block = new_function(new_mapper(), 1);
    CHECK(shows_name(block.base, block.size, TEST_NAME));
}

static void use_flip(void)
{
    const jitmem_block blocks[] = {map_foreign(PAGE), new_block(new_mapper(), PAGE)};
    for (size_t i = 0; i < COUNT(blocks); i++) {
        char *code = blocks[i].base;
        __builtin___clear_cache(code, code + code_write(code, 1));
        CHECK_SYSTEM(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
        CHECK_INT(code_run(code), 1);
    }
}

static void use_seal(void)
{
    deny_exec_by_seccomp();
    use_code();
}

static void use_dual(void)
{
    const jitmem_pool_options options = {.struct_size = sizeof options,
                                         .strategy = JITMEM_STRATEGY_DUAL};
    jitmem_pool *pool = NULL;
    CHECK_OK(jitmem_pool_new(new_mapper(), &options, &pool));
    exercise_pool(pool);
}

static void use_wx(void)
{
    jitmem_mapper *mapper = NEW_MAPPER(.flags = JITMEM_ALLOW_WX);
    const jitmem_block block = new_block(mapper, PAGE);
    code_write(block.base, 1);
    for (unsigned from = 0; from < 8; from++) {
        CHECK_OK(jitmem_protect(mapper, block, from));
        CHECK_OK(jitmem_protect(mapper, block, READ_WRITE | JITMEM_EXEC));
        CHECK_INT(code_run(block.base), 1);
    }
}

static void check_yes(const trial *question, setup where)
{
    static const struct {
        const char *key;
        void (*run)(void);
    } uses[] = {{"code", use_code}, {"pool", use_pool}, {"names", use_names}, {"flip", use_flip},
                {"seal", use_seal}, {"dual", use_dual}, {"wx", use_wx}};
    size_t use = 0;
    while (strcmp(uses[use].key, question->key) != 0)
        CHECK(++use < COUNT(uses));
    const pid_t child = test_fork();
    if (child == 0) {
        enter(where);
        uses[use].run();
        _exit(0);
    }
    test_wait(child);
}

/* Does all that the remedy says. It may not ask to lift a policy that is not in force. */
static setup follow(const char *remedy, setup where)
{
    static const struct {
        const char *words;
        unsigned lifted;
    } steps[] = {
        {"process execmem", EXECMEM},
        {"file execmod", EXECMOD},
        {"file execute", EXECUTE},
        {"without that policy", MDWE},
        {"allow PROT_EXEC", NO_FLIPS | NO_WX},
        {"allow both", NO_MEMFD},
        {"allow memfd_create", NO_MEMFD},
        {"mount it rw,exec", NOEXEC_SHM},
    };
    for (size_t i = 0; i < COUNT(steps); i++) {
        if (!strstr(remedy, steps[i].words))
            continue;
        if (!(where.policies & steps[i].lifted))
            FAIL("'%s' is advised for nothing", steps[i].words);
        where.policies &= ~steps[i].lifted;
    }
    if (strstr(remedy, "--with-backend=memfd"))
        where.backend = "memfd";
    if (strstr(remedy, "--with-backend=shm"))
        where.backend = "shm";
    return where;
}

/* Ends the text at its first remedy, and returns the others or NULL. */
static char *cut_alternatives(char *text)
{
    char *first = strstr(text, ", or "), *second = strstr(text, "; running a copy");
    char *rest = first && (!second || first < second) ? first : second;
    if (rest)
        *rest++ = '\0';
    return rest;
}

static void check_remedies(const trial *question, setup where, char *text)
{
    for (char *rest; text; text = rest) {
        rest = cut_alternatives(text);
        const setup mended = follow(text, where);
        const verdict answer = ask(question, mended);
        if (!answer.works)
            FAIL("after '%s' the answer is '%s'", text, answer.text);
        check_yes(question, mended);
    }
}

static void check_answers(unsigned policies)
{
    const setup where = {policies, jitmem_backend()};
    for (const trial *question = trials; question < trials + trial_count; question++) {
        test_context("'%s' under the policies %#x", question->key, policies);
        verdict answer = ask(question, where);
        if (answer.works)
            check_yes(question, where);
        else
            check_remedies(question, where, answer.text);
    }
}

/* The variant for SELinux stands for every choice of its permissions. */
static void each_yes_is_true_and_each_remedy_works(void)
{
    if (is_emulated())
        test_skip("an emulator refuses some ways itself, and no remedy lifts that");
    enter_domain(0);
    system_survey();
    need(ANONYMOUS_CODE | WRITABLE_CODE | FILE_CODE | WRITTEN_FILE_CODE); /* we cannot lift those */
    const unsigned policies = test_variant_value();
    for (unsigned choice = policies == SELINUX ? 1 : policies; choice <= policies; choice++)
        check_answers(choice);
}

static const test_variant variants[] = {
    {"no policy", 0},
    {"selinux", SELINUX},
    {"mdwe", MDWE},
    {"no flips", NO_FLIPS},
    {"no wx", NO_WX},
    {"no memfd", NO_MEMFD},
    {"noexec shm", NOEXEC_SHM},
    {"no files", NO_MEMFD | NOEXEC_SHM},
    {"mdwe, no memfd", MDWE | NO_MEMFD},
    {"no flips, noexec shm", NO_FLIPS | NOEXEC_SHM},
    {"no flips, no files", NO_FLIPS | NO_MEMFD | NOEXEC_SHM},
};

static const test_case cases[] = {CASE(each_yes_is_true_and_each_remedy_works)};

TEST_MAIN(cases, VARIANTS(variants))

/*
 * The journal, read as docs/records.md says. Whatever fails, the program's calls go on, and the
 * reader is either told of a loss or knows every function.
 */
#include "code/root.h"
#include "failing/sweep.h"
#include "lib/symbols.h"
#include "tools/journal/entry.h"

#include <stdio.h>
#include <string.h>

static jm_switch *const journal_switch = &jm_root.journal;
static jitmem_mapper *mapper;
static jitmem_pool *pool;

/* What a reader knows of this process at the journal's end. */
typedef struct replay {
    jm_entry_head live[8];
    size_t live_count, losses;
} replay;

static void need_journal(void)
{
    need(FILE_CODE);
    if (access("/proc/self/fd", F_OK) != 0)
        test_skip("a reader needs /proc");
    FILE *file = tmpfile();
    CHECK(file != NULL);
    enum { SET_OPEN_FILE_LOCK = 37 };
    if (fcntl(fileno(file), SET_OPEN_FILE_LOCK, &(struct flock){.l_type = F_WRLCK}) != 0)
        test_skip("this system has no open file description locks");
    CHECK_SYSTEM(fclose(file));
}

static void begin_session(void)
{
    static uint32_t sessions;
    journal_switch->first_stream = 1;
    journal_switch->reader = (uint32_t)getpid();
    journal_switch->session = ++sessions;
}

static void end_session(void)
{
    const bool was_answered = journal_switch->answered == journal_switch->session;
    journal_switch->session = 0;
    if (was_answered && journal_switch->descriptor != JM_NO_DESCRIPTOR)
        CHECK_SYSTEM(close(journal_switch->descriptor));
}

static void forget_range(replay *seen, jm_entry_head range)
{
    for (size_t i = seen->live_count; i-- > 0;) {
        const jm_entry_head old = seen->live[i];
        if (old.address < range.address + range.size && range.address < old.address + old.size)
            seen->live[i] = seen->live[--seen->live_count];
    }
}

static void replay_entry(replay *seen, jm_entry_head head)
{
    if (head.stream != journal_switch->stream)
        return;
    if (head.kind == JM_FUNCTION_CAME || head.kind == JM_FUNCTIONS_WENT)
        forget_range(seen, head);
    if (head.kind == JM_FUNCTION_CAME) {
        CHECK_AT_MOST(seen->live_count, COUNT(seen->live) - 1);
        seen->live[seen->live_count++] = head;
    }
    if (head.kind == JM_ENTRIES_LOST) {
        seen->live_count = 0;
        seen->losses++;
    }
}

/* Fails unless every entry is whole. */
static replay read_journal(void)
{
    if (journal_switch->session == 0)
        test_skip("the case has stalled for ten seconds, which ends a session without a lock");
    replay seen = {0};
    if (journal_switch->descriptor == JM_NO_DESCRIPTOR)
        return seen;
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", (int)journal_switch->descriptor);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    CHECK_SYSTEM(file);
    jm_entry_head head;
    for (off_t at = 0; pread(file, &head, sizeof head, at) > 0; at += (off_t)head.length) {
        uint64_t time;
        CHECK_AT_LEAST(head.length, sizeof head + sizeof time);
        CHECK_INT(pread(file, &time, sizeof time, at + (off_t)(head.length - sizeof time)),
                  sizeof time);
        CHECK(time == head.time);
        replay_entry(&seen, head);
    }
    CHECK_SYSTEM(close(file));
    return seen;
}

static void check_only_live(jitmem_block expected)
{
    const replay seen = read_journal();
    CHECK_SIZE(seen.live_count, 1);
    CHECK_POINTER((void *)(uintptr_t)seen.live[0].address, expected.base);
    CHECK_SIZE((size_t)seen.live[0].size, expected.size);
}

static function kept;

static void survivors(void)
{
    if (kept.code)
        check_function(kept);
}

static void fork_once(void)
{
    const pid_t child = test_fork();
    if (child == 0) {
        survivors();
        _exit(0);
    }
    test_wait(child);
}

static void use_pool(void)
{
    function large;
    if (!STEP(try_add(pool, 64, 1, &kept)) || !STEP(try_add(pool, 20 * KIB, 2, &large)))
        return;
    (void)STEP(try_patch(pool, &kept, 3));
    CHECK(STEP(jitmem_pool_release(pool, large.code)));
    if (test_variant_value() != FROM_THEN_ON) /* a child may then get no code */
        fork_once();
    if (faults_are_harmless() || faults_struck() == 0)
        CHECK(journal_switch->losses == 0);
    if (journal_switch->losses == 0)
        check_only_live((jitmem_block){kept.code, kept.size});
    else
        read_journal();
}

static void record_a_pool(void)
{
    begin_session();
    mapper = STEP_MAPPER(.flags = 0);
    if (mapper && STEP(jitmem_pool_new(mapper, NULL, &pool)))
        use_pool();
    kept.code = NULL;
    jitmem_pool_free(pool);
    pool = NULL;
    jitmem_mapper_free(mapper);
    end_session();
}

static void the_reader_knows_every_function_or_that_it_does_not(void)
{
    need_journal();
    sweep(record_a_pool, survivors);
}

/* The other cases need no faults of the sweep's, and so run in one variant. */
static bool is_first_variant(void)
{
    return test_variant_value() == ONCE;
}

static jitmem_block start_with_a_function(void)
{
    need_journal();
    begin_session();
    mapper = new_mapper();
    const jitmem_block block = new_function(mapper, 1);
    CHECK_OK(jitmem_name_code(mapper, block, "first"));
    check_only_live(block);
    return block;
}

static void after_a_loss_no_earlier_function_is_trusted(void)
{
    jitmem_block first = start_with_a_function();
    const jitmem_block lost = new_function(mapper, 2), last = new_function(mapper, 3);
    refuse_calls("pwrite", ENOMEM);
    CHECK_OK(jitmem_name_code(mapper, lost, "lost"));
    CHECK_OK(jitmem_release(mapper, &first));
    refuse_calls(NULL, 0);
    CHECK_OK(jitmem_name_code(mapper, last, "last"));
    CHECK_SIZE(read_journal().losses, 1);
    check_only_live(last);
    jitmem_mapper_free(mapper);
}

static void a_file_of_the_host_in_the_journals_place_is_left_alone(void)
{
    const jitmem_block block = start_with_a_function();
    FILE *hosts = tmpfile();
    CHECK(hosts != NULL);
    const int taken = journal_switch->descriptor;
    CHECK_SYSTEM(dup2(fileno(hosts), taken));
    CHECK_OK(jitmem_name_code(mapper, block, "second"));
    jitmem_mapper_free(mapper);
    CHECK(journal_switch->losses > 0);
    CHECK_INT(lseek(taken, 0, SEEK_END), 0);
    CHECK_SYSTEM(fclose(hosts));
}

/* Without /proc, the descriptor cannot lose its right to read. */
static void a_child_gets_no_descriptor_that_could_read_its_parents_code(void)
{
    refuse_calls("open", ENOENT);
    start_with_a_function();
    struct stat status;
    CHECK_SYSTEM(fstat(journal_switch->descriptor, &status));
    const int parents = journal_switch->descriptor;
    const ino_t inode = status.st_ino;
    const pid_t child = test_fork();
    if (child == 0) {
        CHECK(fstat(parents, &status) != 0 || status.st_ino != inode);
        _exit(0);
    }
    test_wait(child);
    jitmem_mapper_free(mapper);
}

static void code_that_cannot_be_read_is_entered_all_the_same(void)
{
    const jitmem_block block = start_with_a_function();
    CHECK_OK(jitmem_protect(mapper, block, JITMEM_NONE));
    CHECK_OK(jitmem_name_code(mapper, part_of(block, 0, 100), NULL));
    check_only_live(part_of(block, 0, 100));
    jitmem_mapper_free(mapper);
}

static void a_vast_function_is_entered_without_its_bytes_and_lines(void)
{
    enum { VAST = JM_LARGEST_ENTRY / 4 + 1, NAME = 2000, ROWS = VAST / NAME + 1 };
    static char files[2][NAME + 1];
    static jitmem_line lines[ROWS];
    memset(files[0], 'a', NAME);
    memset(files[1], 'b', NAME);
    for (uint32_t i = 0; i < ROWS; i++)
        lines[i] = (jitmem_line){i, 1, files[i % 2]};
    jitmem_block first = start_with_a_function();
    CHECK_OK(jitmem_release(mapper, &first));
    const jitmem_block vast = new_block(mapper, VAST);
    CHECK_OK(jitmem_describe_code(mapper, vast,
                                  DETAILS(.symbol = "vast", .lines = lines, .line_count = ROWS)));
    check_only_live(vast);
    CHECK_AT_MOST(read_journal().live[0].length, KIB);
    jitmem_mapper_free(mapper);
}

static const test_case cases[] = {
    CASE(the_reader_knows_every_function_or_that_it_does_not),
    CASE_IF(after_a_loss_no_earlier_function_is_trusted, is_first_variant),
    CASE_IF(a_file_of_the_host_in_the_journals_place_is_left_alone, is_first_variant),
    CASE_IF(a_child_gets_no_descriptor_that_could_read_its_parents_code, is_first_variant),
    CASE_IF(code_that_cannot_be_read_is_entered_all_the_same, is_first_variant),
    CASE_IF(a_vast_function_is_entered_without_its_bytes_and_lines, is_first_variant),
};

TEST_MAIN(cases, VARIANTS(fault_modes), .ignores_backend = true)

/* An archive with a spoilt or missing member is refused wherever that can be told. */
#include "lib/objects.h"

#include <string.h>

enum { MAGIC_SIZE = 8, HEADER_SIZE = 60, INDEX_WORDS = 6 };

typedef struct index_form {
    const char *name, *long_name;
    size_t width;
    bool is_bsd;
} index_form;

static const index_form forms[] = {{"/", "", 4, false},
                                   {"/SYM64/", "", 8, false},
                                   {"__.SYMDEF", "", 4, true},
                                   {"#1/16", "__.SYMDEF SORTED", 4, true},
                                   {"#1/12", "__.SYMDEF_64", 8, true}};

static size_t second_offset;

static void put_word(unsigned char *words, const index_form *form, size_t number, uint64_t value)
{
    for (size_t byte = 0; byte < form->width; byte++)
        words[number * form->width + (form->is_bsd ? byte : form->width - 1 - byte)] =
            (unsigned char)(value >> 8 * byte);
}

/* Two members, whose names do not say that they are objects, and an index that claims count. */
static jitmem_input build(const index_form *form, uint64_t count)
{
    const jitmem_input first = fixture("tiny.o"), second = fixture("provider.o");
    unsigned char index[128] = {0},
                  *words = (unsigned char *)stpcpy((char *)index, form->long_name);
    const size_t size = strlen(form->long_name) + INDEX_WORDS * form->width;
    const size_t first_offset = MAGIC_SIZE + HEADER_SIZE + size, step = form->is_bsd ? 2 : 1;
    second_offset = first_offset + HEADER_SIZE + first.size + first.size % 2;
    put_word(words, form, 0, form->is_bsd ? count * 2 * form->width : count);
    put_word(words, form, step, first_offset);
    put_word(words, form, 2 * step, second_offset);
    add_member(form->name, index, size);
    add_member("first/", first.data, first.size);
    add_member("second/", second.data, second.size);
    test_context("the index %s %s", form->name, form->long_name);
    return end_archive();
}

static void check_blames_index(jitmem_input archive)
{
    CHECK_RESULT(link_result(archive), -ENOEXEC);
    CHECK_MESSAGE("built", "damaged", "index");
}

static void an_index_shows_a_cut_between_members(void)
{
    for (size_t i = 0; i < COUNT(forms); i++) {
        jitmem_input archive = build(&forms[i], 2);
        CHECK_OK(link_result(archive));
        archive.size = second_offset;
        check_blames_index(archive);
    }
}

static void an_index_shows_a_member_without_its_magic(void)
{
    for (size_t i = 0; i < COUNT(forms); i++) {
        const jitmem_input archive = build(&forms[i], 2);
        ((unsigned char *)archive.data)[second_offset + HEADER_SIZE] = 0;
        check_blames_index(archive);
    }
}

static void an_index_cannot_list_more_than_it_holds(void)
{
    static const uint64_t counts[] = {INDEX_WORDS, (uint64_t)1 << 27, UINT64_MAX};
    for (size_t i = 0; i < COUNT(forms) * COUNT(counts); i++)
        check_blames_index(build(&forms[i / COUNT(counts)], counts[i % COUNT(counts)]));
}

static void a_member_with_an_objects_name_must_be_one(void)
{
    add_member("notes.txt/", "text", 4);
    CHECK_OK(link_result(end_archive()));
    add_member("notes.o/", "text", 4);
    CHECK_RESULT(link_result(end_archive()), -ENOEXEC);
    CHECK_MESSAGE("built(notes.o)", "not an ELF object");
    start_from("unindexed.a");
    memset(spoilt_bytes + MAGIC_SIZE + HEADER_SIZE, 0, 4);
    CHECK_REFUSED(-ENOEXEC, "(provider.o)");
}

static void a_name_must_lie_in_the_archive(void)
{
    static const char *const names[] = {"/999999999999999", "/5", "#1/9999999999999", "#1/5"};
    for (size_t i = 0; i < COUNT(names); i++) {
        test_context("the name %s", names[i]);
        add_member("//", "one/", 4);
        add_member(names[i], "text", 4);
        CHECK_RESULT(link_result(end_archive()), -ENOEXEC);
        CHECK_MESSAGE("built", "damaged");
    }
}

static const test_case cases[] = {
    CASE(an_index_shows_a_cut_between_members),    CASE(an_index_shows_a_member_without_its_magic),
    CASE(an_index_cannot_list_more_than_it_holds), CASE(a_member_with_an_objects_name_must_be_one),
    CASE(a_name_must_lie_in_the_archive),
};

TEST_MAIN(cases, .ignores_backend = true)

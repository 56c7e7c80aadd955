/* What all subcommands share: how they are chosen, their options, complaints, memory and files. */
#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

int usage_error(const char *complaint, const char *word)
{
    fprintf(stderr, "%s: %s%s%s%s\nTry '%s --help'.\n", program_name, complaint, word ? " '" : "",
            word ? word : "", word ? "'" : "", program_name);
    return EXIT_USAGE;
}

int fail(const char *cause, const char *subject, const char *detail)
{
    fprintf(stderr, "%s: %s%s%s%s\n", program_name, cause, subject, *detail ? ": " : "", detail);
    return EXIT_FAILURE;
}

argument next_argument(int argc, char **argv, const char *letters, const struct option *names)
{
    argument next = {.word = &argv[optind]};
    const char *text = *next.word;
    /* getopt_long sees only options, so that it neither reorders argv nor heeds POSIXLY_CORRECT. */
    const bool is_operand = text[0] != '-' || text[1] == '\0';
    if (is_operand || strcmp(text, "--") == 0) {
        next.key = is_operand ? OPERAND : DOUBLE_DASH;
        optind++;
        return next;
    }
    optarg = NULL; /* musl keeps the last value after a short option that has none */
    next.key = getopt_long(argc, argv, letters, names, NULL);
    next.value = optarg;
    if (optarg == text + 2 && *optarg == '=') /* -o=FILE */
        next.value++;
    if (next.value && *next.value == '\0')
        next.key = MISSING_VALUE;
    return next;
}

int refuse_argument(const char *subcommand_name, argument given)
{
    if (given.key == MISSING_VALUE)
        return usage_error("a value is missing after", *given.word);
    char *complaint = format_text("%s does not take", subcommand_name);
    int status = usage_error(complaint, *given.word);
    free(complaint);
    return status;
}

void *needed(void *memory)
{
    if (!memory)
        exit(fail("out of memory", "", ""));
    return memory;
}

char *format_text(const char *format, ...)
{
    va_list values;
    char *text;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return needed(length < 0 ? NULL : text);
}

void *grow(void *array, size_t count, size_t size)
{
    if (count & (count - 1))
        return array;
    if (count > SIZE_MAX / 2 / size)
        return needed(NULL);
    return needed(realloc(array, jm_max(2 * count, 1) * size));
}

void sort(void *array, size_t count, size_t size, int (*comparison)(const void *, const void *))
{
    if (count > 0)
        qsort(array, count, size, comparison);
}

bool are_equal(jm_reader a, jm_reader b)
{
    const size_t size = jm_bytes_left(&a);
    return size == jm_bytes_left(&b) && (size == 0 || memcmp(a.next, b.next, size) == 0);
}

void words_take(word_list *list, char *word)
{
    list->words = grow(list->words, list->count, sizeof *list->words);
    list->words[list->count++] = word;
}

void words_add(word_list *list, const char *word)
{
    words_take(list, needed(strdup(word)));
}

void words_free(word_list *list)
{
    for (size_t index = 0; index < list->count; index++)
        free(list->words[index]);
    free(list->words);
}

jm_reader map_file(int file)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return (jm_reader){.has_failed = true};
    /* An empty file cannot be mapped, and one that is too large for a size_t is to fail. */
    const size_t size = (uint64_t)status.st_size < SIZE_MAX ? (size_t)status.st_size : SIZE_MAX;
    if (size == 0)
        return (jm_reader){0};
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    return bytes == MAP_FAILED ? (jm_reader){.has_failed = true} : jm_reader_of(bytes, size);
}

void unmap_file(jm_reader bytes)
{
    if (bytes.next)
        munmap(jm_pointer((uintptr_t)bytes.next), jm_bytes_left(&bytes));
}

int close_written(FILE *file)
{
    const int error = ferror(file) ? errno : 0;
    return fclose(file) == 0 ? error : errno;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t index = 0; index < size; index++)
        hash =
            (hash ^ hash >> 29 ^ ((const unsigned char *)bytes)[index]) * 0x9e3779b97f4a7c15U + 1;
    return hash;
}

struct arena_block {
    _Alignas(max_align_t) struct arena_block *older;
    size_t used, size;
};

void *arena_take(arena *self, size_t size)
{
    enum { LEAST_BLOCK = 64 * JM_KIB };
    struct arena_block *block = self->newest;
    size = jm_round_up(size, sizeof(uint64_t));
    if (!block || size > block->size - block->used) {
        block = needed(calloc(1, sizeof *block + jm_max(size, LEAST_BLOCK)));
        *block = (struct arena_block){self->newest, 0, jm_max(size, LEAST_BLOCK)};
        self->newest = block;
    }
    block->used += size;
    return (char *)(block + 1) + block->used - size;
}

void arena_free(arena *self)
{
    while (self->newest) {
        struct arena_block *block = self->newest;
        self->newest = block->older;
        free(block);
    }
}

void print_json_member(const char *key, const char *text)
{
    printf(", \"%s\": \"", key);
    for (size_t length; *text; text += length) {
        length = strcspn(text + 1, "\"\\") + 1;
        printf("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
    }
    printf("\"");
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv, const subcommand *chosen)
{
    if (argc < 2)
        return usage_error("a command is missing", NULL);
    const char *word = argv[1];
    if (is_help(word))
        return print_help();
    if (strcmp(word, "--version") == 0) {
        printf("%s %s\n", program_name, jitmem_version());
        return EXIT_SUCCESS;
    }
    while (chosen->name && strcmp(word, chosen->name) != 0)
        chosen++;
    if (!chosen->name)
        return usage_error(word[0] == '-' ? "unknown option" : "unknown command", word);
    for (int index = 2; index < argc && strcmp(argv[index], "--") != 0; index++)
        if (is_help(argv[index]))
            return print_help();
    return chosen->run(argc - 1, argv + 1);
}

int run_subcommand(int argc, char **argv, const subcommand *subcommands)
{
    int status = dispatch(argc, argv, subcommands);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail("cannot write the output", "", strerror(errno));
    return status;
}

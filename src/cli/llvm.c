/* The jitmem-llvm command: runs IR, or compiles it to an object. */
#include "cli/cli.h"

#include <errno.h>
#include <jitmem/llvm.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char program_name[] = "jitmem-llvm";

static jitmem_llvm_options options = {.struct_size = sizeof options};

int print_help(void)
{
    printf("Usage: jitmem-llvm run [OPTION]... FILE... [-- ARG...]\n"
           "       jitmem-llvm compile [OPTION]... FILE -o OBJECT\n"
           "       jitmem-llvm --help | --version\n"
           "\n"
           "A FILE is LLVM IR, as text or as bitcode.\n"
           "          -O0 -O1 -O2 -O3  the optimisation level; by default 2\n"
           "          --passes LIST    run these passes instead of the level's\n"
           "run     Compile and load the files, call main and exit with its status.\n"
           "        Objects and archives may be among them.\n" RUN_OPTIONS_HELP
           "compile Write an object for this processor, which libjitmem can load alone.\n"
           "          --export NAME   add the packed function __xla__NAME; may be repeated\n"
           "          --cpu NAME      compile for that processor instead, such as x86-64-v2\n"
           "\n"
           "The exit status is 0 on success, 1 on failure and 2 for wrong usage.\n"
           "See jitmem-llvm(1).\n");
    return EXIT_SUCCESS;
}

enum { PASSES_KEY = FIRST_EXTRA_KEY, EXPORT_KEY, CPU_KEY };

static bool set_compiler_option(argument given)
{
    if (given.key == PASSES_KEY) {
        options.passes = given.value;
        return true;
    }
    const char *level = given.key == 'O' ? given.value : NULL;
    if (!level || level[0] < '0' || level[0] > '3' || level[1] != '\0')
        return false;
    options.level = (jitmem_llvm_level)(JITMEM_LLVM_O0 + (level[0] - '0'));
    return true;
}

/* Replaces IR with its object. */
static int compile_input(jitmem_input *input)
{
    LLVMMemoryBufferRef object;
    if (jitmem_llvm_compile(input, &options, &object) != 0)
        return fail(jitmem_last_error(), "", "");
    free((void *)input->data);
    input->size = LLVMGetBufferSize(object);
    input->data = memcpy(needed(malloc(input->size)), LLVMGetBufferStart(object), input->size);
    LLVMDisposeMemoryBuffer(object);
    return EXIT_SUCCESS;
}

static int compile_unless_compiled(jitmem_input *input)
{
    bool is_compiled = input->size >= 4 && (memcmp(input->data, "\177ELF", 4) == 0 ||
                                            memcmp(input->data, "!<", 2) == 0);
    return is_compiled ? EXIT_SUCCESS : compile_input(input);
}

static int run(int argc, char **argv)
{
    static const struct option names[] = {
        RUN_OPTIONS, {"passes", required_argument, NULL, PASSES_KEY}, {0}};
    const run_extras extras = {RUN_LETTERS "O::", names, set_compiler_option,
                               compile_unless_compiled};
    return run_with(argc, argv, &extras);
}

/* Leaves no part of an object behind, which make would take for a whole one. */
static int write_object(const char *path, const jitmem_input *object)
{
    if (strcmp(path, "-") == 0) {
        fwrite(object->data, 1, object->size, stdout); /* checked at exit */
        return EXIT_SUCCESS;
    }
    signal(SIGXFSZ, SIG_IGN);
    FILE *file = fopen(path, "wb");
    if (!file)
        return fail("cannot write ", path, strerror(errno));
    int error = fwrite(object->data, 1, object->size, file) == object->size ? 0 : errno;
    if (fclose(file) != 0 && !error)
        error = errno;
    struct stat status;
    if (error && lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        remove(path);
    return error ? fail("cannot write ", path, strerror(error)) : EXIT_SUCCESS;
}

typedef struct compilation {
    jitmem_input input;
    const char *output, *processor;
    const char **exported;
    size_t exported_count;
} compilation;

static int check_output(const compilation *asked)
{
    struct stat in, out;
    const bool has_input = strcmp(asked->input.name, "-") == 0 ? fstat(STDIN_FILENO, &in) == 0
                                                               : stat(asked->input.name, &in) == 0;
    if (has_input && S_ISREG(in.st_mode) && stat(asked->output, &out) == 0 &&
        in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        return fail("cannot write ", asked->output, "it is the input; choose another with -o");
    return EXIT_SUCCESS;
}

static int parse_compile(int argc, char **argv, compilation *asked)
{
    static const struct option names[] = {{"export", required_argument, NULL, EXPORT_KEY},
                                          {"passes", required_argument, NULL, PASSES_KEY},
                                          {"cpu", required_argument, NULL, CPU_KEY},
                                          {0}};
    while (optind < argc) {
        const argument given = next_argument(argc, argv, "+:O::o:", names);
        switch (given.key) {
        case 'o':
            asked->output = given.value;
            break;
        case CPU_KEY:
            asked->processor = strcmp(given.value, "native") == 0 ? NULL : given.value;
            break;
        case EXPORT_KEY:
            asked->exported[asked->exported_count++] = given.value;
            break;
        case OPERAND:
            if (asked->input.name)
                return usage_error("compile takes one file, and not", *given.word);
            if (**given.word == '\0')
                return usage_error("a file cannot be named", "");
            asked->input.name = *given.word;
            break;
        default:
            if (!set_compiler_option(given))
                return refuse_argument("compile", given);
        }
    }
    return asked->input.name && asked->output
               ? check_output(asked)
               : usage_error("compile needs a file and -o OBJECT", NULL);
}

/* LLVM's C interface tells of a name that it does not know only by printing a warning. */
static int make_machine(const char *processor)
{
    LLVMInitializeNativeTarget();
    char *triple = LLVMGetDefaultTargetTriple();
    LLVMTargetRef target = NULL;
    FILE *warnings = tmpfile();
    const int own_errors = dup(STDERR_FILENO);
    if (!warnings || own_errors < 0 || LLVMGetTargetFromTriple(triple, &target, NULL))
        exit(fail("cannot prepare to compile for ", processor, strerror(errno)));
    const jitmem_llvm_level level = options.level ? options.level : JITMEM_LLVM_O2;
    dup2(fileno(warnings), STDERR_FILENO);
    options.target_machine = LLVMCreateTargetMachine(target, triple, processor, "",
                                                     (LLVMCodeGenOptLevel)(level - JITMEM_LLVM_O0),
                                                     LLVMRelocPIC, LLVMCodeModelDefault);
    dup2(own_errors, STDERR_FILENO);
    close(own_errors);
    const bool is_known = options.target_machine && lseek(fileno(warnings), 0, SEEK_END) == 0;
    fclose(warnings);
    LLVMDisposeMessage(triple);
    return is_known ? EXIT_SUCCESS : usage_error("this LLVM knows no processor", processor);
}

static int compile(int argc, char **argv)
{
    compilation asked = {.exported = needed(calloc((size_t)argc, sizeof *asked.exported))};
    int status = parse_compile(argc, argv, &asked);
    const jitmem_engine_options engine = {.struct_size = sizeof engine,
                                          .exported = asked.exported,
                                          .exported_count = asked.exported_count};
    options.engine = &engine;
    if (status == EXIT_SUCCESS && asked.processor)
        status = make_machine(asked.processor);
    if (status == EXIT_SUCCESS)
        status = read_input(&asked.input, true);
    if (status == EXIT_SUCCESS)
        status = compile_input(&asked.input);
    if (status == EXIT_SUCCESS)
        status = write_object(asked.output, &asked.input);
    options.engine = NULL;
    free((void *)asked.input.data);
    free(asked.exported);
    return status;
}

int main(int argc, char **argv)
{
    static const subcommand subcommands[] = {{"run", run}, {"compile", compile}, {NULL, NULL}};
    return run_subcommand(argc, argv, subcommands);
}

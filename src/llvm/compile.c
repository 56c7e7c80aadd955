/* From IR to an object, and on to an engine: the checks on a call, and the order of steps. */
#include "llvm/internal.h"

#include "engine/result.h"

#include <llvm-c/BitWriter.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

_Static_assert(JM_LLVM_FLAGS == JITMEM_LLVM_DISCARD_OBJECT, "base/options.h repeats these flags");

static int read_options(jm_job *job, const jitmem_llvm_options *given)
{
    jitmem_llvm_options *own = &job->options;
    int error = jm_read_options(own, sizeof *own, given);
    if (!error)
        error = jm_read_options(&job->engine, sizeof job->engine, own->engine);
    if (!error)
        error = jm_check_flags(own->flags, JITMEM_LLVM_DISCARD_OBJECT, "compilation flags");
    if (!error)
        error = jm_check_flags(job->engine.flags, JM_ENGINE_FLAGS | JM_TOOL_FLAGS, "engine flags");
    if (error)
        return error;
    if ((unsigned)own->level > JITMEM_LLVM_O3)
        return jm_fail(-EINVAL, "unknown optimisation level %d", (int)own->level);
    if (own->transform_context && !own->transform)
        return jm_fail(-EINVAL, "transform_context is set, but transform is NULL");
    if ((own->flags & JITMEM_LLVM_DISCARD_OBJECT) &&
        (job->engine.flags & JITMEM_ENGINE_KEEP_INPUTS))
        return jm_fail(-EINVAL, "JITMEM_LLVM_DISCARD_OBJECT contradicts the engine's "
                                "JITMEM_ENGINE_KEEP_INPUTS; give only one of the two");
    own->level = own->level == JITMEM_LLVM_DEFAULT ? JITMEM_LLVM_O2 : own->level;
    for (size_t index = 0; index < job->engine.exported_count; index++)
        if (!job->engine.exported || !job->engine.exported[index])
            return jm_fail(-EINVAL, "exported[%zu] is missing or NULL", index);
    return 0;
}

static int run_passes(const jm_job *job, const char *passes)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(options, job->options.level >= JITMEM_LLVM_O2);
    LLVMPassBuilderOptionsSetSLPVectorization(options, job->options.level >= JITMEM_LLVM_O2);
    LLVMErrorRef failure = LLVMRunPasses(job->module, passes, job->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!failure)
        return 0;
    char *message = LLVMGetErrorMessage(failure);
    int error = jm_fail(-EINVAL, "cannot run the passes \"%.300s\": %.400s", passes, message);
    LLVMDisposeErrorMessage(message);
    return error;
}

static int optimise(const jm_job *job)
{
    static const char *const pipelines[] = {"default<O0>", "default<O1>", "default<O2>",
                                            "default<O3>"};
    const char *passes = job->options.passes;
    if (!passes)
        return run_passes(job, pipelines[job->options.level - JITMEM_LLVM_O0]);
    int error = job->engine.exported_count ? run_passes(job, "always-inline") : 0;
    return error || !*passes ? error : run_passes(job, passes);
}

static int transform(const jm_job *job)
{
    char before[JM_ERROR_SIZE];
    snprintf(before, sizeof before, "%s", jitmem_last_error());
    /* This text stands unless the callback says why. */
    jitmem_set_error("%.200s was refused by the transform callback", job->name);
    int error = job->options.transform(job->options.transform_context, job->module, job->machine);
    if (error)
        return error < 0 ? error : -ECANCELED;
    jitmem_set_error("%s", before);
    return jm_llvm_verify(job->module, job->name, "does not verify after the transform callback");
}

static int emit(jm_job *job, LLVMMemoryBufferRef *object)
{
    char *message = NULL;
    jm_llvm_place_constructors(job->module);
    const bool has_failed = LLVMTargetMachineEmitToMemoryBuffer(job->machine, job->module,
                                                                LLVMObjectFile, &message, object);
    if (!has_failed && !job->complaint)
        return 0;
    if (*object)
        LLVMDisposeMemoryBuffer(*object);
    *object = NULL;
    return jm_llvm_fail(-ENOEXEC, job->name, "does not compile",
                        message ? message : LLVMCreateMessage(job->complaint));
}

/* Frees the module. */
static int compile(jm_job *job, LLVMMemoryBufferRef *object)
{
    int error = jm_llvm_take_machine(job);
    for (size_t index = 0; index < job->engine.exported_count && !error; index++)
        error =
            jm_llvm_wrap(job->module, job->engine.exported[index], job->engine.export_prefix, true);
    if (!error && job->options.transform)
        error = transform(job);
    if (!error) {
        jm_llvm_adapt(job->module);
        error = optimise(job);
    }
    if (!error)
        error = emit(job, object);
    jm_llvm_return_machine(job);
    LLVMDisposeModule(job->module);
    LLVMDisposeMessage(job->complaint);
    return error;
}

static int compile_ir(jm_job *job, const jitmem_input *ir, LLVMMemoryBufferRef *object)
{
    job->name = ir->name && *ir->name ? ir->name : "module";
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, jm_llvm_note, job);
    int error =
        jm_llvm_parse(context, &(jitmem_input){job->name, ir->data, ir->size}, &job->module);
    if (error)
        LLVMDisposeMessage(job->complaint);
    else
        error = compile(job, object);
    LLVMContextDispose(context);
    return error;
}

static int compile_copy(jm_job *job, LLVMModuleRef module, LLVMMemoryBufferRef *object)
{
    size_t length;
    const char *name = LLVMGetModuleIdentifier(module, &length);
    job->name = length ? name : "module";
    int error = jm_llvm_verify(module, job->name, "does not verify");
    if (error)
        return error;
    if (jm_llvm_needs_own_context(module)) {
        LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
        const jitmem_input ir = {name, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode)};
        error = compile_ir(job, &ir, object);
        LLVMDisposeMemoryBuffer(bitcode);
        return error;
    }
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMDiagnosticHandler handler = LLVMContextGetDiagnosticHandler(context);
    void *handler_context = LLVMContextGetDiagnosticContext(context);
    LLVMContextSetDiagnosticHandler(context, jm_llvm_note, job);
    job->module = LLVMCloneModule(module);
    error = compile(job, object);
    LLVMContextSetDiagnosticHandler(context, handler, handler_context);
    return error;
}

/* Of ir and module, one is given. *object starts as NULL, and stays so on failure. */
static int make_object(jm_job *job, const jitmem_input *ir, LLVMModuleRef module,
                       const jitmem_llvm_options *options, LLVMMemoryBufferRef *object)
{
    int error = read_options(job, options);
    if (error)
        return error;
    if (module)
        return compile_copy(job, module, object);
    if (!ir || (!ir->data && ir->size))
        return jm_fail(-EINVAL, "the IR to compile is NULL");
    return compile_ir(job, ir, object);
}

/* Frees the object. */
static int load_object(jm_job *job, LLVMMemoryBufferRef object, jitmem_engine **engine)
{
    job->engine.struct_size = sizeof job->engine;
    if (!(job->options.flags & JITMEM_LLVM_DISCARD_OBJECT))
        job->engine.flags |= JITMEM_ENGINE_KEEP_INPUTS;
    const jitmem_input input = {job->name, LLVMGetBufferStart(object), LLVMGetBufferSize(object)};
    int error = jitmem_engine_load(&input, 1, &job->engine, engine);
    LLVMDisposeMemoryBuffer(object);
    return error;
}

static int load(const jitmem_input *ir, LLVMModuleRef module, const jitmem_llvm_options *options,
                jitmem_engine **engine)
{
    JM_KEEP_ERRNO;
    if (!engine)
        return jm_fail(-EINVAL, "the place for the engine is NULL");
    jm_job job = {0};
    LLVMMemoryBufferRef object = NULL;
    jitmem_engine *made = NULL;
    int error = make_object(&job, ir, module, options, &object);
    if (!error)
        error = load_object(&job, object, &made);
    const bool keeps_old = error && (job.options.transform_context == engine ||
                                     jm_options_point_to(&job.engine, engine));
    if (!keeps_old)
        *engine = made;
    return error;
}

static int compile_only(const jitmem_input *ir, LLVMModuleRef module,
                        const jitmem_llvm_options *options, LLVMMemoryBufferRef *object)
{
    JM_KEEP_ERRNO;
    if (!object)
        return jm_fail(-EINVAL, "the place for the object is NULL");
    jm_job job = {0};
    LLVMMemoryBufferRef made = NULL;
    int error = make_object(&job, ir, module, options, &made);
    const bool keeps_old = error && job.options.transform_context == object;
    if (!keeps_old)
        *object = made;
    return error;
}

int jitmem_llvm_load(const jitmem_input *ir, const jitmem_llvm_options *options,
                     jitmem_engine **engine)
{
    return load(ir, NULL, options, engine);
}

int jitmem_llvm_load_module(LLVMModuleRef module, const jitmem_llvm_options *options,
                            jitmem_engine **engine)
{
    return load(NULL, module, options, engine);
}

int jitmem_llvm_compile(const jitmem_input *ir, const jitmem_llvm_options *options,
                        LLVMMemoryBufferRef *object)
{
    return compile_only(ir, NULL, options, object);
}

int jitmem_llvm_compile_module(LLVMModuleRef module, const jitmem_llvm_options *options,
                               LLVMMemoryBufferRef *object)
{
    return compile_only(NULL, module, options, object);
}

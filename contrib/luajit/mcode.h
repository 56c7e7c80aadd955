/* Compiled in place of LuaJIT's lj_mcode.c: the functions of lj_mcode.h, over area.c. */
#define LUA_CORE

#include "lj_obj.h"

#include "lj_debug.h"
#include "lj_dispatch.h"
#include "lj_err.h"
#include "lj_jit.h"
#include "lj_mcode.h"
#include "lj_trace.h"
#include "lj_vm.h"

#include "area.h"

#include <stdio.h>

#if !LJ_TARGET_X64
#error "other back ends patch exit stubs that lie outside the trace, and have another reach"
#endif

/* Half of a jump's range, so that any area reaches any other, less room for the interpreter. */
#define REACH (((size_t)1 << (LJ_TARGET_JUMPRANGE - 1)) - ((size_t)2 << 20))

/* At the start of each area. Its unwind table follows. */
typedef struct header {
    MCode *older;
    code_area *area;
} header;

static code_area *area_at(MCode *base)
{
    return ((header *)base)->area;
}

/* Traces that are linked already cannot run, so there is no way on. */
static void must(int error)
{
    if (error) {
        fprintf(stderr, "luajit: %s\n", jitmem_last_error());
        exit(EXIT_FAILURE);
    }
}

static size_t area_size(jit_State *J)
{
    size_t page = jitmem_page_size();
    return ((size_t)J->param[JIT_P_sizemcode] * 1024 + page - 1) / page * page;
}

static void push_area(jit_State *J)
{
    code_area *area =
        area_size(J) ? area_new((void *)lj_vm_exit_handler, REACH, area_size(J)) : NULL;
    if (!area)
        lj_trace_err(J, LJ_TRERR_MCODEAL);
    header *start = area->block.base;
    size_t size = area->block.size;
    *start = (header){J->mcarea, area};
    area->first_bottom = (char *)lj_err_register_mcode(start, size, (uint8_t *)(start + 1));
    J->mcarea = (MCode *)start;
    J->mcbot = (MCode *)area->first_bottom;
    J->mctop = J->mcarea + size;
    J->szmcarea = size;
    J->szallmcarea += size;
}

void lj_mcode_free(jit_State *J)
{
    while (J->mcarea) {
        header *start = (header *)J->mcarea;
        J->mcarea = start->older;
        lj_err_deregister_mcode(start, start->area->block.size, (uint8_t *)(start + 1));
        area_free(start->area);
    }
    J->szallmcarea = 0;
}

/* jitmem_protect, which follows every store, synchronises the caches. */
void lj_mcode_sync(void *start, void *end)
{
    UNUSED(start);
    UNUSED(end);
}

MCode *lj_mcode_reserve(jit_State *J, MCode **lim)
{
    if (!J->mcarea)
        push_area(J);
    char *bottom = (char *)J->mcbot;
    must(area_open(area_at(J->mcarea), &bottom, (char *)J->mctop));
    *lim = J->mcbot = (MCode *)bottom;
    return J->mctop;
}

void lj_mcode_abort(jit_State *J)
{
    if (J->mcarea)
        must(area_close(area_at(J->mcarea), (char *)J->mcbot, (char *)J->mctop));
}

static void name_trace(GCtrace *trace)
{
    GCproto *function = gco2pt(gcref(trace->startpt));
    BCLine line = lj_debug_line(function, proto_bcpos(function, mref(trace->startpc, BCIns)));
    char chunk[LUA_IDSIZE], symbol[LUA_IDSIZE + 32];
    lj_debug_shortname(chunk, proto_chunkname(function), function->firstline);
    snprintf(symbol, sizeof symbol, "trace %u %s:%d", trace->traceno, chunk, line);
    area_name(trace->mcode, trace->szmcode, symbol);
}

void lj_mcode_commit(jit_State *J, MCode *top)
{
    name_trace(&J->cur);
    J->mctop = top;
    lj_mcode_abort(J);
}

/* Only the parent of the side trace that is being compiled is ever patched. */
MCode *lj_mcode_patch(jit_State *J, MCode *code, int finish)
{
    if (finish) {
        must(area_end_patch(area_at(code)));
        return NULL;
    }
    MCode *base = J->mcarea;
    while ((uintptr_t)code - (uintptr_t)base >= area_at(base)->block.size)
        base = ((header *)base)->older;
    must(area_begin_patch(area_at(base), (char *)code, traceref(J, J->parent)->szmcode));
    return base;
}

void lj_mcode_limiterr(jit_State *J, size_t need)
{
    lj_mcode_abort(J);
    TraceError verdict = LJ_TRERR_MCODELM; /* assemble the trace again */
    if (need > area_size(J))
        verdict = LJ_TRERR_MCODEOV;
    else if (J->szallmcarea + area_size(J) > (size_t)J->param[JIT_P_maxmcode] * 1024)
        verdict = LJ_TRERR_MCODEAL;
    else
        push_area(J);
    lj_trace_err(J, verdict);
}

/*
 * The sections .init are pieces of one function, _init, and the sections .fini of _fini. With ld,
 * the C runtime's start files put a prologue before the pieces and an epilogue behind them.
 */
#include "engine/link/link.h"

enum { FUNCTION_ALIGNMENT = 16 };

static bool has_pieces(const jm_link *link, jm_kind kind)
{
    return link->lists[kind].first && link->arch->prologue.size;
}

static int place_function(jm_link *link, jm_kind kind)
{
    const jm_section_list *pieces = &link->lists[kind];
    if (!pieces->first)
        return 0;
    int error = jm_make_room(link, JM_CODE, link->arch->prologue.size, FUNCTION_ALIGNMENT,
                             &link->prologue_offsets[kind - JM_INIT_PIECE]);
    if (!error)
        error = jm_sections_lay_out(link, pieces);
    size_t unused;
    return error ? error : jm_make_room(link, JM_CODE, link->arch->epilogue.size, 1, &unused);
}

int jm_pieces_place(jm_link *link)
{
    const int error = place_function(link, JM_INIT_PIECE);
    return error ? error : place_function(link, JM_FINI_PIECE);
}

static void surround_pieces(const jm_link *link, jm_kind kind)
{
    if (!has_pieces(link, kind))
        return;
    const jm_arch *arch = link->arch;
    unsigned char *code = link->parts[JM_CODE].bytes;
    const jm_section *last = link->lists[kind].last;
    const size_t start = link->prologue_offsets[kind - JM_INIT_PIECE];
    const size_t end = last->offset + last->size;
    /* Each piece runs on into the next, across the gap that alignment leaves. */
    for (size_t offset = start; offset + arch->nop.size <= end; offset += arch->nop.size)
        memcpy(code + offset, arch->nop.bytes, arch->nop.size);
    memcpy(code + start, arch->prologue.bytes, arch->prologue.size);
    memcpy(code + end, arch->epilogue.bytes, arch->epilogue.size);
}

void jm_pieces_surround(const jm_link *link)
{
    surround_pieces(link, JM_INIT_PIECE);
    surround_pieces(link, JM_FINI_PIECE);
}

uintptr_t jm_pieces_entry(jm_link *link, jm_kind kind)
{
    if (!has_pieces(link, kind))
        return 0;
    /* A start file among the inputs brings the function's name, and a prologue of its own. */
    const jm_global *own = jm_global_find(link, kind == JM_INIT_PIECE ? "_init" : "_fini");
    if (own && own->symbol.section && own->symbol.section->kind == kind)
        return jm_symbol_address(link, &own->symbol);
    return link->parts[JM_CODE].address + link->prologue_offsets[kind - JM_INIT_PIECE];
}

/*
 * What fork does with the blocks that the kernel cannot just copy on write.
 *
 * A dual mapping that a child cannot write to is frozen, and both processes keep it. Any other is
 * kept from children, as is an omitted block, so the parent is safe whether or not these handlers
 * run. For such a dual mapping, the parent takes a snapshot of the pages in use before the fork,
 * and the child makes a mapping of its own from that, in the holes that it has been left.
 */
#include "mapper/internal.h"

static jm_list watched_blocks = JM_EMPTY_LIST(watched_blocks);
static jm_token *fork_token; /* during a fork */

static jm_block *watched_block(jm_list *node)
{
    return JM_OWNER(node, jm_block, in_watched);
}

static void free_snapshot(jm_dual *dual)
{
    while (dual->snapshot) {
        jm_piece *piece = dual->snapshot;
        dual->snapshot = piece->next;
        jm_heap_free(piece);
    }
}

static bool add_piece(jm_dual *dual, jm_file_range part)
{
    jm_piece *piece = jm_heap_aligned(_Alignof(max_align_t), sizeof *piece + part.size);
    if (!piece)
        return false;
    *piece = (jm_piece){dual->snapshot, part};
    jm_copy_unseen((uintptr_t)piece->bytes, dual->base + part.offset, part.size);
    dual->snapshot = piece;
    return true;
}

/* A pool counts on all that it has backed. In a dual block, pages of zeros can stay untouched. */
static bool add_used_part(jm_dual *dual, jm_file_range part)
{
    size_t page = jitmem_page_size(), end = part.offset + part.size;
    if (dual->units)
        return add_piece(dual, part);
    for (size_t at = part.offset; at < end; at += page) {
        size_t first = at;
        while (at < end && !jm_page_is_zero(dual->base + at))
            at += page;
        if (at > first && !add_piece(dual, (jm_file_range){first, at - first}))
            return false;
    }
    return true;
}

/* A snapshot has at least one piece, which may be empty. There is none if the heap has no room. */
static void take_snapshot(jm_dual *dual)
{
    jm_file_range part = {0, 0};
    bool is_whole = add_piece(dual, part);
    while (is_whole && jm_dual_next_used(dual, &part))
        is_whole = add_used_part(dual, part);
    if (!is_whole)
        free_snapshot(dual);
}

/* Returns whether the mapping is frozen, and may thaw when this fork's children have gone. */
static bool prepare_dual(jm_dual *dual)
{
    if (dual->at_fork == JM_FORK_OMITS)
        return false;
    /* One copy now spares one at each fork, and lets all children share the pages. */
    bool could_freeze = dual->at_fork == JM_FORK_FREEZES && !jm_dual_has_first_source(dual);
    if (could_freeze && !jm_dual_is_inherited(dual))
        jm_dual_rebuild(dual, JM_FIRST_SOURCE);
    if (!jm_dual_is_inherited(dual)) {
        take_snapshot(dual);
        return false;
    }
    if (!dual->shared_fork)
        dual->shared_fork = jm_fork_count() + 1;
    return dual->alias != 0;
}

static void prepare_blocks_for_fork(void)
{
    if (!jm_list_is_empty(&watched_blocks))
        jm_duals_expect_forks();
    bool may_thaw = false;
    for (jm_list *node = watched_blocks.next; node != &watched_blocks; node = node->next) {
        jm_block *block = watched_block(node);
        if (block->dual && prepare_dual(block->dual))
            may_thaw = true;
    }
    fork_token = may_thaw ? jm_sharers_open() : NULL;
}

/* The claim is kept from children too, so that each of them finds the same hole. */
static bool claim_hole(jm_bounds range)
{
    if (jm_claim_hole(range.low, jm_bounds_size(range)) != 0)
        return false;
    jm_keep_from_children(range.low, jm_bounds_size(range));
    return true;
}

/* A handler that ran before ours has mapped something in the block's place, which must stay. */
static void abandon_block(jm_block *block)
{
    jm_block_uncount(block->mapper, block->purpose, block->size);
    if (block->dual)
        free_snapshot(block->dual);
    jm_block_dismantle(block);
    jm_heap_free(block);
}

static void claim_addresses(jm_block *block)
{
    jm_dual *dual = block->dual;
    if (dual && jm_dual_is_inherited(dual)) {
        if (dual->alias) {
            dual->token = fork_token;
            jm_token_hold(fork_token);
        }
        dual->alias = 0;
        return;
    }
    if (dual) {
        jm_dual_forget_pages(dual);
        if (!dual->has_view || !dual->alias || !claim_hole(jm_dual_guarded_alias(dual)))
            dual->alias = 0;
    }
    if (!claim_hole(jm_block_range(block)))
        abandon_block(block);
}

/* The block keeps its addresses, so that nothing else gets them before it is released. */
static void lose_block(jm_block *block)
{
    jitmem_mapper *mapper = block->mapper;
    /* Hiding names costs far less than ending them, but only an end reaches the listeners. */
    if (block->has_names && block->is_omitted && !block->needs.audience)
        jm_code_hide_shelf(&mapper->omitted_shelf);
    else
        jm_names_end(block, jm_block_range(block));
    if (block->needs.source)
        block->needs.source->release(jm_block_range(block));
    jm_pagemap_clear(block);
    block->zeros.view_size = 0;
    block->prot = JITMEM_NONE;
    block->is_omitted = block->is_lost = true;
    if (block->dual)
        block->dual->at_fork = JM_FORK_OMITS;
}

static void close_off(jm_bounds range)
{
    size_t size = jm_bounds_size(range);
    if (jm_map(&range.low, size, JITMEM_NONE, JM_REPLACE, JM_NO_FILE, 0) != 0)
        jm_set_protection(range.low, size, JITMEM_NONE);
    jm_keep_from_children(range.low, size);
}

static void restore_block(jm_block *block)
{
    jm_dual *dual = block->dual;
    if (dual && dual->pages.source) /* it is frozen */
        return;
    if (dual && dual->snapshot && (dual->alias || !dual->has_view)) {
        if (jm_dual_rebuild(dual, JM_ANY_SOURCE) == 0)
            return;
        close_off(jm_block_range(block));
        if (dual->alias)
            close_off(jm_dual_guarded_alias(dual));
    }
    lose_block(block);
}

/* All holes are claimed before anything is mapped, since the kernel would pick them. */
static void start_blocks_in_child(void)
{
    while (jm_descriptor_close_oldest())
        continue;
    for (jm_list *node = watched_blocks.next, *next; node != &watched_blocks; node = next) {
        next = node->next;
        claim_addresses(watched_block(node));
    }
    for (jm_list *node = watched_blocks.next; node != &watched_blocks; node = node->next) {
        jm_block *block = watched_block(node);
        restore_block(block);
        if (block->dual) /* at once, so that the next has its memory */
            free_snapshot(block->dual);
    }
}

static void finish_fork_of_blocks(bool is_child)
{
    if (is_child)
        start_blocks_in_child();
    for (jm_list *node = watched_blocks.next; node != &watched_blocks; node = node->next)
        if (watched_block(node)->dual)
            free_snapshot(watched_block(node)->dual);
    jm_token_drop(fork_token);
}

void jm_fork_install(void)
{
    jm_lock(JM_LOCK_MAPPER);
    jm_on_fork(JM_LOCK_MAPPER, prepare_blocks_for_fork, finish_fork_of_blocks);
    jm_unlock(JM_LOCK_MAPPER);
}

void jm_fork_watch(jm_block *block)
{
    jm_list_push(&watched_blocks, &block->in_watched);
}

jm_inheritance jm_block_inheritance(const jitmem_mapper *mapper, uintptr_t address)
{
    jm_lock(JM_LOCK_MAPPER);
    const jm_block *block = jm_blocks_find(mapper, address, 1);
    jm_inheritance got = JM_GOT_NOTHING;
    if (block)
        got = block->is_lost ? JM_GOT_ADDRESSES : JM_GOT_PAGES;
    jm_unlock(JM_LOCK_MAPPER);
    return got;
}

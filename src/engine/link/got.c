/*
 * The global offset table and the stubs. The table is among the constants, and a stub jumps through
 * the symbol's slot there. An IFUNC's answer is known only once code can run, so its stub stands
 * in for the function everywhere and jumps through a word of data.
 */
#include "engine/link/link.h"

enum { MODULE_SLOTS = sizeof(jm_tls_index) / sizeof(uintptr_t) };

static int enlist_slot_owner(jm_link *link, jm_symbol *symbol)
{
    if (symbol->slot || symbol->tls_slot || symbol->stub)
        return 0;
    jm_user *user = jm_scratch(link, 1, sizeof *user);
    if (!user)
        return -ENOMEM;
    user->symbol = symbol;
    *link->users_end = user;
    link->users_end = &user->next;
    return 0;
}

/* The count cannot overflow unseen: jm_got_place refuses a table of far fewer slots. */
static uint32_t take_slots(jm_link *link, size_t count)
{
    link->slot_count += count;
    return (uint32_t)(link->slot_count - count + 1);
}

int jm_give_slot(jm_link *link, jm_symbol *symbol)
{
    int error = enlist_slot_owner(link, symbol);
    if (!error && !symbol->slot)
        symbol->slot = take_slots(link, 1);
    return error;
}

int jm_give_tls_slots(jm_link *link, jm_symbol *symbol)
{
    int error = enlist_slot_owner(link, symbol);
    if (!error && !symbol->tls_slot)
        symbol->tls_slot = take_slots(link, JM_TLS_SLOTS);
    return error;
}

void jm_give_module_slots(jm_link *link)
{
    if (!link->module_slot)
        link->module_slot = take_slots(link, MODULE_SLOTS);
}

int jm_give_stub(jm_link *link, jm_symbol *symbol)
{
    int error = jm_give_slot(link, symbol);
    if (!error && !symbol->stub)
        symbol->stub = (uint32_t)++link->stub_count;
    return error;
}

int jm_give_stand_in(jm_link *link, jm_symbol *symbol)
{
    int error = enlist_slot_owner(link, symbol);
    if (error || symbol->stub)
        return error;
    symbol->stub = (uint32_t)++link->stub_count;
    link->private_count++;
    return 0;
}

uintptr_t jm_slot_address(const jm_link *link, size_t slot)
{
    return link->parts[JM_CONSTANTS].address + link->got.offset + (slot - 1) * sizeof(uintptr_t);
}

/* Numbers the slots afresh, with the small ones first. Returns how many those are. */
static size_t put_small_slots_first(jm_link *link)
{
    link->slot_count = 0;
    for (const jm_user *user = link->users; user; user = user->next)
        if (user->symbol->has_small_slot)
            user->symbol->slot = take_slots(link, 1);
    const size_t small_count = link->slot_count;
    for (const jm_user *user = link->users; user; user = user->next) {
        if (user->symbol->slot && !user->symbol->has_small_slot)
            user->symbol->slot = take_slots(link, 1);
        if (user->symbol->tls_slot)
            user->symbol->tls_slot = take_slots(link, JM_TLS_SLOTS);
    }
    if (link->module_slot)
        link->module_slot = take_slots(link, MODULE_SLOTS);
    return small_count;
}

int jm_got_place(jm_link *link)
{
    /* Small slots count from the start of the 4 KiB in which the table begins. */
    const size_t word = sizeof(uintptr_t), page = 4 * (size_t)JM_KIB,
                 surely_small = 7 * page / word;
    const bool is_tight =
        link->slot_count > surely_small && put_small_slots_first(link) > surely_small;
    link->got.place = JM_CONSTANTS;
    int error = jm_make_room(link, JM_CONSTANTS, link->slot_count * word, is_tight ? page : word,
                             &link->got.offset);
    if (!error && link->stub_count)
        error = jm_make_room(link, JM_CODE, link->stub_count * JM_STUB_SIZE, JM_STUB_SIZE,
                             &link->stubs_offset);
    if (!error && link->arch->has_veneers)
        error = jm_make_room(link, JM_CODE, (link->parts[JM_CODE].size / page + 2) * JM_VENEER_SIZE,
                             JM_VENEER_SIZE, &link->veneers_offset);
    if (!error && link->private_count)
        error =
            jm_make_room(link, JM_DATA, link->private_count * word, word, &link->private_offset);
    return error;
}

static void put_slot(const jm_link *link, size_t slot, uintptr_t value)
{
    const jm_part *part = &link->parts[JM_CONSTANTS];
    memcpy(part->bytes + (jm_slot_address(link, slot) - part->address), &value, sizeof value);
}

static void fill_tls_slots(const jm_link *link, const jm_symbol *symbol)
{
    size_t slot = symbol->tls_slot;
    put_slot(link, slot, (uintptr_t)jm_module_of(link, symbol));
    put_slot(link, slot + 1, jm_symbol_address(link, symbol));
    if (!link->arch->tls_descriptor)
        return;
    put_slot(link, slot + JM_TLS_DESCRIPTOR_SLOT, (uintptr_t)link->arch->tls_descriptor());
    put_slot(link, slot + JM_TLS_DESCRIPTOR_SLOT + 1, jm_slot_address(link, slot));
}

void jm_got_fill(const jm_link *link)
{
    const jm_part *code = &link->parts[JM_CODE], *data = &link->parts[JM_DATA];
    size_t private_offset = link->private_offset;
    if (link->module_slot)
        put_slot(link, link->module_slot, (uintptr_t)link->engine->tls);
    for (const jm_user *user = link->users; user; user = user->next) {
        const jm_symbol *symbol = user->symbol;
        if (symbol->slot)
            put_slot(link, symbol->slot,
                     symbol->is_tls ? jm_symbol_distance(link, symbol)
                                    : jm_public_address(link, symbol));
        if (symbol->tls_slot)
            fill_tls_slots(link, symbol);
        if (!symbol->stub)
            continue;
        uintptr_t through = jm_slot_address(link, symbol->slot);
        if (symbol->is_ifunc) {
            through = data->address + private_offset;
            private_offset += sizeof(uintptr_t);
        }
        uintptr_t stub = jm_stub_address(link, symbol);
        link->arch->write_stub(code->bytes + (stub - code->address), stub, through);
    }
}

void jm_got_resolve_ifuncs(const jm_link *link)
{
    uintptr_t *word = jm_pointer(link->parts[JM_DATA].address + link->private_offset);
    for (const jm_user *user = link->users; user; user = user->next)
        if (user->symbol->is_ifunc)
            *word++ = jm_call_resolver(jm_symbol_address(link, user->symbol));
}

/* Each bank has a bit for each of its slabs. */
#include "code/banks.h"

#include "base/list.h"
#include "os/os.h"

enum { BANK_SLABS = 64, BANK_SIZE = BANK_SLABS * JM_LARGEST_SLAB };

struct jm_bank {
    jm_list in_roomy; /* first */
    uintptr_t base;
    uint64_t taken;
};

static jm_list roomy_banks = JM_EMPTY_LIST(roomy_banks);

static bool add_bank(void)
{
    jm_bank *bank = jm_heap_zeroed(1, sizeof *bank);
    if (!bank)
        return false;
    if (jm_map(&bank->base, BANK_SIZE, JM_READ_WRITE, JM_ANYWHERE, JM_NO_FILE, 0) != 0) {
        jm_heap_free(bank);
        return false;
    }
    jm_list_push(&roomy_banks, &bank->in_roomy);
    return true;
}

uintptr_t jm_bank_take(jm_bank **bank)
{
    if (jm_list_is_empty(&roomy_banks) && !add_bank())
        return 0;
    jm_bank *self = (jm_bank *)roomy_banks.next;
    size_t index = (size_t)__builtin_ctzll(~self->taken);
    self->taken |= (uint64_t)1 << index;
    if (self->taken == UINT64_MAX)
        jm_list_remove(&self->in_roomy);
    uintptr_t address = self->base + index * JM_LARGEST_SLAB;
    jm_populate(address, JM_LARGEST_SLAB);
    *bank = self;
    return address;
}

void jm_bank_give(jm_bank *bank, uintptr_t address)
{
    if (bank->taken == UINT64_MAX)
        jm_list_push(&roomy_banks, &bank->in_roomy);
    bank->taken &= ~((uint64_t)1 << (address - bank->base) / JM_LARGEST_SLAB);
    if (bank->taken) {
        jm_discard(address, JM_LARGEST_SLAB, JM_READ_WRITE);
        return;
    }
    jm_list_remove(&bank->in_roomy);
    jm_drop(bank->base, BANK_SIZE);
    jm_heap_free(bank);
}

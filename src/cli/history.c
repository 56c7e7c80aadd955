/*
 * A function began between two looks and ended between two others. It gets the samples of those two
 * periods only if nothing else can have been at its address. Only slabs that changed are read.
 */
#include "cli/history.h"

#include "cli/cli.h"

#include <stdlib.h>

enum { MOST_LIVES = 8 * JM_MIB };

typedef struct watched {
    slab slab;
    uint32_t *lives; /* by place */
    size_t count;
} watched;

/* Compares a slab with what it had at the last look. */
typedef struct comparison {
    slab_visitor visitor; /* first */
    history *history;
    pass *pass;
    const watched *old;
    size_t next; /* of the old lives */
    watched new;
    uint32_t additions_seen;
} comparison;

static void end_life(history *self, size_t index)
{
    self->lives[index].surely.to = self->last_look.from;
    self->lives[index].maybe.to = jm_nanoseconds();
}

static void end_lives(history *self, const watched *old, size_t first)
{
    for (size_t index = first; index < old->count; index++)
        end_life(self, old->lives[index]);
    free(old->lives);
}

static bool is_same(const function *a, const function *b)
{
    return a->place == b->place && a->state == b->state && a->code.start == b->code.start &&
           a->code.size == b->code.size;
}

static uint32_t old_additions(const comparison *self)
{
    return self->new.slab.birth == self->old->slab.birth ? self->old->slab.additions : 0;
}

/* A record may be newer than the count of additions that was read with it. */
static bool is_counted(const comparison *self, const function *found)
{
    uint32_t serial = found->state >> JM_SERIAL_SHIFT, old = old_additions(self);
    return ((serial - old - 1) & UINT32_MAX >> JM_SERIAL_SHIFT) < self->new.slab.additions - old;
}

static void compare(slab_visitor *visitor, function *found)
{
    comparison *self = (comparison *)visitor;
    history *all = self->history;
    size_t index = all->count;
    for (; self->next < self->old->count &&
           all->lives[self->old->lives[self->next]].function.place <= found->place;
         self->next++) {
        size_t old = self->old->lives[self->next];
        if (self->new.slab.birth == self->old->slab.birth &&
            is_same(&all->lives[old].function, found))
            index = old;
        else
            end_life(all, old);
    }
    if (index == MOST_LIVES) {
        all->is_incomplete = true;
        return;
    }
    if (index == all->count) {
        self->additions_seen += is_counted(self, found);
        function_complete(self->pass, found);
        all->lives = grow(all->lives, all->count, sizeof *all->lives);
        all->lives[all->count++] = (life){
            *found, {jm_nanoseconds(), UINT64_MAX}, .maybe = {all->last_look.from, UINT64_MAX}};
    }
    self->new.lives = grow(self->new.lives, self->new.count, sizeof *self->new.lives);
    self->new.lives[self->new.count++] = (uint32_t)index;
}

static watched look_at(history *self, pass *current, const slab *listed, const watched *old)
{
    if (old->slab.address && slab_is_unchanged(current, &old->slab))
        return *old;
    comparison compared = {{compare}, self, current, old, .new.slab = *listed};
    if (!slab_read(current, &compared.new.slab, &compared.visitor))
        compared.new.slab.address = 0;
    self->has_missed |=
        !compared.new.slab.address ||
        (old->slab.address && old->slab.birth != compared.new.slab.birth) ||
        compared.additions_seen != compared.new.slab.additions - old_additions(&compared);
    end_lives(self, old, compared.next);
    return compared.new;
}

/* Nothing tells what was added to it at the last. */
static void lose_slab(history *self, const watched *old)
{
    self->has_missed = true;
    end_lives(self, old, 0);
}

/* Births are numbered, so a gap is a slab that has come and gone. */
static void count_births(history *self)
{
    const uint32_t old = self->last_birth;
    uint32_t count = 0;
    for (size_t index = 0; index < self->slab_count; index++) {
        uint32_t birth = self->slabs[index].slab.birth;
        count += birth > old;
        self->last_birth = birth > self->last_birth ? birth : self->last_birth;
    }
    self->has_missed |= count != self->last_birth - old;
}

static void note_blind(history *self, period when)
{
    if (self->blind_count && self->blind[self->blind_count - 1].to >= when.from) {
        self->blind[self->blind_count - 1].to = when.to;
        return;
    }
    self->blind = grow(self->blind, self->blind_count, sizeof when);
    self->blind[self->blind_count++] = when;
}

bool history_look(history *self)
{
    const uint64_t start = jm_nanoseconds();
    pass current;
    bool is_there = pass_begin(&current, self->target, true);
    watched *slabs = needed(calloc(current.slab_count + 1, sizeof *slabs));
    size_t next = 0, count = 0;
    for (const slab *listed = current.slabs; listed && listed < current.slabs + current.slab_count;
         listed++) {
        while (next < self->slab_count && self->slabs[next].slab.address < listed->address)
            lose_slab(self, &self->slabs[next++]);
        bool is_known =
            next < self->slab_count && self->slabs[next].slab.address == listed->address;
        slabs[count] =
            look_at(self, &current, listed, is_known ? &self->slabs[next++] : &(watched){0});
        count += slabs[count].slab.address != 0;
    }
    while (next < self->slab_count)
        lose_slab(self, &self->slabs[next++]);
    free(current.slabs);
    free(self->slabs);
    self->slabs = slabs;
    self->slab_count = count;
    count_births(self);
    const uint64_t end = jm_nanoseconds();
    if (self->has_missed)
        note_blind(self, (period){self->last_look.from, end});
    self->has_missed = false;
    self->last_look = (period){start, end};
    return is_there;
}

static int by_start(const void *first, const void *second)
{
    const life *a = first, *b = second;
    uintptr_t x = a->function.code.start, y = b->function.code.start;
    return x != y ? (x > y) - (x < y)
                  : (a->maybe.from > b->maybe.from) - (a->maybe.from < b->maybe.from);
}

void history_end(history *self)
{
    if (self->count)
        qsort(self->lives, self->count, sizeof *self->lives, by_start);
    for (size_t index = 0; index < self->count; index++) {
        life *own = &self->lives[index];
        own->farthest = jm_max(index ? own[-1].farthest : 0,
                               own->function.code.start + own->function.code.size);
    }
}

void history_free(history *self)
{
    for (size_t index = 0; index < self->slab_count; index++)
        free(self->slabs[index].lives);
    free(self->slabs);
    free(self->lives);
    free(self->blind);
}

static bool holds(period when, uint64_t time)
{
    return time >= when.from && time <= when.to;
}

static bool is_blind(const history *self, uint64_t time)
{
    const period *found = self->blind;
    for (size_t count = self->blind_count; count > 1; count -= count / 2)
        found += found[count / 2].from <= time ? count / 2 : 0;
    return found && holds(*found, time);
}

const life *history_find(const history *self, uint64_t address, uint64_t time, bool *was_used)
{
    *was_used = false;
    if (!self->count || address < self->lives->function.code.start ||
        address >= self->lives[self->count - 1].farthest)
        return NULL;
    size_t last = 0, candidates = 0;
    for (size_t count = self->count; count > 1; count -= count / 2)
        last += self->lives[last + count / 2].function.code.start <= address ? count / 2 : 0;
    const life *found = NULL;
    for (size_t index = last + 1; index-- > 0 && self->lives[index].farthest > address;) {
        const life *own = &self->lives[index];
        if (address - own->function.code.start >= own->function.code.size)
            continue;
        *was_used = true;
        if (holds(own->surely, time))
            return own;
        if (holds(own->maybe, time)) {
            found = own;
            candidates++;
        }
    }
    return candidates == 1 && !is_blind(self, time) ? found : NULL;
}

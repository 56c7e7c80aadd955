/*
 * Replays the spool. Each stream has a table of its functions, which begins as a snapshot, as the
 * table of the stream before it, or as its parent's at the fork. A stream belongs to the process
 * that mapped its marker, or in which the reader saw it. Each copy of the library in that process
 * has one stream at a time, so the functions of an earlier one are never taken for its present
 * ones.
 */
#include "cli/record/timeline.h"

#include "tools/elf.h"

#include <stdlib.h>

typedef struct stream {
    jm_node node;        /* first; its key is the stream's number */
    uint32_t process_id; /* 0 if that is not known */
    uint64_t root;       /* the address of its copy's root in that process */
    uint64_t clock_offset;
    uint64_t marker_time;                 /* if perf has its marker */
    uint64_t before_marker, after_marker; /* by its own clock; 0 unless its beginning was read */
    uint64_t sure_time; /* before this, other functions may have had its snapshot's addresses */
    uint64_t fork_time; /* of the first fork since its snapshot, or 0 */
    ranges functions;
    bool is_forked;  /* it has its parent's functions already */
    bool is_foreign; /* its code is for another processor */
    cause gap;
} stream;

typedef struct moment {
    uint64_t time;
    const unsigned char *entry; /* or NULL for the marker of a stream whose journal was missed */
    stream *stream;
} moment;

/* The owner of the node with that key. If there is none, it is made of size bytes of zeros. */
static void *find_or_add(timeline *self, jm_node **tree, uintptr_t key, size_t size)
{
    jm_node *node = jm_tree_find(*tree, key);
    if (node)
        return node;
    node = arena_take(&self->memory, size);
    node->key = key;
    jm_tree_insert(tree, node);
    return node;
}

static stream *stream_of(timeline *self, uint64_t number)
{
    return find_or_add(self, &self->streams, (uintptr_t)number, sizeof(stream));
}

process *timeline_process(timeline *self, uint32_t process_id)
{
    return find_or_add(self, &self->processes, process_id, sizeof(process));
}

static uint64_t perf_time_of(const stream *own, uint64_t time)
{
    const uint64_t shifted = time - own->clock_offset;
    return time == 0 || shifted > INT64_MAX ? 0 : shifted;
}

static void add_life(timeline *self, stream *own, life *added)
{
    self->lives = grow(self->lives, self->life_count, sizeof(life *));
    self->lives[self->life_count++] = added;
    const range taken = {added->start, added->start + added->size, self->life_count};
    ranges_set(&own->functions, taken, &self->memory);
    self->low = taken.low < self->low ? taken.low : self->low;
    self->high = taken.high > self->high ? taken.high : self->high;
}

static bool is_coming_or_going(const jm_entry_head *head)
{
    return head->kind == JM_FUNCTION_CAME || head->kind == JM_FUNCTIONS_WENT;
}

static void replay_coming_or_going(timeline *self, const moment *now, const jm_entry_head *head)
{
    const range addresses = {head->address, head->address + head->size, 0};
    if (head->kind == JM_FUNCTIONS_WENT) {
        ranges_set(&now->stream->functions, addresses, &self->memory);
    } else if (addresses.low < addresses.high) {
        life *added = arena_take(&self->memory, sizeof *added);
        *added = (life){.entry = now->entry,
                        .start = head->address,
                        .size = head->size,
                        .is_from_snapshot = head->stream == 0,
                        .stream = now->stream};
        add_life(self, now->stream, added);
    }
}

static void add_moment(timeline *self, moment added)
{
    self->moments = grow(self->moments, self->moment_count, sizeof added);
    self->moments[self->moment_count++] = added;
}

static void add_clock_offset(timeline *self, uint64_t offset)
{
    enum { MOST_KEPT = 64 };
    for (size_t index = 0; index < self->clock_offset_count; index++)
        if (self->clock_offsets[index] == offset)
            return;
    if (self->clock_offset_count == MOST_KEPT)
        return;
    self->clock_offsets = grow(self->clock_offsets, self->clock_offset_count, sizeof offset);
    self->clock_offsets[self->clock_offset_count++] = offset;
}

static void learn_of_stream(timeline *self, stream *own, entry *next)
{
    const jm_entry_head *head = &next->head;
    if (head->kind == STREAM_SEEN) {
        own->process_id = (uint32_t)head->address;
        own->root = head->time;
        own->clock_offset = head->size;
        add_clock_offset(self, head->size);
    } else if (head->kind == SNAPSHOT_TAKEN) {
        own->functions = ranges_copy(&stream_of(self, 0)->functions);
        own->sure_time = perf_time_of(own, head->size);
    } else if (head->kind == JM_STREAM_BEGAN) {
        own->before_marker = head->time;
        own->after_marker = head->size;
        own->is_foreign = jm_read_fixed(&next->bytes, 2) != jm_own_elf_header().machine;
    }
}

void timeline_open(timeline *self, jm_reader spool)
{
    *self = (timeline){.spool = spool, .low = UINT64_MAX};
    add_clock_offset(self, 0);
    entry next;
    for (const unsigned char *start = spool.next; spool_next(&spool, &next); start = spool.next) {
        const moment now = {next.head.time, start, stream_of(self, next.head.stream)};
        learn_of_stream(self, now.stream, &next);
        if (next.head.stream == 0 && is_coming_or_going(&next.head))
            replay_coming_or_going(self, &now, &next.head);
        else if (next.head.kind != STREAM_SEEN)
            add_moment(self, now);
    }
}

/* An offset that the reader knows is exact. The marker alone gives one within microseconds. */
static uint64_t offset_by_marker(const timeline *self, const stream *own)
{
    const uint64_t width = own->after_marker - own->before_marker;
    for (size_t index = 0; index < self->clock_offset_count; index++)
        if (own->marker_time + self->clock_offsets[index] - own->before_marker <= width)
            return self->clock_offsets[index];
    return own->before_marker + width / 2 - own->marker_time;
}

void timeline_add_marker(timeline *self, const char *path, uint32_t process_id, uint64_t time)
{
    static const char start[] = "/memfd:" JM_MARKER_NAME "-";
    if (strncmp(path, start, strlen(start)) != 0)
        return;
    char *rest;
    stream *own = stream_of(self, strtoull(path + strlen(start), &rest, 16));
    if (*rest != '-' || own->marker_time || !time)
        return;
    own->process_id = process_id;
    own->marker_time = time;
    own->root = strtoull(rest + 1, NULL, 16);
    if (own->before_marker)
        own->clock_offset = offset_by_marker(self, own);
    else
        add_moment(self, (moment){time, NULL, own});
}

static int by_time(const void *one, const void *other)
{
    const moment *a = one, *b = other;
    return a->time != b->time ? compare(a->time, b->time)
                              : compare((uintptr_t)a->entry, (uintptr_t)b->entry);
}

void timeline_start(timeline *self)
{
    for (size_t index = 0; index < self->moment_count; index++) {
        moment *own = &self->moments[index];
        if (own->entry) /* a marker has perf's time already */
            own->time = perf_time_of(own->stream, own->time);
    }
    sort(self->moments, self->moment_count, sizeof *self->moments, by_time);
}

void timeline_close(timeline *self)
{
    free(self->moments);
    free(self->lives);
    free(self->clock_offsets);
    arena_free(&self->memory);
}

/* A process that opens and closes the library again and again leaves empty streams behind. */
static size_t place_for_stream(const process *owner, uint64_t root)
{
    size_t place = owner->stream_count;
    for (size_t index = 0; index < owner->stream_count; index++) {
        const stream *old = owner->streams[index];
        if (old->root == root)
            return index;
        if (owner->stream_count == MOST_ROOTS && (place == MOST_ROOTS || !old->functions.root))
            place = index;
    }
    return place;
}

static void attach_stream(timeline *self, stream *own)
{
    if (!own->process_id)
        return;
    process *owner = timeline_process(self, own->process_id);
    const size_t place = place_for_stream(owner, own->root);
    if (place == owner->stream_count) {
        stream **longer = arena_take(&self->memory, (place + 1) * sizeof(stream *));
        for (size_t index = 0; index < place; index++)
            longer[index] = owner->streams[index];
        owner->streams = longer;
        owner->stream_count++;
    }
    owner->streams[place] = own;
}

static void inherit_functions(stream *heir, stream *from)
{
    heir->functions = ranges_copy(&from->functions);
    heir->gap = from->gap;
    heir->sure_time = from->sure_time;
    heir->fork_time = from->fork_time;
}

static void begin_stream(timeline *self, stream *own, uint64_t previous)
{
    if (!own->is_forked && previous)
        inherit_functions(own, stream_of(self, previous));
    attach_stream(self, own);
}

/* The number of the life that holds address, unless it has lost any of its addresses; or 0. */
static size_t find_in_stream(const timeline *self, const stream *own, uint64_t address)
{
    const range found = ranges_find(&own->functions, address);
    const life *holder = found.value ? self->lives[found.value - 1] : NULL;
    return holder && found.high - found.low == holder->size ? found.value : 0;
}

entry timeline_entry(const life *own)
{
    entry came;
    jm_reader spool = jm_reader_of(own->entry, sizeof came.head);
    memcpy(&came.head, own->entry, sizeof came.head);
    spool.end = own->entry + came.head.length;
    spool_next(&spool, &came);
    if (own->stream->is_foreign || jm_bytes_left(&came.bytes) != own->size)
        came.bytes = (jm_reader){0};
    else if (own->bytes)
        came.bytes = jm_reader_of(own->bytes, (size_t)own->size);
    return came;
}

/* A function keeps the bytes that it had at its first sample. NULL if it has none to change. */
static life *life_to_change(timeline *self, stream *own, life *old)
{
    enum { MOST_COPIED = JM_MIB };
    const jm_reader bytes = timeline_entry(old).bytes;
    if (old->place || !bytes.next)
        return NULL;
    if (old->bytes && old->stream == own)
        return old;
    if (old->size > MOST_COPIED)
        return NULL;
    life *changed = arena_take(&self->memory, sizeof *changed);
    *changed = *old;
    changed->stream = own;
    changed->bytes =
        memcpy(arena_take(&self->memory, (size_t)old->size), bytes.next, (size_t)old->size);
    add_life(self, own, changed);
    return changed;
}

static void change_bytes(timeline *self, stream *own, uint64_t start, jm_reader bytes)
{
    const uint64_t end = start + jm_bytes_left(&bytes);
    for (uint64_t at = start, next; at < end; at = next) {
        const size_t number = find_in_stream(self, own, at);
        next = at + 1;
        if (!number)
            continue;
        life *old = self->lives[number - 1], *changed = life_to_change(self, own, old);
        next = old->start + old->size < end ? old->start + old->size : end;
        if (changed)
            memcpy(changed->bytes + (at - old->start), bytes.next + (at - start),
                   (size_t)(next - at));
    }
}

static void replay_entry(timeline *self, const moment *now, const entry *next)
{
    stream *own = now->stream;
    const jm_entry_head *head = &next->head;
    if (head->kind == JM_STREAM_BEGAN) {
        begin_stream(self, own, head->address);
    } else if (head->kind == SNAPSHOT_TAKEN) {
        attach_stream(self, own);
    } else if (head->kind == JM_PROCESS_FORKS) {
        stream *child = stream_of(self, head->address);
        inherit_functions(child, own);
        child->is_forked = true;
        child->fork_time = own->fork_time ? own->fork_time : now->time;
    } else if (is_coming_or_going(head)) {
        replay_coming_or_going(self, now, head);
    } else if (head->kind == JM_BYTES_CHANGED) {
        change_bytes(self, own, head->address, next->bytes);
    } else if (head->kind == JM_ENTRIES_LOST) {
        own->functions.root = NULL;
        own->gap = CAUSE_DROPPED;
    } else if (head->kind == SPOOL_FULL) {
        self->is_cut = true;
    } else if (head->kind == PROCESS_FAILED && head->size < CAUSES) {
        timeline_process(self, (uint32_t)head->address)->obstacle = (cause)head->size;
    }
}

void timeline_advance(timeline *self, uint64_t time)
{
    for (; self->next_moment < self->moment_count; self->next_moment++) {
        const moment *now = &self->moments[self->next_moment];
        if (now->time > time)
            return;
        if (now->entry) {
            jm_reader rest = {now->entry, self->spool.end, false};
            entry next;
            spool_next(&rest, &next);
            replay_entry(self, now, &next);
        } else {
            now->stream->functions.root = NULL;
            now->stream->gap = CAUSE_JOURNAL_MISSED;
            attach_stream(self, now->stream);
        }
    }
}

void timeline_fork(timeline *self, uint32_t parent, uint32_t child)
{
    process *old = timeline_process(self, parent), *new = timeline_process(self, child);
    *new = (process){.node = new->node,
                     .obstacle = old->obstacle,
                     .is_followed = true,
                     .generated = ranges_copy(&old->generated),
                     .shown = ranges_copy(&old->shown)};
}

/* An old perf keeps the mappings, so what it has been shown is not forgotten. */
void timeline_exec(timeline *self, uint32_t process_id)
{
    process *own = timeline_process(self, process_id);
    own->stream_count = 0;
    own->obstacle = CAUSE_NOT_NAMED;
    own->libraries = (ranges){0};
}

size_t timeline_find(const timeline *self, const process *owner, uint64_t address, uint64_t time)
{
    for (size_t index = self->is_cut ? 0 : owner->stream_count; index-- > 0;) {
        const stream *own = owner->streams[index];
        const size_t number = find_in_stream(self, own, address);
        if (!number)
            continue;
        const uint64_t needed_at = own->fork_time ? own->fork_time : time;
        const bool is_sure =
            !self->lives[number - 1]->is_from_snapshot || needed_at >= own->sure_time;
        return is_sure ? number : 0;
    }
    return 0;
}

cause timeline_cause(const timeline *self, const process *owner)
{
    if (self->is_cut)
        return CAUSE_NO_ROOM;
    if (owner->obstacle != CAUSE_NOT_NAMED)
        return owner->obstacle;
    cause found = owner->stream_count ? CAUSE_NOT_NAMED : CAUSE_NOT_SEEN;
    for (size_t index = 0; index < owner->stream_count; index++)
        if (owner->streams[index]->gap != CAUSE_NOT_NAMED)
            found = owner->streams[index]->gap;
    return found;
}

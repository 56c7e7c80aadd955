/*
 * Copies perf's events in the order of their times. Each function that a sample points into gets a
 * place in a library, and an event that maps it from there comes just before that sample.
 *
 * perf's unwinders cannot follow a library that is mapped in pieces. So each is also mapped whole,
 * at addresses that no program has, and the registers and the copies of stacks that perf has taken
 * for unwinding are made to point there.
 */
#include "cli/record/naming.h"

#include "os/os.h"

#include <stdlib.h>

/* Where the libraries are mapped whole. With 32 bits, that is below a program and its heap. */
#if UINTPTR_MAX > UINT32_MAX
static const uint64_t first_library = 1ULL << 56, library_room = 1ULL << 32,
                      library_count = 1 << 20;
#else
static const uint64_t first_library = 1 << 24, library_room = 1 << 23, library_count = 14;
#endif

typedef struct naming {
    const perf_data *data;
    timeline *known;
    libraries *files;
    FILE *out;
    sample_counts counts;

    const perf_event *event; /* the present one, and its process */
    process *process;
} naming;

/*
 * perf looks for a file in the mount namespace of the process that mapped it last. So each event is
 * followed by one for this process.
 */
static void tell_perf(const naming *self, perf_mapping mapping)
{
    mapping.process = self->event->process;
    mapping.thread = self->event->thread;
    mapping.time = self->event->time;
    perf_data_write_mapping(self->data, self->out, &mapping);
    if (!mapping.build_id)
        return;
    mapping.process = mapping.thread = jm_process_id();
    mapping.address = mapping.size = 1;
    perf_data_write_mapping(self->data, self->out, &mapping);
}

/* The function at address, with a place; or NULL. */
static const life *find_placed(const naming *self, uint64_t address, size_t *number)
{
    *number = timeline_find(self->known, self->process, address, self->event->time);
    life *found = *number ? self->known->lives[*number - 1] : NULL;
    if (found && !found->place) {
        const entry came = timeline_entry(found);
        found->place = libraries_place(self->files, &came);
    }
    return found && found->place ? found : NULL;
}

/*
 * An address must not keep the name of a function that has gone. It still counts as generated code,
 * also where perf has missed its mapping.
 */
static void hide_stale(const naming *self, uint64_t address)
{
    const range stale = ranges_find(&self->process->shown, address);
    if (!stale.value)
        return;
    tell_perf(self, (perf_mapping){.address = stale.low,
                                   .size = stale.high - stale.low,
                                   .path = "[jit, unknown]"});
    ranges_set(&self->process->shown, (range){stale.low, stale.high, 0}, &self->known->memory);
    ranges_set(&self->process->generated, stale, &self->known->memory);
}

static bool may_be_function(const naming *self, uint64_t address)
{
    return address >= self->known->low && address <= self->known->high;
}

/* Has perf know the function at address, and returns whether there is one. */
static bool show_function(const naming *self, uint64_t address)
{
    size_t number;
    if (!may_be_function(self, address))
        return false;
    const life *found = find_placed(self, address, &number);
    if (!found) {
        hide_stale(self, address);
        return false;
    }
    if (ranges_find(&self->process->shown, address).value == number)
        return true;
    const library *home = found->place->library;
    tell_perf(self, (perf_mapping){.address = found->start,
                                   .size = found->size,
                                   .offset = found->place->offset,
                                   .path = home->path,
                                   .build_id = &home->build_id});
    ranges_set(&self->process->shown, (range){found->start, found->start + found->size, number},
               &self->known->memory);
    return true;
}

static void show_functions(const naming *self, jm_reader addresses)
{
    while (jm_bytes_left(&addresses))
        show_function(self, jm_read_fixed(&addresses, sizeof(uint64_t)));
}

/* Where perf has the whole library; 0 if there is no room for that. */
static uint64_t show_library(const naming *self, const library *home)
{
    const uint64_t base = first_library + home->number * library_room;
    if (home->number >= library_count || home->end > library_room)
        return 0;
    if (ranges_find(&self->process->libraries, base).value)
        return base;
    tell_perf(self, (perf_mapping){.address = base,
                                   .size = library_room,
                                   .path = home->other_path,
                                   .build_id = &home->build_id});
    ranges_set(&self->process->libraries, (range){base, base + library_room, 1},
               &self->known->memory);
    return base;
}

/* A return address belongs to the call before it, and may lie just past its function. */
static uint64_t address_for_unwinder(const naming *self, uint64_t address, bool is_return)
{
    size_t number;
    if (!may_be_function(self, address))
        return address;
    const life *found = find_placed(self, address - is_return, &number);
    if (!found)
        found = find_placed(self, address - !is_return, &number);
    const uint64_t base = found ? show_library(self, found->place->library) : 0;
    if (base)
        return base + found->place->offset + (address - found->start);
    show_function(self, address - 1);
    show_function(self, address);
    return address;
}

/* copy holds the present event. */
static void redirect_words(const naming *self, jm_reader words, size_t word_size, bool are_returns,
                           unsigned char *copy)
{
    const unsigned char *event = self->data->file.next + self->event->span.offset;
    while (jm_bytes_left(&words) >= word_size) {
        jm_writer writer = {copy, (size_t)(words.next - event)};
        const uint64_t word = jm_read_fixed(&words, word_size);
        jm_put_fixed(&writer, address_for_unwinder(self, word, are_returns), word_size);
    }
}

static void count_sample(naming *self, bool is_named)
{
    const uint64_t address = self->event->address;
    if (is_named)
        self->counts.named++;
    else if (timeline_find(self->known, self->process, address, self->event->time))
        self->counts.unnamed[CAUSE_TOO_LARGE]++;
    else if (ranges_find(&self->process->generated, address).value)
        self->counts.unnamed[timeline_cause(self->known, self->process)]++;
}

static void copy_sample(naming *self)
{
    static unsigned char copy[UINT16_MAX];
    const perf_event *event = self->event;
    self->process->is_followed = true;
    if (event->address)
        count_sample(self, show_function(self, event->address));
    show_functions(self, event->chain);
    show_functions(self, event->branches);
    memcpy(copy, self->data->file.next + event->span.offset, event->span.size);
    redirect_words(self, event->registers, sizeof(uint64_t), false, copy);
    redirect_words(self, event->stack, sizeof(uintptr_t), true, copy);
    (void)fwrite(copy, 1, event->span.size, self->out);
}

/* Generated code has the path of memory that no file on a disk is behind. */
static bool may_be_generated(const char *path)
{
    static const char *const starts[] = {"/memfd:", "//anon", "/dev/zero", "/dev/shm/", "[anon"};
    for (size_t index = 0; index < sizeof starts / sizeof *starts; index++)
        if (strncmp(path, starts[index], strlen(starts[index])) == 0)
            return true;
    return false;
}

static void follow_mapping(const naming *self)
{
    const perf_event *event = self->event;
    range mapped = {event->address, event->address + event->size, 0};
    ranges_set(&self->process->shown, mapped, &self->known->memory);
    mapped.value = event->is_code && may_be_generated(event->path);
    ranges_set(&self->process->generated, mapped, &self->known->memory);
}

static void copy_event(naming *self, const perf_event *event)
{
    timeline_advance(self->known, event->time);
    self->event = event;
    self->process = timeline_process(self->known, event->process);
    if (event->kind == SAMPLE_EVENT) {
        copy_sample(self);
        return;
    }
    if (event->kind == MAPPING_EVENT)
        follow_mapping(self);
    else if (event->kind == FORK_EVENT)
        timeline_fork(self->known, event->parent, event->process);
    else if (event->kind == EXEC_EVENT)
        timeline_exec(self->known, event->process);
    (void)fwrite(self->data->file.next + event->span.offset, 1, event->span.size, self->out);
}

typedef struct timed_event {
    uint64_t time;
    size_t offset;
} timed_event;

static int by_time(const void *one, const void *other)
{
    const timed_event *a = one, *b = other;
    return a->time != b->time ? compare(a->time, b->time) : compare(a->offset, b->offset);
}

/* Also gives the timeline its markers. */
static timed_event *sort_events(const perf_data *data, timeline *known, size_t *count)
{
    timed_event *order = NULL;
    perf_event event;
    for (size_t offset = data->events.offset; perf_data_read(data, offset, &event);
         offset += event.span.size) {
        if (event.kind == MAPPING_EVENT)
            timeline_add_marker(known, event.path, event.process, event.time);
        if (event.kind == ROUND_EVENT)
            continue;
        order = grow(order, *count, sizeof *order);
        order[(*count)++] = (timed_event){event.time, offset};
    }
    sort(order, *count, sizeof *order, by_time);
    return order;
}

sample_counts name_samples(const perf_data *data, timeline *known, libraries *files, FILE *out)
{
    enum { EVENTS_IN_ROUND = 4096 };
    naming self = {.data = data, .known = known, .files = files, .out = out};
    size_t count = 0;
    timed_event *order = sort_events(data, known, &count);
    timeline_start(known);
    perf_data_write_start(data, out);
    for (size_t index = 0; index < count; index++) {
        perf_event event;
        perf_data_read(data, order[index].offset, &event);
        copy_event(&self, &event);
        if ((index + 1) % EVENTS_IN_ROUND == 0 || index + 1 == count)
            perf_data_write_round(out);
    }
    perf_data_write_end(data, out);
    free(order);
    return self.counts;
}

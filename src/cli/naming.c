/*
 * Each function that a sample points into gets a place in an ELF file like the perf tool's, and the
 * recording gets an event that maps it from there just before that sample. Any word of a sample may
 * be such a pointer, which covers call chains, registers and copies of the stack alike.
 *
 * One event is enough unless something else is ever mapped at the function's addresses.
 */
#include "cli/naming.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/perfdata.h"
#include "tools/perf/file.h"
#include "tools/perf/search.h"

#include <errno.h>
#include <stdlib.h>

/* What becomes of a life. */
typedef struct use {
    uint64_t first_time; /* of a sample in it; 0 if there is none */
    size_t last_event;   /* that it was mapped for */
    bool is_contested;
    jm_perf_file *perf;
    jm_code_symbol *symbol;
    size_t offset;
} use;

typedef struct mapper {
    const char *name;
    jm_perf_file *perf;
} mapper;

typedef struct naming {
    const history *known;
    uint32_t process;
    perf_data data;
    use *uses;   /* by life */
    size_t *hit; /* the lives that have samples, by address */
    size_t hit_count;
    uint64_t first_time;
    mapper *mappers;
    size_t mapper_count;
    FILE *out;
} naming;

static const jm_description *code_of(const naming *self, size_t life)
{
    return &self->known->lives[life].function.code;
}

/* visit gets a life, or SIZE_MAX for an address that had a function only at other times. */
static void for_each_pointer(naming *self, const perf_event *sample,
                             void (*visit)(naming *, const perf_event *, size_t life,
                                           uint64_t address))
{
    if (sample->kind != SAMPLE_EVENT || sample->process != self->process)
        return;
    for (jm_reader words = jm_reader_of(self->data.bytes + sample->span.offset, sample->span.size);
         jm_bytes_left(&words);) {
        const uint64_t word = jm_read_fixed(&words, sizeof word);
        /* A return address belongs to the call before it. */
        for (uint64_t address = word; word && address + 1 >= word; address--) {
            bool was_used;
            const life *found = history_find(self->known, address, sample->time, &was_used);
            if (was_used)
                visit(self, sample, found ? (size_t)(found - self->known->lives) : SIZE_MAX,
                      address);
            if (address == 0 || (found && address > found->function.code.start))
                break;
        }
    }
}

static void note_hit(naming *self, const perf_event *sample, size_t life, uint64_t address)
{
    (void)address;
    if (life == SIZE_MAX)
        return;
    use *own = &self->uses[life];
    if (!own->first_time || sample->time < own->first_time)
        own->first_time = sample->time;
    if (!self->first_time || sample->time < self->first_time)
        self->first_time = sample->time;
}

static void list_hits(naming *self)
{
    const history *known = self->known;
    for (size_t life = 0; life < known->count; life++) {
        const jm_description *code = code_of(self, life);
        if (!self->uses[life].first_time)
            continue;
        self->uses[life].is_contested =
            (life > 0 && known->lives[life - 1].farthest > code->start) ||
            (life + 1 < known->count && code_of(self, life + 1)->start - code->start < code->size);
        self->hit = grow(self->hit, self->hit_count, sizeof *self->hit);
        self->hit[self->hit_count++] = life;
    }
}

static void note_mapping(const naming *self, const perf_event *mapping)
{
    size_t end = 0;
    for (size_t count = self->hit_count; count > 0; count /= 2)
        while (end + count <= self->hit_count &&
               code_of(self, self->hit[end + count - 1])->start < mapping->address + mapping->size)
            end += count;
    while (end-- > 0 && self->known->lives[self->hit[end]].farthest > mapping->address)
        self->uses[self->hit[end]].is_contested = true;
}

static jm_perf_file *perf_file_of(naming *self, const char *name)
{
    for (size_t index = self->mapper_count; index-- > 0;)
        if (strcmp(self->mappers[index].name, name) == 0)
            return self->mappers[index].perf;
    self->mappers = grow(self->mappers, self->mapper_count, sizeof *self->mappers);
    self->mappers[self->mapper_count] = (mapper){name, needed(calloc(1, sizeof(jm_perf_file)))};
    return self->mappers[self->mapper_count++].perf;
}

/* For perf annotate, if the function is still there to be read. */
static void keep_code(const naming *self, const life *own, const use *placed)
{
    enum { LARGEST = 16 * JM_MIB };
    const jm_description *code = &own->function.code;
    void *bytes =
        own->maybe.to == UINT64_MAX && code->size <= LARGEST ? needed(malloc(code->size)) : NULL;
    if (bytes && target_read(self->known->target, code->start, bytes, code->size))
        jm_perf_keep(placed->perf, (jm_file_range){placed->offset, code->size}, bytes);
    free(bytes);
}

static int place(naming *self, const life *own, use *placed)
{
    enum { ALIGNMENT = 16, LARGEST = 2047 * JM_MIB };
    const jm_description *code = &own->function.code;
    const char *name = *code->name ? code->name : own->function.mapper;
    char file_name[256];
    jm_text_clean(file_name, sizeof file_name,
                  *own->function.mapper ? own->function.mapper : "jitmem", "/");
    placed->symbol = needed(calloc(1, sizeof *placed->symbol + strlen(name) + 1));
    *placed->symbol = (jm_code_symbol){.node.key = code->start,
                                       .size = jm_min(code->size, LARGEST),
                                       .frame = code->frame,
                                       .lines = code->lines};
    stpcpy(placed->symbol->name, name);
    placed->perf = perf_file_of(self, own->function.mapper);
    jm_file_range span = {0, placed->symbol->size};
    int error = jm_perf_prepare(placed->perf, file_name);
    if (!error)
        error = jm_perf_reserve(placed->perf, jm_round_up(span.size, ALIGNMENT), &span.offset);
    if (error)
        return error;
    placed->offset = span.offset;
    keep_code(self, own, placed);
    return jm_perf_describe(placed->perf, placed->symbol, span, 0);
}

/*
 * perf looks for a file in the mount namespace of the process that mapped it last. So each event is
 * followed by one for this process.
 */
static void map(const naming *self, perf_mapping mapping)
{
    mapping.process = self->process;
    perf_data_write_mapping(&self->data, self->out, &mapping);
    mapping.process = jm_process_id();
    perf_data_write_mapping(&self->data, self->out, &mapping);
}

/* Those that lead perf to the frames: the anchors and the search table; see tools/perf/search.h. */
static void map_frames(const naming *self, uint64_t time)
{
    for (size_t index = 0; index < self->mapper_count; index++) {
        const jm_perf_file *perf = self->mappers[index].perf;
        if (perf->anchor)
            map(self, (perf_mapping){.time = time,
                                     .address = perf->anchor,
                                     .size = jitmem_page_size(),
                                     .path = perf->output.path});
    }
    FILE *maps = jm_search_path() ? fopen("/proc/self/maps", "r") : NULL;
    char *line = NULL;
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        char *rest;
        uint64_t low = strtoull(line, &rest, 16), high = strtoull(rest + 1, &rest, 16);
        if (jm_search_holds((uintptr_t)low) && rest[4] == 's')
            map(self, (perf_mapping){.time = time,
                                     .address = low,
                                     .size = high - low,
                                     .offset = strtoull(rest + 5, NULL, 16),
                                     .path = jm_search_path()});
    }
    free(line);
    if (maps)
        (void)fclose(maps);
}

static void map_for(naming *self, const perf_event *sample, size_t life, uint64_t address)
{
    /* It must not get the name of the last function that was mapped there. */
    if (life == SIZE_MAX) {
        map(self,
            (perf_mapping){
                .time = sample->time, .address = address, .size = 1, .path = "[jit, unknown]"});
        return;
    }
    use *own = &self->uses[life];
    if (own->last_event == sample->span.offset ||
        !(own->is_contested || sample->time == own->first_time))
        return;
    own->last_event = sample->span.offset;
    map(self, (perf_mapping){.time = sample->time,
                             .address = own->symbol->node.key,
                             .size = own->symbol->size,
                             .offset = own->offset,
                             .path = own->perf->output.path});
}

static int write_copy(naming *self, const char *path)
{
    if (!(self->out = fopen(path, "wb")))
        return -errno;
    perf_data_write_start(&self->data, self->out);
    for (perf_event event = {0}; perf_data_next(&self->data, &event);) {
        if (event.kind == SAMPLE_EVENT && event.time == self->first_time)
            map_frames(self, event.time);
        for_each_pointer(self, &event, map_for);
        (void)fwrite(self->data.bytes + event.span.offset, 1, event.span.size, self->out);
    }
    perf_data_write_end(&self->data, self->out);
    bool has_failed = ferror(self->out);
    return fclose(self->out) != 0 || has_failed ? -errno : 0;
}

static int name_all(naming *self, const char *path)
{
    for (perf_event event = {0}; perf_data_next(&self->data, &event);)
        for_each_pointer(self, &event, note_hit);
    list_hits(self);
    for (perf_event event = {0}; perf_data_next(&self->data, &event);)
        if (event.kind == MAPPING_EVENT && event.process == self->process)
            note_mapping(self, &event);
    int error = 0;
    for (size_t index = 0; index < self->hit_count && !error; index++)
        error = place(self, &self->known->lives[self->hit[index]], &self->uses[self->hit[index]]);
    for (size_t index = 0; index < self->hit_count && !error; index++) {
        const use *own = &self->uses[self->hit[index]];
        /* Without room for this, call graphs end at the function, and its name is not lost. */
        if (own->symbol->frame)
            jm_perf_add_to_search(own->perf, own->symbol);
    }
    return error ? error : write_copy(self, path);
}

const char *name_samples(const history *known, uint32_t process, const char *from, const char *to)
{
    naming self = {
        .known = known, .process = process, .uses = needed(calloc(known->count + 1, sizeof(use)))};
    const char *why = perf_data_open(&self.data, from);
    int error = why ? 0 : name_all(&self, to);
    for (size_t index = 0; index < self.hit_count; index++) {
        jm_code_symbol *symbol = self.uses[self.hit[index]].symbol;
        if (symbol)
            jm_search_remove(symbol);
        free(symbol);
    }
    for (size_t index = 0; index < self.mapper_count; index++) {
        jm_perf_close(self.mappers[index].perf);
        free(self.mappers[index].perf);
    }
    perf_data_close(&self.data);
    free(self.mappers);
    free(self.hit);
    free(self.uses);
    return error ? strerror(-error) : why;
}

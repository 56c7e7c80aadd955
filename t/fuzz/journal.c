/*
 * The fuzzer of jitmem record's reader. Its input is a series of entries, in a short form in which
 * they are mostly whole: a byte for the kind, numbers for the rest of the head, and then the body.
 * One kind stands for bytes that go into the journal as they are.
 */
#include "lib/check.h"

#include "cli/cli.h"
#include "cli/record/libraries.h"
#include "cli/record/timeline.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

const char program_name[] = "journal";

int print_help(void)
{
    abort(); /* the reader has no options */
}

enum { STREAMS = 4, KINDS = JM_ENTRIES_LOST - JM_STREAM_BEGAN + 1, LATEST = 128, SAMPLES = 8 };

/* Numbers from the top of their range are as short as those from the bottom. */
static uint64_t number(jm_reader *input)
{
    const uint64_t read = jm_read_number(input);
    return read % 8 == 7 ? ~(read / 8) : read;
}

static jm_reader piece(jm_reader *input)
{
    const size_t wanted = jm_read_fixed(input, 1);
    return jm_take(input, jm_min(wanted, jm_bytes_left(input)));
}

static void put_piece(FILE *out, jm_reader bytes, bool has_length)
{
    const uint32_t length = (uint32_t)jm_bytes_left(&bytes);
    CHECK(!has_length || fwrite(&length, sizeof length, 1, out) == 1);
    CHECK(length == 0 || fwrite(bytes.next, length, 1, out) == 1);
}

static void put_text(FILE *out, jm_reader *input)
{
    put_piece(out, piece(input), false);
    CHECK(fputc(0, out) == 0);
}

static void put_body(FILE *out, uint32_t kind, jm_reader *input)
{
    if (kind == JM_FUNCTION_CAME) {
        put_piece(out, piece(input), true);
        put_piece(out, piece(input), true);
        put_text(out, input);
        put_text(out, input);
    }
    put_piece(out, piece(input), true);
}

static void put_entry(FILE *journal, jm_reader *input)
{
    const uint32_t choice = (uint32_t)jm_read_fixed(input, 1) % (KINDS + 1);
    if (choice == KINDS) {
        put_piece(journal, piece(input), false);
        return;
    }
    jm_entry_head head = {.kind = JM_STREAM_BEGAN + choice};
    head.stream = 1 + jm_read_fixed(input, 1) % STREAMS;
    head.time = number(input);
    head.address = number(input);
    head.size = number(input);
    char *body = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&body, &size);
    put_body(out, head.kind, input);
    CHECK(fwrite(&head.time, sizeof head.time, 1, out) == 1 && fclose(out) == 0);
    head.length = (uint32_t)(sizeof head + size);
    CHECK(fwrite(&head, sizeof head, 1, journal) == 1 && fwrite(body, size, 1, journal) == 1);
    free(body);
}

/* The journal arrives in two parts. The caller frees the spool. */
static jm_reader spool_of(jm_reader input)
{
    char *bytes = NULL, *sifted = NULL;
    size_t size = 0, sifted_size = 0;
    FILE *journal = open_memstream(&bytes, &size), *spool = open_memstream(&sifted, &sifted_size);
    while (jm_bytes_left(&input) && !input.has_failed)
        put_entry(journal, &input);
    CHECK_SYSTEM(fclose(journal));
    const size_t done = spool_sift(spool, jm_reader_of(bytes, size / 2), false);
    CHECK_AT_MOST(done, size / 2);
    CHECK_SIZE(spool_sift(spool, jm_reader_of(bytes + done, size - done), true), size - done);
    CHECK_SYSTEM(fclose(spool));
    free(bytes);
    return jm_reader_of(sifted, sifted_size);
}

static void sample(timeline *known, libraries *files, uint64_t address, uint64_t time)
{
    for (uint32_t id = 1; id <= 2; id++) {
        const size_t found = timeline_find(known, timeline_process(known, id), address, time);
        if (!found)
            continue;
        life *own = known->lives[found - 1];
        CHECK(address - own->start < own->size);
        const entry came = timeline_entry(own);
        own->place = libraries_place(files, &came);
        CHECK(!own->place || own->place->offset + own->size <= own->place->library->end);
    }
}

static void replay(timeline *known, libraries *files)
{
    for (uint64_t stream = 1; stream <= STREAMS; stream++) {
        char path[64];
        (void)snprintf(path, sizeof path, "/memfd:" JM_MARKER_NAME "-%" PRIx64 "-0", stream);
        timeline_add_marker(known, path, 1 + (uint32_t)stream % 2, stream);
    }
    timeline_start(known);
    for (uint64_t time = 0; time <= LATEST; time += LATEST / SAMPLES) {
        timeline_advance(known, time < LATEST ? time : UINT64_MAX);
        for (size_t index = 0; index < known->life_count; index++)
            sample(known, files, known->lives[index]->start + time % 3, time);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char folder[] = "/tmp/jitmem-fuzz-XXXXXX";
    CHECK(mkdtemp(folder) != NULL);
    const jm_reader spool = spool_of(jm_reader_of(data, size));
    timeline known;
    libraries files = {.folder = folder};
    timeline_open(&known, spool);
    replay(&known, &files);
    CHECK_INT(libraries_write(&files), 0);
    for (size_t index = 0; index < files.count; index++)
        CHECK(files.all[index]->count == 0 || unlink(files.all[index]->path) == 0);
    CHECK_SYSTEM(rmdir(folder));
    libraries_free(&files);
    timeline_close(&known);
    free(jm_pointer((uintptr_t)spool.next));
    return 0;
}

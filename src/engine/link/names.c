/* Records an engine's functions and their frames. */
#include "engine/link/link.h"

/* Local names may overlap in their table, and so be far longer in all than the file. */
enum { COMPARED_BYTES = 256 };

/* Assembly often leaves out the type. */
static bool is_function(const jm_object *object, size_t index)
{
    const jm_symbol *symbol = object->symbols[index];
    unsigned type = jm_type_of(&object->entries[index]);
    bool is_code = type == JM_STT_FUNC || type == JM_STT_GNU_IFUNC ||
                   (type == JM_STT_NOTYPE && index >= object->local_count);
    return is_code && symbol->object == object && symbol->section && symbol->place == JM_CODE;
}

static bool is_global(const jm_symbol *symbol)
{
    const jm_object *object = symbol->object;
    return (uintptr_t)symbol - (uintptr_t)object->symbols[0] >=
           object->local_count * sizeof *symbol;
}

/* Of two names for one address, the one to show: a global one if there is any. */
static const jm_symbol *better_name(const jm_symbol *a, const jm_symbol *b)
{
    if (a->is_ifunc != b->is_ifunc)
        return a->is_ifunc ? b : a;
    if (is_global(a) != is_global(b))
        return is_global(a) ? a : b;
    return strncmp(a->name, b->name, COMPARED_BYTES) <= 0 ? a : b;
}

/* Lists the address and the symbol of each function, unless pairs is NULL. Returns their number. */
static size_t list_symbols(const jm_link *link, jm_pair *pairs)
{
    size_t count = 0;
    for (const jm_object *object = link->objects; object; object = object->next)
        for (size_t index = 0; index < object->symbol_count; index++) {
            const jm_symbol *symbol = object->symbols[index];
            if (!is_function(object, index) || symbol->value >= symbol->section->size)
                continue;
            if (pairs)
                pairs[count] = (jm_pair){jm_symbol_address(link, symbol), (uintptr_t)symbol};
            count++;
        }
    return count;
}

/* Makes one function of the symbols at each address, and returns their number. */
static size_t functions_from_symbols(const jm_pair *symbols, size_t count,
                                     jm_description *functions)
{
    size_t made = 0;
    for (size_t next = 0; next < count;) {
        uintptr_t start = symbols[next].key;
        const jm_symbol *symbol = jm_pointer(symbols[next].value);
        while (++next < count && symbols[next].key == start)
            symbol = better_name(symbol, jm_pointer(symbols[next].value));
        size_t room = jm_min(symbol->section->size - (size_t)symbol->value,
                             next < count ? symbols[next].key - start : SIZE_MAX);
        functions[made++] = (jm_description){
            .start = start,
            .size = symbol->size && symbol->size < room ? (size_t)symbol->size : room,
            .name = symbol->name};
    }
    return made;
}

/* The function that starts last at or before address. */
static const char *name_at(const jm_pair *symbols, size_t count, uintptr_t address)
{
    const size_t rank = jm_rank(symbols, count, address);
    return rank ? ((const jm_symbol *)jm_pointer(symbols[rank - 1].value))->name : NULL;
}

/* The stub of a moved instruction has the name of its function. They follow all other code. */
static size_t functions_from_moves(const jm_link *link, const jm_pair *symbols, size_t count,
                                   jm_description *functions)
{
    const uintptr_t code = link->parts[JM_CODE].address;
    size_t made = 0;
    for (const jm_reference *each = link->references; each; each = each->next)
        if (each->is_moved)
            functions[made++] = (jm_description){
                .start = code + each->stub,
                .size = JM_MOVED_SIZE,
                .name = name_at(symbols, count, code + each->section->offset + each->offset)};
    return made;
}

int jm_names_give(jm_link *link)
{
    jitmem_engine *engine = link->engine;
    const jm_image *image = &engine->image;
    const size_t symbol_count = list_symbols(link, NULL);
    if (symbol_count == 0 && link->frames.count == 0)
        return 0;
    jm_pair *symbols = jm_scratch(link, 2 * symbol_count, sizeof *symbols);
    jm_description *functions =
        symbols ? jm_scratch(link, symbol_count + link->move_count, sizeof *functions) : NULL;
    if (!functions)
        return -ENOMEM;
    jm_sort(symbols, symbols + symbol_count, list_symbols(link, symbols));
    size_t count = functions_from_symbols(symbols, symbol_count, functions);
    int error = jm_lines_give(link, functions, count);
    if (error)
        return error;
    count += functions_from_moves(link, symbols, symbol_count, functions + count);
    const unsigned tools = image->tools & ~JITMEM_TOOL_GDB; /* GDB gets whole objects */
    return jm_image_name(image, &link->parts[JM_CODE], tools, functions, count, &link->frames,
                         &engine->named);
}

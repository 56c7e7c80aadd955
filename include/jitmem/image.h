/* Images: memory for a linker of your own, packed as the engine packs its objects. */
#ifndef JITMEM_IMAGE_H
#define JITMEM_IMAGE_H

#include <jitmem/symbols.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jitmem_image jitmem_image;

typedef struct jitmem_image_part {
    size_t size;
    size_t alignment; /* a power of two; 0 is 1 */
    void *address;    /* set by jitmem_image_new: where the part will be used */
    void *write;      /* likewise: where it is written until it is published; it starts as zeros */
} jitmem_image_part;

typedef struct jitmem_image_function {
    const void *start;
    size_t size;
    const char *symbol;
} jitmem_image_function;

typedef struct jitmem_image_details {
    size_t struct_size;
    const jitmem_image_function *functions; /* in any order; of two at one address, the first */
    size_t function_count;
    const void *eh_frame; /* the address of that section, which ends with a zero word, or NULL */
    const jitmem_line *lines; /* by rising offset, which counts from the start of the code */
    size_t line_count;
} jitmem_image_details;

/* Places code, constants and data, which are indexed by jitmem_purpose. */
JITMEM_API int jitmem_image_new(jitmem_mapper *mapper, jitmem_image_part parts[3],
                                jitmem_image **image);

/* Makes the image usable, with its names and frames. */
JITMEM_API int jitmem_image_publish(jitmem_image *image, const jitmem_image_details *details);

/* Releases the parts. */
JITMEM_API void jitmem_image_free(jitmem_image *image);

#ifdef __cplusplus
}
#endif

#endif

/* Gives other linkers what the engine has for its own images: packed parts, names and frames. */
#include "linkers/details.h"

#include "base/error.h"

struct jitmem_image {
    jm_image memory;
    jm_part *parts;  /* until it is published */
    jm_bounds named; /* its code, once that has names or frames */
};

static int read_part(const jitmem_image_part *given, jm_part *part)
{
    if ((given->alignment & (given->alignment - 1)) || given->alignment > JM_LARGEST_ALIGNMENT)
        return jm_fail(-EINVAL, "alignment %zu is not a power of two up to 1 GiB",
                       given->alignment);
    if (given->size > JM_LARGEST_IMAGE)
        return jm_fail(-E2BIG, "a part of %zu bytes passes an image's limit of 2 GiB", given->size);
    *part = (jm_part){.size = given->size, .alignment = given->alignment, .filled = given->size};
    return 0;
}

int jitmem_image_new(jitmem_mapper *mapper, jitmem_image_part parts[3], jitmem_image **image)
{
    JM_KEEP_ERRNO;
    if (!image)
        return jm_fail_null("image");
    *image = NULL;
    if (!mapper || !parts)
        return jm_fail_null(mapper ? "parts" : "mapper");
    jitmem_image *self = jm_heap_zeroed(1, sizeof *self);
    if (!self)
        return jm_fail_heap("an image");
    jm_mapper_ref(mapper);
    self->memory = (jm_image){.mapper = mapper, .tools = jm_mapper_needs(mapper)->audience};
    self->parts = jm_heap_zeroed(JM_IMAGE_PARTS, sizeof *self->parts);
    int error = self->parts ? 0 : jm_fail_heap("an image");
    for (size_t index = 0; index < JM_IMAGE_PARTS && !error; index++)
        error = read_part(&parts[index], &self->parts[index]);
    if (!error)
        error = jm_image_open(&self->memory, self->parts, JM_EVERYWHERE);
    for (size_t index = 0; index < JM_IMAGE_PARTS; index++) {
        parts[index].address = error ? NULL : jm_pointer(self->parts[index].address);
        parts[index].write = error ? NULL : self->parts[index].bytes;
    }
    if (error)
        jitmem_image_free(self);
    else
        *image = self;
    return error;
}

int jitmem_image_publish(jitmem_image *image, const jitmem_image_details *details)
{
    JM_KEEP_ERRNO;
    if (!image)
        return jm_fail_null("image");
    jm_part *parts = image->parts;
    if (!parts)
        return jm_fail(-EINVAL, "an image can be published only once; make a new one");
    image->parts = NULL;
    /* The frames are among the others, and the tools hear of names when their code can run. */
    int error = jm_image_publish(&image->memory, parts, JM_DATA);
    if (!error)
        error = jm_image_publish(&image->memory, parts, JM_CONSTANTS);
    if (!error)
        error = jm_image_describe(&image->memory, parts, details, &image->named);
    if (!error)
        error = jm_image_publish(&image->memory, parts, JM_CODE);
    jm_heap_free(parts);
    return error;
}

void jitmem_image_free(jitmem_image *image)
{
    JM_KEEP_ERRNO;
    if (!image)
        return;
    if (image->named.high)
        jm_code_forget(image->named);
    jm_image_close(&image->memory);
    jm_mapper_unref(image->memory.mapper);
    jm_heap_free(image->parts);
    jm_heap_free(image);
}

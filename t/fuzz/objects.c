/* The fuzzer of ELF objects. */
#include "linking.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    link_files(data, size, NULL);
    return 0;
}

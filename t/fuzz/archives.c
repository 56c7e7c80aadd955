/* The fuzzer of archives. In its seeds the required name pulls a member, which pulls others. */
#include "linking.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    link_files(data, size, "call_imported");
    return 0;
}

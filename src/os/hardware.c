/* What the kernel says of the processor. */
#include "os/hardware.h"

#include <unistd.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#if defined __linux__ && defined __riscv
bool jm_probe_hardware(jm_hardware_fact *facts, size_t count)
{
    enum { HWPROBE = 258 };
    return syscall(HWPROBE, facts, count, 0, NULL, 0) == 0;
}
#endif

uint64_t jm_hardware_features(unsigned index)
{
#if defined __linux__ && defined AT_HWCAP2
    return getauxval(index ? AT_HWCAP2 : AT_HWCAP);
#else
    (void)index;
    return 0;
#endif
}

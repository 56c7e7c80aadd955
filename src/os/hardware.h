/* What the kernel says of the processor, for the engine. */
#ifndef JM_OS_HARDWARE_H
#define JM_OS_HARDWARE_H

#include "os/os.h"

/* Only on RISC-V: fills in what riscv_hwprobe says for each key. False if the kernel lacks it. */
typedef struct jm_hardware_fact {
    int64_t key;
    uint64_t value;
} jm_hardware_fact;
bool jm_probe_hardware(jm_hardware_fact *facts, size_t count);

/* AT_HWCAP, and for 1 AT_HWCAP2; 0 where the system does not tell. */
uint64_t jm_hardware_features(unsigned index);

#endif

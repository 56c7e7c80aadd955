/* The numbers of riscv64's psABI. Its names clash with other processors', so include it guarded. */
#ifndef JM_RISCV64_H
#define JM_RISCV64_H

#include "engine/arch/arch.h"

/* name, number, size of the place, need, bits. The last three are our own, from join_halves. */
#define TYPES(X)                                                                                   \
    X(NONE, 0, 0, NOTHING, 0)                                                                      \
    X(32, 1, 4, ABSOLUTE, 32)                                                                      \
    X(64, 2, 8, NOTHING, 0)                                                                        \
    X(TLS_DTPMOD64, 7, 0, UNSUPPORTED, 0)                                                          \
    X(TLS_TPREL64, 11, 0, UNSUPPORTED, 0)                                                          \
    X(BRANCH, 16, 4, BRANCH, 0)                                                                    \
    X(JAL, 17, 4, BRANCH, 0)                                                                       \
    X(CALL, 18, 8, BRANCH, 0)                                                                      \
    X(CALL_PLT, 19, 8, BRANCH, 0)                                                                  \
    X(GOT_HI20, 20, 4, GOT, 0)                                                                     \
    X(TLS_GOT_HI20, 21, 4, INITIAL_EXEC, 0)                                                        \
    X(TLS_GD_HI20, 22, 4, TLS_INDEX, 0)                                                            \
    X(PCREL_HI20, 23, 4, NEAR, 31)                                                                 \
    X(PCREL_LO12_I, 24, 4, NOTHING, 0)                                                             \
    X(PCREL_LO12_S, 25, 4, NOTHING, 0)                                                             \
    X(HI20, 26, 4, ABSOLUTE, 31)                                                                   \
    X(LO12_I, 27, 4, NOTHING, 0)                                                                   \
    X(LO12_S, 28, 4, NOTHING, 0)                                                                   \
    X(TPREL_HI20, 29, 4, LOCAL_EXEC, 0)                                                            \
    X(TPREL_LO12_I, 30, 4, LOCAL_EXEC, 0)                                                          \
    X(TPREL_LO12_S, 31, 4, LOCAL_EXEC, 0)                                                          \
    X(TPREL_ADD, 32, 0, NOTHING, 0)                                                                \
    X(ADD8, 33, 1, NOTHING, 0)                                                                     \
    X(ADD16, 34, 2, NOTHING, 0)                                                                    \
    X(ADD32, 35, 4, NEAR, 31)                                                                      \
    X(ADD64, 36, 8, NOTHING, 0)                                                                    \
    X(SUB8, 37, 1, NOTHING, 0)                                                                     \
    X(SUB16, 38, 2, NOTHING, 0)                                                                    \
    X(SUB32, 39, 4, NOTHING, 0)                                                                    \
    X(SUB64, 40, 8, NOTHING, 0)                                                                    \
    X(GOT32_PCREL, 41, 4, GOT, 0)                                                                  \
    X(ALIGN, 43, 0, NOTHING, 0)                                                                    \
    X(RVC_BRANCH, 44, 2, BRANCH, 0)                                                                \
    X(RVC_JUMP, 45, 2, BRANCH, 0)                                                                  \
    X(RELAX, 51, 0, NOTHING, 0)                                                                    \
    X(SUB6, 52, 1, NOTHING, 0)                                                                     \
    X(SET6, 53, 1, NOTHING, 0)                                                                     \
    X(SET8, 54, 1, NOTHING, 0)                                                                     \
    X(SET16, 55, 2, NOTHING, 0)                                                                    \
    X(SET32, 56, 4, NOTHING, 0)                                                                    \
    X(32_PCREL, 57, 4, NEAR, 31)                                                                   \
    X(PLT32, 59, 4, BRANCH, 0)                                                                     \
    X(SET_ULEB128, 60, 1, NOTHING, 0)                                                              \
    X(SUB_ULEB128, 61, 1, NOTHING, 0)                                                              \
    X(TLSDESC_HI20, 62, 0, UNSUPPORTED, 0)                                                         \
    X(GOT_LO12, 253, 4, GOT, 0)                                                                    \
    X(TLS_GOT_LO12, 254, 4, INITIAL_EXEC, 0)                                                       \
    X(TLS_GD_LO12, 255, 4, TLS_INDEX, 0)

enum { TYPES(JM_TYPE_NUMBER) };

enum { FLOAT_ABI = 6, DOUBLE_FLOAT_ABI = 4 };

#endif

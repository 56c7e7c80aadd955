/* jitmem: memory for JIT compilers. This header includes every core layer; see jitmem(7). */
#ifndef JITMEM_H
#define JITMEM_H

#include <jitmem/base.h>
#include <jitmem/buffers.h>
#include <jitmem/engine.h>
#include <jitmem/image.h>
#include <jitmem/mapper.h>
#include <jitmem/pool.h>
#include <jitmem/rtdyld.h>
#include <jitmem/symbols.h>

#endif

/*
 * The parts of ELF that we read or write, in the host's word size and byte order. Not every system
 * has <elf.h>, and these structs are packed so that they can be read at any alignment.
 */
#ifndef JM_ELF_H
#define JM_ELF_H

#include <stdint.h>

#define JM_UNALIGNED __attribute__((packed, may_alias))
#define JM_ELF_MAGIC "\177ELF"

typedef struct {
    char magic[4];
    uint8_t word_class, byte_order, ident_version, padding[9];
    uint16_t type, machine;
    uint32_t version;
    uintptr_t entry, segments_offset, sections_offset;
    uint32_t flags;
    uint16_t header_size, segment_size, segment_count, section_size, section_count, names_section;
} JM_UNALIGNED jm_elf_header;

typedef struct {
    uint32_t name, type;
    uintptr_t flags, address, offset, size;
    uint32_t link, info;
    uintptr_t alignment, entry_size;
} JM_UNALIGNED jm_elf_section;

/* These two order their fields by the word size. */
#if UINTPTR_MAX > UINT32_MAX

typedef struct {
    uint32_t name;
    uint8_t info; /* binding << 4 | type */
    uint8_t other;
    uint16_t section;
    uint64_t value, size;
} JM_UNALIGNED jm_elf_symbol;

typedef struct {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_size, size, alignment;
} JM_UNALIGNED jm_elf_segment;

#else

typedef struct {
    uint32_t name, value, size;
    uint8_t info, other;
    uint16_t section;
} JM_UNALIGNED jm_elf_symbol;

typedef struct {
    uint32_t type, offset, address, physical_address, file_size, size, flags, alignment;
} JM_UNALIGNED jm_elf_segment;

#endif

typedef struct {
    uint64_t offset;
    uint64_t info; /* symbol << 32 | type */
    int64_t addend;
} JM_UNALIGNED jm_elf_relocation;

typedef struct {
    uint32_t value;
} JM_UNALIGNED jm_elf_word;

/* Each is the specification's name with JM_ in front. */
enum { JM_ELFCLASS64 = 2, JM_ELFDATA2LSB = 1 };
enum { JM_ET_REL = 1, JM_ET_EXEC = 2, JM_ET_DYN = 3 };
enum { JM_EM_386 = 3, JM_EM_X86_64 = 62, JM_EM_AARCH64 = 183, JM_EM_RISCV = 243 };
enum {
    JM_SHT_NULL = 0,
    JM_SHT_PROGBITS = 1,
    JM_SHT_SYMTAB = 2,
    JM_SHT_STRTAB = 3,
    JM_SHT_RELA = 4,
    JM_SHT_NOTE = 7,
    JM_SHT_NOBITS = 8,
    JM_SHT_REL = 9,
    JM_SHT_INIT_ARRAY = 14,
    JM_SHT_FINI_ARRAY = 15,
    JM_SHT_PREINIT_ARRAY = 16,
    JM_SHT_GROUP = 17,
    JM_SHT_SYMTAB_SHNDX = 18,
    JM_SHT_CREL = 0x40000014
};
enum {
    JM_SHF_WRITE = 1,
    JM_SHF_ALLOC = 2,
    JM_SHF_EXECINSTR = 4,
    JM_SHF_GROUP = 0x200,
    JM_SHF_TLS = 0x400,
    JM_SHF_COMPRESSED = 0x800
};
enum {
    JM_SHN_UNDEF = 0,
    JM_SHN_LORESERVE = 0xff00,
    JM_SHN_X86_64_LCOMMON = 0xff02,
    JM_SHN_ABS = 0xfff1,
    JM_SHN_COMMON = 0xfff2,
    JM_SHN_XINDEX = 0xffff
};
enum { JM_STB_LOCAL = 0, JM_STB_GLOBAL = 1, JM_STB_WEAK = 2, JM_STB_GNU_UNIQUE = 10 };
enum {
    JM_STT_NOTYPE = 0,
    JM_STT_FUNC = 2,
    JM_STT_SECTION = 3,
    JM_STT_TLS = 6,
    JM_STT_GNU_IFUNC = 10
};
enum { JM_GRP_COMDAT = 1 };
enum { JM_STV_MASK = 3 };
enum {
    JM_PT_LOAD = 1,
    JM_PT_DYNAMIC = 2,
    JM_PT_NOTE = 4,
    JM_PT_TLS = 7,
    JM_PT_GNU_STACK = 0x6474e551,
    JM_PT_GNU_PROPERTY = 0x6474e553
};
enum { JM_PF_X = 1, JM_PF_W = 2, JM_PF_R = 4 };
enum {
    JM_DT_HASH = 4,
    JM_DT_STRTAB,
    JM_DT_SYMTAB,
    JM_DT_RELA,
    JM_DT_RELASZ,
    JM_DT_RELAENT,
    JM_DT_STRSZ,
    JM_DT_SYMENT
};

#endif

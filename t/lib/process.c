/* Reads /proc/self, sharing no code with the library that it checks. */
#include "process.h"

#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static FILE *open_proc(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file && errno == ENOENT)
        test_skip("this system has no %s", path);
    if (!file)
        FAIL("cannot open %s: %s", path, strerror(errno));
    return file;
}

static bool read_mapping(FILE *maps, mapping *entry)
{
    char line[8192];
    if (!fgets(line, sizeof line, maps))
        return false;
    char *rest = line;
    entry->start = (uintptr_t)strtoull(rest, &rest, 16);
    entry->end = (uintptr_t)strtoull(rest + 1, &rest, 16);
    entry->path[0] = '\0';
    char inode[24];
    CHECK(sscanf(rest, "%4s %*s %*s %23s %511[^\n]", entry->permissions, inode, entry->path) >= 2);
    entry->inode = strtoull(inode, NULL, 10);
    return true;
}

bool mapping_find(const void *address, mapping *found)
{
    FILE *maps = open_proc("/proc/self/maps");
    bool inside = false;
    while (!inside && read_mapping(maps, found))
        inside = found->start <= (uintptr_t)address && (uintptr_t)address < found->end;
    (void)fclose(maps);
    return inside;
}

static size_t sum_mappings(const char *part, bool by_size)
{
    FILE *maps = open_proc("/proc/self/maps");
    size_t sum = 0;
    for (mapping entry; read_mapping(maps, &entry);)
        if (strstr(entry.path, part))
            sum += by_size ? entry.end - entry.start : 1;
    (void)fclose(maps);
    return sum;
}

size_t mapping_count(const char *part)
{
    return sum_mappings(part, false);
}

size_t mapping_bytes(const char *part)
{
    return sum_mappings(part, true);
}

size_t writable_code_count(void)
{
    FILE *maps = open_proc("/proc/self/maps");
    size_t count = 0;
    for (mapping entry; read_mapping(maps, &entry);)
        count += strstr(entry.permissions, "wx") != NULL;
    (void)fclose(maps);
    return count;
}

/* shm adds ".PID.ATTEMPT" when another process, such as a parallel test, has the name just then. */
static const char *past_collision_suffix(const char *text)
{
    int length = 0;
    return sscanf(text, ".%*[0-9].%*[0-9]%n", &length) == 0 ? text + length : text;
}

static bool path_is_name(const char *path, const char *name)
{
    static const char *const forms[] = {"/memfd:", "/dev/shm/", "/run/shm/"};
    for (size_t i = 0; i < COUNT(forms); i++) {
        char expected[512];
        (void)snprintf(expected, sizeof expected, "%s%s", forms[i], name);
        if (strncmp(path, expected, strlen(expected)) != 0)
            continue;
        const char *rest = path + strlen(expected);
        if (strcmp(strstr(forms[i], "shm") ? past_collision_suffix(rest) : rest, " (deleted)") == 0)
            return true;
    }
    return false;
}

bool shows_name(const void *base, size_t size, const char *name)
{
    mapping entry;
    for (size_t done = 0; done < size; done = entry.end - (uintptr_t)base) {
        CHECK(mapping_find((const char *)base + done, &entry));
        if (!path_is_name(entry.path, name)) {
            test_context("looked for '%s' and saw '%s'", name, entry.path);
            return false;
        }
    }
    return true;
}

static size_t private_bytes(void)
{
    static const char key[] = "Anonymous:";
    FILE *smaps = open_proc("/proc/self/smaps");
    size_t bytes = 0;
    for (char line[1024]; fgets(line, sizeof line, smaps);)
        if (strncmp(line, key, strlen(key)) == 0)
            bytes += strtoul(line + strlen(key), NULL, 10) * 1024;
    (void)fclose(smaps);
    return bytes;
}

typedef struct file_set {
    struct {
        dev_t device;
        ino_t inode;
    } files[4096];
    size_t count;
    size_t bytes;
} file_set;

static void add_file(file_set *set, const struct stat *status)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->files[i].device == status->st_dev && set->files[i].inode == status->st_ino)
            return;
    CHECK(set->count < COUNT(set->files));
    set->files[set->count].device = status->st_dev;
    set->files[set->count++].inode = status->st_ino;
    set->bytes += (size_t)status->st_blocks * 512;
}

static void add_deleted_files(file_set *set, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct stat status;
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            status.st_nlink == 0)
            add_file(set, &status);
    }
    closedir(directory);
}

size_t memory_cost(void)
{
    file_set set = {0};
    add_deleted_files(&set, "/proc/self/fd");
    add_deleted_files(&set, "/proc/self/map_files");
    return private_bytes() + set.bytes;
}

descriptor_set descriptors_now(void)
{
    descriptor_set set;
    for (int descriptor = 0; descriptor < DESCRIPTOR_RANGE; descriptor++)
        set.open[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
    return set;
}

size_t descriptors_since(const descriptor_set *before, int opened[DESCRIPTOR_RANGE])
{
    const descriptor_set now = descriptors_now();
    size_t count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTOR_RANGE; descriptor++)
        if (now.open[descriptor] && !before->open[descriptor])
            opened[count++] = descriptor;
    return count;
}

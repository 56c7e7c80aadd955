/*
 * Finds out whether any process that fork has made from this one, or this one from, still has its
 * memory. A System V segment counts its attachments, which fork raises and exec and exit lower.
 * Unlike a pipe it takes no descriptor, so it is still right for a child that closes them all.
 */
#include "os/os.h"

#if defined __linux__ && !defined __ANDROID__

#include <sys/shm.h>

int jm_sharers_open(jm_sharers *sharers)
{
    static size_t made;
    static int refusal;
    if (refusal)
        return refusal;
    /* It holds nothing, and anyone may read it, so that it can be asked after a change of user. */
    size_t size = 1 + made++ % jitmem_page_size();
    int id = shmget(IPC_PRIVATE, size, 0444);
    void *address = id < 0 ? (void *)-1 : shmat(id, NULL, SHM_RDONLY);
    int error = address == (void *)-1 ? -errno : 0;
    struct shmid_ds status = {0};
    /* It then goes with its last attachment. */
    if (id >= 0 && (shmctl(id, IPC_RMID, NULL) != 0 || shmctl(id, IPC_STAT, &status) != 0) &&
        !error) {
        error = -errno;
        shmdt(address);
    }
    if (error == -EACCES || error == -EPERM || error == -ENOSYS)
        refusal = error;
    if (!error)
        *sharers = (jm_sharers){(uintptr_t)address, id, size, status.shm_ctime};
    return error;
}

bool jm_sharers_are_gone(const jm_sharers *sharers)
{
    /* In another IPC namespace the number may be another segment's. */
    struct shmid_ds status;
    return shmctl(sharers->id, IPC_STAT, &status) == 0 && status.shm_nattch == 1 &&
           status.shm_segsz == sharers->size && status.shm_ctime == sharers->time &&
           (status.shm_perm.mode & SHM_DEST);
}

void jm_sharers_close(const jm_sharers *sharers)
{
    shmdt(jm_pointer(sharers->address));
}

#else

int jm_sharers_open(jm_sharers *sharers)
{
    (void)sharers;
    return -ENOTSUP;
}

bool jm_sharers_are_gone(const jm_sharers *sharers)
{
    (void)sharers;
    return false;
}

void jm_sharers_close(const jm_sharers *sharers)
{
    (void)sharers;
}

#endif

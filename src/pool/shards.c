/* Which shard a thread has, and waiting for shards. */
#include "pool/shards.h"

_Thread_local unsigned jm_shard_number;

void jm_shard_lock(jm_shard *shard)
{
    for (unsigned attempt = 0; !jm_shard_try_lock(shard); attempt++)
        jm_pause(attempt);
}

static unsigned shard_bit(unsigned number)
{
    return 1U << number % JM_SHARDS;
}

jm_shard *jm_shard_enter_next(jitmem_pool *pool)
{
    static atomic_uint numbers_given;
    if (!jm_shard_number || (pool->open_shards & shard_bit(jm_shard_number)))
        jm_shard_number = atomic_fetch_add(&numbers_given, 1) + 1;
    jm_shard *shard = &pool->shards[jm_shard_number % JM_SHARDS];
    if (!jm_shard_try_lock(shard)) {
        /* The pool may be stopped for long, and whoever stopped it holds this lock. */
        jm_lock(JM_LOCK_POOL);
        if (pool->open_shards & shard_bit(jm_shard_number))
            jm_shard_lock(shard);
        pool->open_shards |= shard_bit(jm_shard_number);
        jm_unlock(JM_LOCK_POOL);
    }
    return shard;
}

void jm_pool_stop(jitmem_pool *pool)
{
    for (unsigned rest = pool->open_shards; rest; rest &= rest - 1)
        jm_shard_lock(&pool->shards[__builtin_ctz(rest)]);
}

void jm_pool_resume(jitmem_pool *pool)
{
    for (unsigned rest = pool->open_shards; rest; rest &= rest - 1)
        jm_shard_unlock(&pool->shards[__builtin_ctz(rest)]);
}

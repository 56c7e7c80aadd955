/* A bitmap with a tree of summaries. Taking the lowest run that fits keeps a chunk's end empty. */
#include "pool/runs.h"

#include "base/basics.h"

enum { WORD_BITS = 64 };

static size_t words_for_granules(size_t granules)
{
    size_t words = 1;
    while (words * WORD_BITS < granules)
        words *= 2;
    return words;
}

size_t jm_runs_storage(size_t granules)
{
    return words_for_granules(granules) * (sizeof(uint64_t) + 2 * sizeof(jm_summary));
}

static uint32_t trailing_zeros(uint64_t word)
{
    return word ? (uint32_t)__builtin_ctzll(word) : WORD_BITS;
}

static uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static jm_summary summarise(uint64_t taken)
{
    if (taken == 0)
        return (jm_summary){WORD_BITS, WORD_BITS, WORD_BITS};
    jm_summary summary = {trailing_zeros(taken), (uint32_t)__builtin_clzll(taken), 0};
    for (uint64_t rest = ~taken; rest != 0;) {
        rest >>= trailing_zeros(rest);
        uint32_t length = trailing_zeros(~rest);
        summary.longest = larger(summary.longest, length);
        rest >>= length;
    }
    return summary;
}

/* Brings the tree up to date with the words from low to high, both included. */
static void refresh_summary(jm_runs *runs, size_t low, size_t high)
{
    jm_summary *tree = runs->summary;
    for (size_t word = low; word <= high; word++)
        tree[runs->words + word] = summarise(runs->taken[word]);
    low += runs->words;
    high += runs->words;
    bool changed = true;
    for (uint32_t half = WORD_BITS; low > 1 && changed; half *= 2) {
        low /= 2;
        high /= 2;
        changed = false;
        for (size_t node = low; node <= high; node++) {
            jm_summary left = tree[2 * node], right = tree[2 * node + 1], old = tree[node];
            jm_summary both = {left.head == half ? half + right.head : left.head,
                               right.tail == half ? half + left.tail : right.tail,
                               larger(larger(left.longest, right.longest), left.tail + right.head)};
            changed |=
                both.head != old.head || both.tail != old.tail || both.longest != old.longest;
            tree[node] = both;
        }
    }
}

void jm_runs_mark(jm_runs *runs, size_t first, size_t count, bool taken)
{
    size_t end = first + count;
    for (size_t bit = first; bit < end;) {
        size_t bits = jm_min(WORD_BITS - bit % WORD_BITS, end - bit);
        uint64_t mask = UINT64_MAX >> (WORD_BITS - bits) << bit % WORD_BITS;
        uint64_t *word = &runs->taken[bit / WORD_BITS];
        *word = taken ? *word | mask : *word & ~mask;
        bit += bits;
    }
    refresh_summary(runs, first / WORD_BITS, (end - 1) / WORD_BITS);
}

void jm_runs_init(jm_runs *runs, size_t granules, void *storage)
{
    runs->words = words_for_granules(granules);
    runs->taken = storage;
    runs->summary = (jm_summary *)(runs->taken + runs->words);
    refresh_summary(runs, 0, runs->words - 1);
    if (granules < runs->words * WORD_BITS)
        jm_runs_mark(runs, granules, runs->words * WORD_BITS - granules, true);
}

size_t jm_runs_find(const jm_runs *runs, size_t count)
{
    const jm_summary *tree = runs->summary;
    size_t node = 1, start = 0;
    for (size_t half = runs->words * WORD_BITS / 2; node < runs->words; half /= 2) {
        node *= 2;
        if (tree[node].longest >= count)
            continue;
        start += half;
        if (tree[node].tail + tree[node + 1].head >= count)
            return start - tree[node].tail;
        node++;
    }
    /* A bit stays set if the bits from it on, as many as have been covered, are all free. */
    uint64_t starts = ~runs->taken[node - runs->words];
    for (size_t covered = 1; covered < count;) {
        size_t step = jm_min(covered, count - covered);
        starts &= starts >> step;
        covered += step;
    }
    return start + trailing_zeros(starts);
}

size_t jm_runs_length(const jm_runs *runs, size_t first, size_t most)
{
    size_t bit = first;
    while (bit - first < most && bit < runs->words * WORD_BITS) {
        uint64_t taken = runs->taken[bit / WORD_BITS] >> bit % WORD_BITS;
        if (taken)
            return jm_min(bit - first + trailing_zeros(taken), most);
        bit += WORD_BITS - bit % WORD_BITS;
    }
    return jm_min(bit - first, most);
}

size_t jm_runs_next_free(const jm_runs *runs, size_t first, size_t end)
{
    for (size_t bit = first; bit < end; bit += WORD_BITS - bit % WORD_BITS) {
        uint64_t free_bits = ~runs->taken[bit / WORD_BITS] >> bit % WORD_BITS;
        if (free_bits)
            return jm_min(bit + trailing_zeros(free_bits), end);
    }
    return end;
}

// An M4 cluster's L2, and its unit's TLB. The size of the L2, of a line and of a page are
// published. The ways, the TLB's size, replacing the least recently used and indexing by virtual
// address are assumptions.
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { LINE = 128, WAYS = 16, SETS = (16 << 20) / LINE / WAYS };
enum { PAGE = 16 << 10, TLB_SETS = 160 / WAYS };

typedef enum : uint8_t { NOBODY, CORE, UNIT } writer;

typedef struct {
    uint64_t tag;
    uint32_t written_at;
    writer written_by;
} entry;

// The most recently used comes first.
typedef struct {
    entry ways[WAYS];
    atomic_flag is_locked;
} cache_set;

typedef struct {
    cache_set lines[SETS], pages[TLB_SETS];
} cluster;

// Moves a tag to the front, and returns how far back it was: WAYS if it was absent. In L2 that is
// about how many megabytes were touched since its last use. The caller must unlock the set.
static unsigned lock_and_use(cache_set *set, uint64_t tag) {
    while (atomic_flag_test_and_set_explicit(&set->is_locked, memory_order_acquire)) continue;
    unsigned age = 0;
    while (age < WAYS && set->ways[age].tag != tag) age++;
    if (age == 0) return 0;
    const entry used = age < WAYS ? set->ways[age] : (entry){.tag = tag};
    memmove(set->ways + 1, set->ways, (age < WAYS ? age : WAYS - 1) * sizeof used);
    set->ways[0] = used;
    return age;
}

static void unlock(cache_set *set) {
    atomic_flag_clear_explicit(&set->is_locked, memory_order_release);
}

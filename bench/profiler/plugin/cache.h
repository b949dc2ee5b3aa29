// An M4 cluster's L2, and its unit's two TLBs. The size of the L2, of a line and of a page are
// published. The ways, the TLBs' sizes and replacing the least recently used are assumptions.
#pragma once

#include <stdint.h>
#include <string.h>

enum { LINE = 128, WAYS = 16, SETS = (16 << 20) / LINE / WAYS };
enum { PAGE = 16 << 10, NEAR_TLB_SETS = 160 / WAYS, FAR_TLB_SETS = 3072 / WAYS };

typedef enum : uint8_t { NOBODY, CORE, UNIT } writer;

typedef struct {
    uint64_t tag;
    uint32_t written_at;
    writer written_by;
} entry;

// The most recently used comes first.
typedef struct {
    entry ways[WAYS];
} cache_set;

typedef struct {
    cache_set lines[SETS], near_pages[NEAR_TLB_SETS], far_pages[FAR_TLB_SETS];
} cluster;

// Moves a tag to the front, and says whether it was absent.
static bool misses(cache_set *set, uint64_t tag) {
    unsigned age = 0;
    while (age < WAYS && set->ways[age].tag != tag) age++;
    if (age == 0) return false;
    const entry used = age < WAYS ? set->ways[age] : (entry){.tag = tag};
    memmove(set->ways + 1, set->ways, (age < WAYS ? age : WAYS - 1) * sizeof used);
    set->ways[0] = used;
    return age == WAYS;
}

static uint64_t scrambled(uint64_t page) {
    for (int round = 0; round < 2; round++) page = (page ^ page >> 29) * 0x9e3779b97f4a7c15u;
    return page >> 32;
}

// The pages that have been touched, each with its place in that order.
enum { MOST_PAGES = 1 << 18 };
static struct {
    struct {
        uint64_t page, number;
    } slots[MOST_PAGES];
    uint64_t count;
} touched;

// The system gives each page any frame it likes. Going by the order in which pages are first
// touched, and not by their addresses, makes every run alike.
static uint64_t frame_of(uint64_t page) {
    uint64_t slot = scrambled(page) % MOST_PAGES;
    while (touched.slots[slot].number && touched.slots[slot].page != page)
        slot = (slot + 1) % MOST_PAGES;
    if (!touched.slots[slot].number)
        touched.slots[slot].page = page, touched.slots[slot].number = ++touched.count;
    return scrambled(touched.slots[slot].number);
}

// The set follows from the physical address.
static cache_set *set_of_line(cluster *c, uint64_t line) {
    const uint64_t in_a_page = PAGE / LINE;
    return &c->lines[(frame_of(line / in_a_page) * in_a_page + line % in_a_page) % SETS];
}

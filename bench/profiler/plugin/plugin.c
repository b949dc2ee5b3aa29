// A QEMU plugin that writes a trace of what some libraries send to the SME unit, with each access
// run through a simulated L2. The first thread steers it, by close(MARKER, command, ...), and is
// the only one that is traced.
#include <stdio.h>
#include <stdlib.h>

#include "addresses.h"
#include "cache.h"

int qemu_plugin_version = 4;

enum { SYSCALL_CLOSE = 57, MARKER = -77 };
enum { WATCH, CLEAR_CACHE, START, STOP };
enum { CLUSTERS = 3, WORDS = 1 << 16, SYSTEM_CALL_WORD = 0xd4000001 };
// A line counts as just written until the core has touched enough others to fill its 128 KB of L1.
// A line that the unit has written holds up the core for this many of the unit's own lines.
enum { L1_LINES = 1024, UNIT_QUEUE_LINES = 32 };

// trace.py reads these.
enum {
    STRIDED = 1,
    STRIDE_OF_4K = 2,
    NEW_PAGE = 4,
    PARTIAL_LINE = 8,
    WAITS_FOR_UNIT = 16,
    PAGE_WALK = 32
};
typedef struct {
    uint16_t word;  // an index into `words`; 0 stands for the core's work outside streaming mode
    uint16_t bytes; // for the core, its stores
    uint16_t core_instructions;
    uint8_t misses, lines_just_written;
    uint16_t flags;
} record;

typedef struct {
    uint32_t word;
    uint16_t index;
    access_form form;
    uint64_t last_address;
} site;

typedef struct {
    FILE *trace;
    cluster *cluster;
    record current;
    bool is_streaming;
    uint64_t last_line[UNIT + 1], last_page;
    uint32_t lines_touched[UNIT + 1];
    registers registers;
} thread;

static const char *path;
static thread traced, *const t = &traced;
static cluster clusters[CLUSTERS];
static uint32_t words[WORDS];
static uint64_t ranges[16][2];
static unsigned range_count;

static uint16_t index_of_word(uint32_t word) {
    uint16_t index = word * 2654435761u >> 16;
    while (index == 0 || (words[index] && words[index] != word)) index++;
    words[index] = word;
    return index;
}

static void begin_record(uint16_t word) {
    fwrite_unlocked(&t->current, sizeof t->current, 1, t->trace);
    t->current = (record){.word = word};
}

static void touch(uint64_t line, writer who, bool is_store) {
    if (line == t->last_line[who] && !is_store) return;
    const bool is_new = line != t->last_line[who];
    t->last_line[who] = line;
    t->last_line[CORE + UNIT - who] = 0;
    t->lines_touched[who] += is_new;
    cache_set *set = set_of_line(t->cluster, line);
    const bool is_absent = misses(set, line);
    entry *e = &set->ways[0];
    const uint32_t since = t->lines_touched[e->written_by] - e->written_at;
    const bool crosses = e->written_by == CORE + UNIT - who;
    if (crosses || is_store) e->written_by = is_store ? who : NOBODY;
    if (is_store) e->written_at = t->lines_touched[who];

    record *r = &t->current;
    if (crosses && who == UNIT && since < L1_LINES) r->lines_just_written++;
    if (crosses && who == CORE && since < UNIT_QUEUE_LINES && t->is_streaming)
        r->flags |= WAITS_FOR_UNIT;
    if (!is_absent) return;
    if (who == CORE && !t->is_streaming) begin_record(0);
    r->misses++;
}

// An access is strided if it lies over 1 KB from the last one of the same instruction.
static uint8_t stride_flags(site *s, uint64_t address) {
    const int64_t distance = llabs((int64_t)(address - s->last_address));
    s->last_address = address;
    return distance <= 1024 ? 0 : STRIDED | (distance % 4096 ? 0 : STRIDE_OF_4K);
}

static void access_by_unit(site *s, span at) {
    record *r = &t->current;
    if (at.bytes == 0) return;
    if (r->bytes == 0) r->flags |= stride_flags(s, at.address);
    r->bytes += at.bytes;
    if (at.is_store && at.bytes % VECTOR && s->form != UNKNOWN) r->flags |= PARTIAL_LINE;
    for (uint64_t line = at.address / LINE; line * LINE < at.address + at.bytes; line++)
        touch(line, UNIT, at.is_store);
    const uint64_t page = at.address / PAGE;
    if (page == t->last_page) return;
    t->last_page = page;
    if (!misses(&t->cluster->near_pages[scrambled(page) % NEAR_TLB_SETS], page)) return;
    r->flags |= NEW_PAGE;
    if (misses(&t->cluster->far_pages[page % FAR_TLB_SETS], page)) r->flags |= PAGE_WALK;
}

static void on_block(unsigned cpu, void *instructions) {
    if (cpu != 0 || !t->trace) return;
    if (!t->is_streaming && (t->current.word || t->current.core_instructions > 1 << 10))
        begin_record(0);
    t->current.core_instructions += (uint16_t)(uintptr_t)instructions;
}

// The line still has to come from memory, but nothing waits for it.
static void prefetch_by_core(uint64_t address) {
    if (t->current.word) begin_record(0);
    touch(address / LINE, CORE, false);
    if (t->current.misses) begin_record(0);
}

static void on_instruction(unsigned cpu, site *s) {
    if (cpu != 0) return;
    // SMSTART and SMSTOP, where they concern streaming mode.
    const bool switches = (s->word & 0xfffffaff) == 0xd503427f;
    if (switches) t->is_streaming = s->word & 0x100;
    if (!t->trace) return;
    if (!t->is_streaming && !switches) {
        if (s->form == PREFETCH) prefetch_by_core(span_of(&t->registers, s->word, s->form).address);
        return;
    }
    begin_record(s->index);
    if (s->form == UNKNOWN) return;
    const span at = span_of(&t->registers, s->word, s->form);
    if (s->form != PREFETCH) return access_by_unit(s, at);
    t->current.flags |= stride_flags(s, at.address);
    touch(at.address / LINE, CORE, false);
}

static void on_unit_access(unsigned cpu, uint32_t info, uint64_t address, site *s) {
    if (cpu != 0) return;
    const span at = {address, 1 << qemu_plugin_mem_size_shift(info),
                     qemu_plugin_mem_is_store(info)};
    if (t->trace && t->is_streaming) access_by_unit(s, at);
}

static void on_core_access(unsigned cpu, uint32_t info, uint64_t address, site *s) {
    if (cpu != 0 || !t->trace) return;
    const bool is_store = qemu_plugin_mem_is_store(info);
    if (t->is_streaming && is_store) begin_record(s->index);
    if (!t->is_streaming && t->current.word) begin_record(0);
    const uint8_t flags = stride_flags(s, address);
    touch(address / LINE, CORE, is_store);
    if (t->is_streaming) return;
    t->current.bytes += is_store;
    if (!t->current.misses) return;
    t->current.flags = flags;
    begin_record(0);
}

static bool is_traced(uint32_t word) {
    const bool is_scalar_float = (word >> 25 & 15) == 15;
    const bool is_mode_switch = (word & 0xfffff0ff) == 0xd503407f;
    const bool stands_for_outer_product = (word & 0xfffff81f) == 0xd503281f;
    return is_scalar_float || is_mode_switch || stands_for_outer_product;
}

static void on_translation(uint64_t, void *block) {
    const uint64_t start = qemu_plugin_tb_vaddr(block);
    bool is_watched = false;
    for (unsigned i = 0; i < range_count; i++)
        is_watched |= start >= ranges[i][0] && start < ranges[i][1];
    if (!is_watched) return;
    const size_t count = qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, NO_REGISTERS, (void *)count);
    for (size_t i = 0; i < count; i++) {
        void *instruction = qemu_plugin_tb_get_insn(block, i);
        site *s = calloc(1, sizeof *s);
        qemu_plugin_insn_data(instruction, &s->word, sizeof s->word);
        s->index = index_of_word(s->word);
        s->form = form_of(s->word);
        const unsigned space = s->word >> 25 & 15;
        const bool is_scalable = space == 2 || (space == 0 && s->word >> 31);
        if (s->form != UNKNOWN || is_scalable || is_traced(s->word))
            qemu_plugin_register_vcpu_insn_exec_cb(
                instruction, on_instruction, s->form == UNKNOWN ? NO_REGISTERS : READS_REGISTERS,
                s);
        if (s->form == UNKNOWN)
            qemu_plugin_register_vcpu_mem_cb(instruction,
                                             is_scalable ? on_unit_access : on_core_access,
                                             NO_REGISTERS, LOADS_AND_STORES, s);
    }
}

static FILE *create(const char *suffix) {
    char name[4096];
    snprintf(name, sizeof name, "%s.%s", path, suffix);
    return fopen(name, "wb");
}

static void on_syscall(uint64_t, unsigned cpu, int64_t number, uint64_t marker, uint64_t command,
                       uint64_t first, uint64_t end) {
    if (number != SYSCALL_CLOSE || (int)marker != MARKER) {
        // rt_sigprocmask, which holds back signals. Other calls are the emulated system's own.
        if (number == 135 && cpu == 0 && t->trace) begin_record(index_of_word(SYSTEM_CALL_WORD));
    } else if (command == WATCH && range_count < 16) {
        ranges[range_count][0] = first;
        ranges[range_count++][1] = end;
    } else if (command == CLEAR_CACHE) {
        memset(clusters, 0, sizeof clusters);
        memset(&touched, 0, sizeof touched);
    } else if (command == START && first < CLUSTERS) {
        // `first` is the cluster on which the thread is taken to be.
        t->cluster = &clusters[first];
        t->current = (record){};
        if (!t->trace) t->trace = create("records");
    } else if (command == STOP && t->trace) {
        begin_record(0);
        fclose(t->trace);
        t->trace = NULL;
        FILE *file = create("words");
        fwrite(words, sizeof words, 1, file);
        fclose(file);
    }
}

// Takes one argument: trace=PREFIX.
int qemu_plugin_install(uint64_t id, const void *, int count, char **arguments) {
    if (count != 1 || strncmp(arguments[0], "trace=", 6)) return -1;
    path = strdup(arguments[0] + 6);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    return 0;
}

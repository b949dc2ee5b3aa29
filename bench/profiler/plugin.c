// A QEMU plugin that writes a trace of what some libraries send to the SME unit, with each access
// run through a simulated L2, for 512-bit vectors. One thread steers it, by close(MARKER, command,
// ...). Of the others, only the time in streaming mode is traced, each into a file of its own.
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The few parts of QEMU's plugin API, and of GLib, that are used.
typedef struct {
    char *data;
    unsigned length;
} GArray;
typedef struct {
    void *handle;
    const char *name;
} register_descriptor;
unsigned g_array_get_element_size(GArray *);
GArray *g_byte_array_new(void);
GArray *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(void *handle, GArray *into);
size_t qemu_plugin_tb_n_insns(void *block);
void *qemu_plugin_tb_get_insn(void *block, size_t index);
uint64_t qemu_plugin_tb_vaddr(void *block);
size_t qemu_plugin_insn_data(void *instruction, void *into, size_t bytes);
unsigned qemu_plugin_mem_size_shift(uint32_t info);
bool qemu_plugin_mem_is_store(uint32_t info);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void *callback, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(void *instruction, void *callback, int flags,
                                            void *data);
void qemu_plugin_register_vcpu_mem_cb(void *instruction, void *callback, int flags, int kinds,
                                      void *data);
enum { NO_REGISTERS = 0, READS_REGISTERS = 1, LOADS_AND_STORES = 3 };
int qemu_plugin_version = 4;

enum { SYSCALL_CLOSE = 57, MARKER = -77 };
enum { WATCH, CLEAR_CACHE, START, STOP };
enum { THREADS = 4 };

// The M4's 16 MB in lines of 128 bytes. That it has 16 ways, replaces the least recently used line
// and is indexed by virtual address are assumptions.
enum { LINE = 128, WAYS = 16, SETS = (16 << 20) / LINE / WAYS };
typedef struct {
    uint64_t lines[WAYS];
    atomic_flag is_locked;
} cache_set;
static cache_set caches[THREADS][SETS];

// trace.py reads these. Word 0 stands for the core's work outside streaming mode, as one record
// for each block of instructions, with their number in `bytes`.
enum { STRIDED = 1, STRIDE_OF_4K = 2 };
typedef struct {
    uint32_t word;
    uint16_t bytes;
    uint8_t misses, flags;
} record;

typedef struct {
    uint32_t word;
    uint64_t last_address[THREADS];
} site;

typedef struct {
    alignas(LINE) FILE *trace;
    cache_set *cache;
    record current;
    bool is_open, is_streaming;
    uint64_t last_line;
    GArray *registers, *value;
} thread;

static const char *path;
static thread threads[THREADS];
static uint64_t ranges[16][2];
static unsigned range_count;

static thread *thread_of(unsigned cpu) {
    if (cpu >= THREADS) abort();
    return &threads[cpu];
}

static void begin_record(thread *t, uint32_t word) {
    if (t->is_open) fwrite_unlocked(&t->current, sizeof t->current, 1, t->trace);
    t->current = (record){.word = word};
    t->is_open = true;
}

static void touch(thread *t, uint64_t address) {
    const uint64_t line = address / LINE;
    if (line == t->last_line) return;
    t->last_line = line;
    cache_set *set = &t->cache[line % SETS];
    while (atomic_flag_test_and_set_explicit(&set->is_locked, memory_order_acquire)) continue;
    int way = 0;
    while (way < WAYS - 1 && set->lines[way] != line) way++;
    t->current.misses += set->lines[way] != line;
    memmove(set->lines + 1, set->lines, way * sizeof line);
    set->lines[0] = line;
    atomic_flag_clear_explicit(&set->is_locked, memory_order_release);
}

// An access is strided if it lies over 1 KB from the last one of the same instruction.
static void note_stride(thread *t, site *s, uint64_t address) {
    uint64_t *last = &s->last_address[t - threads];
    const int64_t distance = llabs((int64_t)(address - *last));
    if (distance > 1024) t->current.flags |= STRIDED | (distance % 4096 ? 0 : STRIDE_OF_4K);
    *last = address;
}

static void on_block(unsigned cpu, void *instructions) {
    thread *t = thread_of(cpu);
    if (cpu != 0 || !t->trace || t->is_streaming) return;
    begin_record(t, 0);
    t->current.bytes = (uint16_t)(uintptr_t)instructions;
}

static void on_instruction(unsigned cpu, site *s) {
    thread *t = thread_of(cpu);
    // SMSTART and SMSTOP, where they concern streaming mode.
    const bool switches = (s->word & 0xfffffaff) == 0xd503427f;
    if (switches) t->is_streaming = s->word & 0x100;
    if ((t->is_streaming || switches) && t->trace) begin_record(t, s->word);
}

static void access_by_unit(thread *t, site *s, uint64_t address, unsigned bytes) {
    if (t->current.bytes == 0) note_stride(t, s, address);
    t->current.bytes += bytes;
    touch(t, address);
}

static void on_unit_access(unsigned cpu, uint32_t info, uint64_t address, site *s) {
    thread *t = thread_of(cpu);
    if (t->trace) access_by_unit(t, s, address, 1 << qemu_plugin_mem_size_shift(info));
}

static void on_core_access(unsigned cpu, uint32_t info, uint64_t address, site *s) {
    thread *t = thread_of(cpu);
    if (t->is_streaming ? !qemu_plugin_mem_is_store(info) : cpu != 0) return;
    if (!t->trace) return;
    if (t->is_streaming) begin_record(t, s->word);
    touch(t, address);
}

// The low 64 bits of the register that lies `number` places after the one named `from`.
static uint64_t read_register(thread *t, const char *from, unsigned number) {
    if (!t->registers) t->registers = qemu_plugin_get_registers(), t->value = g_byte_array_new();
    const unsigned size = g_array_get_element_size(t->registers);
    const char *entry = t->registers->data;
    while (strcmp(((const register_descriptor *)entry)->name, from)) entry += size;
    t->value->length = 0;
    qemu_plugin_read_register(((const register_descriptor *)(entry + number * size))->handle,
                              t->value);
    return *(uint64_t *)t->value->data;
}

static bool moves_slice(uint32_t word) { return word >> 24 == 0xe0 || word >> 22 == 0x387; }

// QEMU cannot report the accesses of a load or store of a ZA slice, so they come from the
// registers.
static void on_slice(unsigned cpu, site *s) {
    thread *t = thread_of(cpu);
    if (!t->trace) return;
    const uint32_t word = s->word, index = word >> 16 & 31,
                   shift = word >> 24 & 1 ? 4 : word >> 22 & 3;
    const uint64_t active = read_register(t, "p0", word >> 10 & 7);
    const uint64_t start = read_register(t, "x0", word >> 5 & 31) +
                           (index == 31 ? 0 : read_register(t, "x0", index) << shift);
    on_instruction(cpu, s);
    for (unsigned at = 0; at < 64; at += 1 << shift)
        if (active >> at & 1) access_by_unit(t, s, start + at, 1 << shift);
}

static int prefetch_form(uint32_t word) {
    if ((word & 0xffc00000) == 0xf9800000) return 1;  // scaled offset
    if ((word & 0xffe00c00) == 0xf8800000) return 2;  // signed offset
    return (word & 0xffe0ec00) == 0xf8a06800 ? 3 : 0; // register offset
}

// QEMU skips a prefetch, so its address has to be worked out from the registers.
static void on_prefetch(unsigned cpu, site *s) {
    thread *t = thread_of(cpu);
    if (!t->is_streaming || !t->trace) return;
    const uint32_t word = s->word;
    uint64_t address = read_register(t, "x0", word >> 5 & 31);
    if (prefetch_form(word) == 1) address += (word >> 10 & 0xfff) * 8;
    if (prefetch_form(word) == 2) address += (int32_t)(word << 11) >> 23;
    if (prefetch_form(word) == 3)
        address += read_register(t, "x0", word >> 16 & 31) << (word >> 12 & 1) * 3;
    begin_record(t, word);
    note_stride(t, s, address);
    touch(t, address);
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
        if (moves_slice(s->word)) {
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_slice, READS_REGISTERS, s);
            continue;
        }
        const unsigned space = s->word >> 25 & 15;
        const bool is_scalable = space == 2 || (space == 0 && s->word >> 31);
        const bool is_scalar_float = (space & 7) == 7,
                   is_mode_switch = (s->word & 0xfffff0ff) == 0xd503407f;
        if (is_scalable || is_scalar_float || is_mode_switch)
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, NO_REGISTERS, s);
        if (prefetch_form(s->word))
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_prefetch, READS_REGISTERS, s);
        qemu_plugin_register_vcpu_mem_cb(instruction, is_scalable ? on_unit_access : on_core_access,
                                         NO_REGISTERS, LOADS_AND_STORES, s);
    }
}

static void on_syscall(uint64_t, unsigned, int64_t number, uint64_t marker, uint64_t command,
                       uint64_t first, uint64_t end) {
    if (number != SYSCALL_CLOSE || (int)marker != MARKER) return;
    if (command == WATCH && range_count < 16) {
        ranges[range_count][0] = first;
        ranges[range_count++][1] = end;
    } else if (command == CLEAR_CACHE) {
        // `first` says whether each thread has a cluster, and so an L2, to itself.
        memset(caches, 0, sizeof caches);
        for (int i = 0; i < THREADS; i++) threads[i].cache = caches[first ? i : 0];
    } else if (command == START) {
        for (int i = 0; i < THREADS; i++) {
            char name[4096];
            snprintf(name, sizeof name, "%s.%d", path, i);
            threads[i].trace = fopen(name, "wb");
            threads[i].is_open = false;
        }
    } else if (command == STOP && threads[0].trace) {
        for (thread *t = threads; t < threads + THREADS; t++) {
            begin_record(t, 0);
            fclose(t->trace);
            t->trace = NULL;
        }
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

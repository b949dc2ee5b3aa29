// The few parts of QEMU's plugin API, and of GLib, that are used.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

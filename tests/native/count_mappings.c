// Preloaded, it counts the mappings that are large enough to be libpysme's scratch memory.
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_int mappings;

void *mmap(void *address, size_t bytes, int protection, int flags, int file, long offset) {
    mappings += bytes >= 2 << 20;
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}

// A signal handler for arm64 Linux that notes whether it interrupted streaming code, and then does
// what macOS does: it zeroes the interrupted thread's vector registers above their first 16 bytes.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>

// The kernel's record of the scalable registers, which follow it.
typedef struct {
    uint32_t magic, size;
    uint16_t vector_bytes, flags, reserved[2];
} record;
// Long vectors do not fit in the context itself. Its last record then says where the rest are.
typedef struct {
    uint32_t magic, size;
    record *rest;
} extra_record;
enum { SCALABLE = 0x53564501, EXTRA = 0x45585401, IN_STREAMING_MODE = 1 };

volatile int handled, handled_while_streaming;

static void handler(int, siginfo_t *, void *context) {
    handled++;
    record *r = (record *)((ucontext_t *)context)->uc_mcontext.__reserved;
    while (r->magic && r->magic != SCALABLE)
        r = r->magic == EXTRA ? ((extra_record *)r)->rest : (record *)((char *)r + r->size);
    if (!r->magic || !(r->flags & IN_STREAMING_MODE)) return;
    handled_while_streaming++;
    for (int z = 0; z < 32 && r->size > 32u * r->vector_bytes; z++)
        memset((char *)(r + 1) + z * r->vector_bytes + 16, 0, r->vector_bytes - 16);
}

int watch(int signal) {
    return sigaction(
        signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART},
        NULL);
}

// Waits in streaming mode for a signal, to show that the handler can tell.
void stream_until_interrupted(void) {
    __asm__ volatile("smstart\n"
                     "1: ldr w9, [%0]\n"
                     "cbz w9, 1b\n"
                     "smstop\n"
                     :
                     : "r"(&handled_while_streaming)
                     : "x9", "memory", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
}

// macOS also leaves streaming mode on for the handler. This is a handler that then clears a NEON
// register, as compiled code does to zero a struct.
void handle_as_macos_would(void) {
    __asm__ volatile("smstart\n"
                     "movi v0.16b, #0\n"
                     "smstop\n"
                     :
                     :
                     : "v0", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15");
}

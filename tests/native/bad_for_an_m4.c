// Commits each fault that the audit of machine code must find.

void faults(void) {
    char large[100000];
    __asm__ volatile("" : : "r"(large) : "memory");
    __asm__ volatile("cntd x1\n"
                     "mov x18, xzr\n"
                     "smstart\n"
                     "1: fmla v0.4s, v0.4s, v0.4s\n"
                     "str q0, [sp]\n"
                     "mrs x1, tpidr_el0\n"
                     "blr x1\n"
                     ".inst 0x81800008\n" // FMOPA with 16-bit sums
                     "smstop\n"
                     "cbz x1, 1b\n"
                     ".inst 0xffffffff\n" ::
                         : "x1", "lr", "memory");
}

// What a Cortex-M needs before the C library's own start: a stack, and its floating-point unit.
#include <stdint.h>

extern void start_library(void) __asm__("_start");

static void reset(void) {
#ifdef __ARM_ARCH_6M__
    *(volatile uint32_t *)0xE000ED14 |= 8; // an M3 that stands in must trap unaligned accesses too
#else
    *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20;
#endif
    start_library();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack;
    void (*reset)(void);
} vectors = {0x20010000, reset};

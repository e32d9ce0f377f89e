// Runs a model of one input and one output on an AVR, and prints the output's bytes in hex.
// INPUT is the list of the input's numbers. simavr stops when the processor sleeps for good.
#include "m.h"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>

static void put(char character) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)character;
}

int main(void) {
    static const M_INPUT_0_TYPE x[] = {INPUT};
    static M_OUTPUT_0_TYPE y[M_OUTPUT_0_ELEMENTS];
    static int32_t workspace[M_WORKSPACE_BYTES / 4];
    m_run(x, y, workspace);
    UCSR0B = 1 << TXEN0;
    for (unsigned i = 0; i < 2 * sizeof y; i++)
        put("0123456789abcdef"[(((const uint8_t *)y)[i / 2] >> (i % 2 ? 0 : 4)) & 15]);
    put('\n');
    cli();
    sleep_mode();
    return 0;
}

// Prints how many bytes of stack a model takes, whose interface is in its workspace.
#include "m.h"

#include <stdio.h>

enum { PAINT = 0xA5, PAINTED = 2 * M_STACK_BYTES, OWN_FRAME = 64 };

static _Alignas(M_WORKSPACE_ALIGNMENT) char workspace[M_WORKSPACE_BYTES];

int main(void) {
    volatile unsigned char *top = __builtin_frame_address(0), *mark = top - PAINTED;
    for (volatile unsigned char *at = mark; at < top - OWN_FRAME; at++)
        *at = PAINT;
    m_run(workspace);
    while (*mark == PAINT)
        mark++;
    printf("%d\n", (int)(top - mark));
    return 0;
}

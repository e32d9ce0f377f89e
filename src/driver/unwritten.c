// Placeholders for what is declared and not yet defined, so that the program links.
#include "driver/command.h"
#include "ops/rule.h"

#define FORMAT(name) __attribute__((weak)) const Format name##_format = {#name};
#include "driver/formats.def"

#define LATER(name)                                                                                \
    __attribute__((weak)) void command_##name(Command *command) {                                  \
        fail(command->context, "not implemented");                                                 \
    }
        LATER(convert) LATER(verify) LATER(inspect) LATER(ops)

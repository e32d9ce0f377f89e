// Placeholders for what is declared and not yet defined, so that the program links.
#include "driver/command.h"
#include "ops/rule.h"

#define FORMAT(name) __attribute__((weak)) const Format name##_format = {#name};
#include "driver/formats.def"

static void lacks(Inference *inference) {
    fail(inference->context, "%s is not implemented", operators[inference->op].name);
}
#define LACKING(name) __attribute__((weak)) const OperatorRule name##_rule = {lacks};
LACKING(resize)
LACKING(grid_sample) LACKING(roi_align) LACKING(roi_pool) LACKING(non_max_suppression) LACKING(dft)
    LACKING(recurrent) LACKING(attention) LACKING(einsum)
#define LATER(name)                                                                                \
    __attribute__((weak)) void command_##name(Command *command) {                                  \
        fail(command->context, "not implemented");                                                 \
    }
        LATER(convert) LATER(verify) LATER(inspect) LATER(ops)

// Placeholders for what is declared and not yet defined, so that the program links.
#include "driver/command.h"

#define FORMAT(name) __attribute__((weak)) const Format name##_format = {#name};
#include "driver/formats.def"

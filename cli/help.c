#include "help.h"

#include <stdio.h>
#include <string.h>

void help_on_program(void) {
    puts("nnferry converts neural-network models between formats, and checks the result.\n");
    for (const Command *command = commands; command->name; command++)
        printf("  nnferry %s %s\n      %s\n", command->name, command->arguments, command->purpose);
    puts("\nFor example: nnferry convert model.onnx -o model.tflite\n"
         "'nnferry COMMAND --help' lists a command's flags, and 'nnferry ops' the formats.\n"
         "Exit codes: 0 done, 1 the model can't be read or converted, 2 wrong usage,\n"
         "3 the numbers differ.");
}

static void print_flag(const char *name, const char *value, const char *help) {
    enum { HELP_COLUMN = 28 };
    int width = printf("  --%s%s%s", name, value ? " " : "", value ? value : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "", help);
}

void help_on_command(const Command *command) {
    printf("nnferry %s %s: %s\n\n", command->name, command->arguments, command->purpose);
    const char *format = NULL;
    nnf_flag flag;
    for (size_t i = 0; describe_flag(i, &flag); i++) {
        if (!command_takes(command, &flag))
            continue;
        if (flag.format && (!format || strcmp(format, flag.format) != 0))
            printf("\nFor %s:\n", flag.format);
        format = flag.format;
        print_flag(flag.name, flag.value, flag.help);
    }
}

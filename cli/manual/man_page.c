#include "manual.h"

#include <string.h>

static void print_line(FILE *file, const char *request, const char *text) {
    fprintf(file, "%s\\&", request);
    print_escaped(file, text, "-\\", "\\");
    fputc('\n', file);
}

static void print_flags(FILE *file) {
    const char *format = NULL;
    nnf_flag flag;
    for (size_t i = 0; describe_flag(i, &flag); i++) {
        if (flag.format && (!format || strcmp(format, flag.format) != 0))
            fprintf(file, ".SS For %s\n", flag.format);
        format = flag.format;
        fputs(".TP\n\\fB\\-\\-", file);
        print_escaped(file, flag.name, "-", "\\");
        print_line(file, "\\fI ", flag.value ? flag.value : "");
        print_line(file, "\\fR", flag.help);
        if (flag.commands)
            fprintf(file, ".br\nCommands: %s\n", flag.commands);
    }
}

void print_man_page(FILE *file, const Formats *formats) {
    fprintf(file,
            ".TH NNFERRY 1 \"\" \"nnferry %s\"\n.ad l\n.nh\n"
            ".SH NAME\n"
            "nnferry \\- convert neural-network models between formats, and check the result\n"
            ".SH SYNOPSIS\n.nf\n",
            nnf_version());
    for (const Command *command = commands; command->name; command++) {
        fprintf(file, "\\fBnnferry %s\\fR ", command->name);
        print_line(file, "", command->arguments);
    }
    fputs(".fi\n.SH DESCRIPTION\n"
          "nnferry moves a trained network from the format it is in to the one where it has to "
          "run.\nIt runs the result against the source, and refuses a model rather than convert it "
          "wrongly.\nA command that fails writes nothing.\n",
          file);
    for (const Command *command = commands; command->name; command++) {
        fprintf(file, ".TP\n.B %s\n", command->name);
        print_line(file, "", command->purpose);
    }
    fprintf(file,
            ".SH FORMATS\n"
            "A model's format comes from its content, and an output's from its ending.\n"
            ".TP\n.B \\-\\-from\n%s\n.TP\n.B \\-\\-to\n%s\n.SH OPTIONS\n",
            formats->read, formats->written);
    print_flags(file);
    fputs(".SH EXIT STATUS\n"
          ".TP\n0\ndone\n"
          ".TP\n1\nthe model can't be read or converted; the message says why and what to try\n"
          ".TP\n2\nwrong usage\n"
          ".TP\n3\nthe numbers differ\n"
          ".SH EXAMPLES\n.nf\n"
          "nnferry convert model.onnx \\-o model.tflite\n"
          "nnferry convert model.keras \\-o model.c \\-\\-shape 1,96,96,3\n"
          "nnferry verify model.onnx model.tflite \\-\\-layers\n.fi\n",
          file);
}

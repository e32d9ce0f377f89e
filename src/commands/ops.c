// nnferry ops
#include "commands/command.h"
#include "formats/registry.h"

#include <stdlib.h>
#include <string.h>

static void report_names(Report *report, const char *format, const char *heading, Strings names) {
    enum { WIDTH = 100 };
    strings_sort(names);
    text_format(&report->summary, "%s%s:\n ", report->summary.size ? "\n" : "", heading);
    report_open(report, format, '[');
    for (size_t i = 0, column = 1; i < names.count; i++) {
        if (i && string_equal(names.items[i], names.items[i - 1]))
            continue;
        column += 1 + strlen(names.items[i]);
        if (column > WIDTH) {
            text_append(&report->summary, "\n ");
            column = 2 + strlen(names.items[i]);
        }
        text_format(&report->summary, " %s", names.items[i]);
        report_string(report, NULL, names.items[i]);
    }
    text_append(&report->summary, "\n");
    report_close(report, ']');
}

static void report_reader(Command *command, const Format *format) {
    Arena *arena = command->context->arena;
    Strings names = format->architectures ? format->architectures(arena) : (Strings){0};
    for (const ImportRow *const *table = format->operators; table && *table; table++)
        for (const ImportRow *row = *table; row->name; row++)
            PUSH(arena, names, row->name);
    for (const AddedRow *added = command->options->added_rows; added; added = added->next)
        if (string_equal(added->format, format->name))
            PUSH(arena, names, added->row.name);
    for (int op = 0; !format->operators && !format->architectures && op < OP_RESULT; op++)
        PUSH(arena, names, operators[op].name);
    report_names(&command->report, format->name,
                 string_format(arena, "--from %s reads these %s %s", format->name, format->title,
                               format->architectures ? "architectures" : "operators"),
                 names);
}

static void report_writer(Command *command, const Format *format) {
    Context *context = command->context;
    const Target *target = format->target ? format->target(context, command->options) : NULL;
    Strings names = {0};
    for (int op = 0; op < OP_RESULT; op++)
        if (!target || !target->has_operator || target->has_operator(target, (Operator)op))
            PUSH(context->arena, names, operators[op].name);
    report_names(&command->report, format->name,
                 string_format(context->arena,
                               "--to %s writes these operators of the graph as they are, and most "
                               "others by decomposing them",
                               format->name),
                 names);
}

void command_ops(Command *command) {
    Context *context = command->context;
    const char *from = option_text(command->options, "from"),
               *to = option_text(command->options, "to");
    const Format *reader = from ? format_reader_named(context, from) : NULL;
    const Format *writer = to ? format_writer_named(context, to) : NULL;
    report_open(&command->report, "readers", '{');
    for (const Format *const *format = formats; *format; format++)
        if ((*format)->read && (*format == reader || (!from && !to)))
            report_reader(command, *format);
    report_close(&command->report, '}');
    report_open(&command->report, "writers", '{');
    for (const Format *const *format = formats; *format; format++)
        if ((*format)->write && (*format == writer || (!from && !to)))
            report_writer(command, *format);
    report_close(&command->report, '}');
}

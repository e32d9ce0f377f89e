#include "codegen/options.h"

#include <ctype.h>

// As in 65536, 256k, 256 kB or 1.5MiB. 0 if the flag is absent.
static int64_t option_bytes(Context *context, const Options *options, const char *name) {
    static const struct {
        const char *spelling;
        double bytes;
    } units[] = {{"", 1},         {"b", 1},   {"k", 1e3},  {"kb", 1e3},
                 {"kib", 0x1p10}, {"m", 1e6}, {"mb", 1e6}, {"mib", 0x1p20}};
    const char *text = option_text(options, name);
    if (!text)
        return 0;
    char *lower = arena_copy(context->arena, text, strlen(text) + 1, 1);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    size_t digits = strspn(lower, "0123456789.");
    const char *unit = lower + digits + strspn(lower + digits, " ");
    double amount = 0;
    bool is_number =
        string_to_real(string_format(context->arena, "%.*s", (int)digits, lower), &amount);
    for (size_t i = 0; is_number && i < COUNT_OF(units); i++)
        if (string_equal(unit, units[i].spelling) && amount * units[i].bytes >= 1 &&
            amount * units[i].bytes < 0x1p53)
            return (int64_t)(amount * units[i].bytes + 1e-3);
    fail_usage(context, "--%s takes a number of bytes, as in 65536, 250k or 256KiB, not '%s'", name,
               text);
}

ProgramOptions program_options_of(Context *context, const Options *options) {
    static const char *const runtimes[] = {"litert", "micro", NULL};
    const Processor *processor =
        processor_at(option_choice(context, options, "cpu", processor_names(context->arena), -1));
    return (ProgramOptions){processor,
                            .saves_space = processor->saves_space,
                            .avoids_winograd = option_text(options, "no-winograd"),
                            .rounds_as_micro =
                                option_choice(context, options, "round-as", runtimes, 0),
                            .holds_interface = option_text(options, "io-in-workspace"),
                            .ram = option_bytes(context, options, "ram"),
                            .flash = option_bytes(context, options, "flash")};
}

// A source's float16 weights are kept only for a reason, since floats that are packed beforehand
// are faster.
ProgramForms program_forms_of(Context *context, const Options *options) {
    ProgramOptions chosen = program_options_of(context, options);
    return (ProgramForms){.keeps_half_weights = chosen.saves_space || chosen.flash ||
                                                option_text(options, "quantize"),
                          .keeps_integer_weights = true,
                          .saves_stack = chosen.saves_space || chosen.ram};
}

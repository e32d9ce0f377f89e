#include "commands/flags.h"

#include "formats/registry.h"
#include "nnferry.h"

#include <string.h>

#define GIVEN_DATA "convert run verify"
#define READING "convert run verify inspect view"

static const nnf_flag common_flags[] = {
    {"from", "FORMAT", "the model's format, if its content doesn't tell", READING " ops"},
    {"to", "FORMAT", "the format to write, if the output's ending doesn't tell", "convert ops"},
    {"weights", "FILE", "the second file of a pair; found beside the model if only one fits",
     READING},
    {"shape", "NAME=1,3,H,W", "set an input's shape; a word is a free size; repeatable", READING},
    {"input", "NAME", "cut the graph here and make this an input; repeatable", READING},
    {"output", "NAME", "cut the graph here and make this an output; repeatable", READING},
    {"set", "NAME=VALUE", "make an input a constant, as in is_training=false; repeatable", READING},
    {"state", "keep|explicit|reset",
     "what the model remembers stays in it, is passed in and out, or is forgotten", READING},
    {"carry", "INPUT=OUTPUT", "make this pair state that starts at zero; repeatable", READING},
    {"define", "NAME=FILE",
     "take a small model as the meaning of a layer or an operator; repeatable", READING},
    {"plugin", "FILE", "load a shared library that adds operators; repeatable", READING " ops"},
    {"threads", "N", "how many threads compute (default: all processors)", READING},
    {"io-layout", "keep|nhwc|nchw", "axis order of image inputs and outputs (default keep)",
     "convert"},
    {"image", "NAME", "make this input take pixels, with --mean, --std and --bgr inside the model",
     "convert verify"},
    {"labels", "FILE", "the names of the classes, one on each line", "convert"},
    {"rename", "OLD=NEW", "rename an input or an output; repeatable", "convert"},
    {"retype", "NAME=TYPE", "change its element type, as in tokens=int32; repeatable", "convert"},
    {"max-detections", "N",
     "give results whose length depends on the data N rows, and a last output that counts them",
     READING},
    {"profile", "gpu|micro|ethos-u", "fit a TFLite model to that hardware, and certify it",
     "convert inspect"},
    {"cpu", "NAME",
     "tune C for native, x86-64-v3, x86-64-v4, armv8.0, armv8.2, wasm, cortex-m0, cortex-m3, "
     "cortex-m4, cortex-m7, cortex-m55 or rv32",
     "convert inspect"},
    {"ram", "BYTES", "the most that C may take for its workspace, state and stack",
     "convert inspect"},
    {"flash", "BYTES", "the most that C may take for its weights", "convert inspect"},
    {"noise", "keep|input", "random numbers are drawn by the result, where it can, or passed in",
     "convert"},
    {"dequantize", NULL, "make a float model of a quantized one", "convert"},
    {"narrow", NULL, "accept 32 bits for int64 or float64 where that can't be proved harmless",
     "convert inspect"},
    {"quantize", "MODE", "fp16, int8-weights, int4-weights, int8 or int16", "convert"},
    {"calibrate", "PATH", "real inputs for --quantize: an .npz, an .npy or a folder of images",
     "convert"},
    {"io-type", "float|int8|uint8", "how a quantized model's inputs and outputs are stored",
     "convert"},
    {"keep-float", "LAYER", "don't quantize this layer; repeatable", "convert"},
    {"min-snr", "DB", "keep as few layers float as reach this signal-to-noise ratio", "convert"},
    {"ranges", "METHOD", "for int8: min-max, percentile, least-squares, or the best (default)",
     "convert"},
    {"block-size", "N",
     "for int4-weights: a scale for every N weights (default 32), or 0 for each row", "convert"},
    {"no-equalize", NULL, "don't even out the ranges of channels for int8", "convert"},
    {"no-bias-correction", NULL, "don't let biases make up for rounded weights", "convert"},
    {"mean", "R,G,B", "subtract this from an image's pixels, which are 0 to 255", GIVEN_DATA},
    {"std", "R,G,B", "then divide them by this", GIVEN_DATA},
    {"bgr", NULL, "the model takes an image's channels as blue, green, red", GIVEN_DATA},
    {"image-scale", "X", "for --image, in the place of --std: multiply the pixels by this",
     "convert"},
    {"image-bias", "X[,Y,Z]", "then add this, in the order of the model's channels", "convert"},
    {"image-bgr", NULL, "for --image, the same as --bgr", "convert"},
    {"data", "FILE", "the input: an .npz with an array for each name, an .npy, or an image",
     "convert run verify view"},
    {"expect", "FILE", "compare with these stored outputs, and not with a second model", "verify"},
    {"tolerance", "X", "allowed error: max|a - b| / max|a| (default 1e-4; 1e-2 for float16)",
     "convert verify view"},
    {"repeat", "N", "run N times, and report the median time", "run"},
    {"stream", NULL, "the first axis of each array counts successive calls", "run"},
    {"no-verify", NULL, "don't check the result", "convert"},
    {"layers", NULL, "show every layer: its error, its time, or its memory in C",
     "verify run inspect"},
    {"dump-passes", "FILE", "write the graph as text after each pass", "convert"},
};

// Describes the setting with number `*index` in a list, or counts the list off.
static bool describe_setting(const Format *format, const Setting *list, const char *commands,
                             size_t *index, nnf_flag *flag) {
    for (; list && list->name; list++) {
        if ((*index)-- == 0) {
            *flag = (nnf_flag){list->name, list->value, list->help, commands, format->title};
            return true;
        }
    }
    return false;
}

int nnf_describe_flag(size_t index, nnf_flag *flag) {
    if (index < COUNT_OF(common_flags)) {
        *flag = common_flags[index];
        return 1;
    }
    index -= COUNT_OF(common_flags);
    for (const Format *const *format = formats; *format; format++)
        if (describe_setting(*format, (*format)->read_settings, READING, &index, flag) ||
            describe_setting(*format, (*format)->write_settings, "convert", &index, flag))
            return 1;
    return 0;
}

static nnf_flag flag_named(Context *context, const char *name) {
    nnf_flag flag;
    for (size_t i = 0; nnf_describe_flag(i, &flag); i++)
        if (string_equal(flag.name, name))
            return flag;
    fail_usage(context, "there is no flag --%s", name);
}

void flag_check(Context *context, const char *name, const char *value) {
    nnf_flag flag = flag_named(context, name);
    if (flag.value && !value)
        fail_usage(context, "--%s needs a value: %s", name, flag.value);
    if (!flag.value && value)
        fail_usage(context, "--%s takes no value", name);
}

void flags_check_command(Context *context, const Options *options, const char *command) {
    for (size_t i = 0; i < options->count; i++)
        if (!strstr(flag_named(context, options->items[i].name).commands, command))
            fail_usage(context, "%s doesn't take --%s", command, options->items[i].name);
}

void flags_check_formats(Context *context, const Options *options, const Setting *first,
                         const Setting *second) {
    for (size_t i = 0; i < options->count; i++) {
        nnf_flag flag = flag_named(context, options->items[i].name);
        if (flag.format && !settings_have(first, flag.name) && !settings_have(second, flag.name))
            fail_usage(context, "--%s is a setting of %s, and doesn't apply here", flag.name,
                       flag.format);
    }
}

#include "commands/request.h"

#include "commands/interface.h"
#include "quantize/scales.h"

#include <math.h>

enum { LARGEST_BLOCK = 1 << 16 };

const char *const quantize_mode_names[] = {"fp16", "int8-weights", "int4-weights",
                                           "int8", "int16",        NULL};
const char *const program_flags[] = {"cpu", "ram", "flash", NULL};
const char *const range_method_names[] = {"best", "min-max", "percentile", "least-squares", NULL};

#define ANY_MODE (~0U)

// The flags that mean something only in some modes.
static const struct {
    const char *flag;
    unsigned modes;
    const char *needs;
} dependents[] = {
    {"calibrate", ANY_MODE, "--quantize"},
    {"keep-float", ANY_MODE, "--quantize"},
    {"min-snr", ANY_MODE, "--quantize"},
    {"ranges", 1U << MODE_INT8, "--quantize int8"},
    {"no-equalize", 1U << MODE_INT8, "--quantize int8"},
    {"no-bias-correction", ~(1U << MODE_FP16), "--quantize with integers"},
    {"block-size", 1U << MODE_INT4_WEIGHTS, "--quantize int4-weights"},
};

static const double *parse_tolerance(Context *context, const Options *options) {
    double tolerance = option_real(context, options, "tolerance", NAN);
    if (tolerance < 0)
        fail_usage(context, "--tolerance can't be negative");
    return isnan(tolerance) ? NULL : COPY_ARRAY(context->arena, double, &tolerance, 1);
}

static Pipeline parse_pipeline(Context *context, const Options *options, const Format *writer) {
    static const char *const layouts[] = {"keep", "nhwc", "nchw", NULL};
    static const char *const storages[] = {"float", "int8", "uint8", NULL};
    static const Element elements[] = {ELEMENT_FLOAT32, ELEMENT_INT8, ELEMENT_UINT8};
    if (option_text(options, "profile") && !writer->profiles)
        fail_usage(context, "--profile is for TFLite, and doesn't apply to %s", writer->title);
    option_choice(context, options, "profile", writer->profiles, 0);
    for (const char *const *flag = program_flags; *flag && !string_equal(writer->name, "c"); flag++)
        if (option_text(options, *flag))
            fail_usage(context, "--%s is for C, and doesn't apply to %s", *flag, writer->title);
    Pipeline pipeline =
        pipeline_for(context, writer->target ? writer->target(context, options) : NULL,
                     option_text(options, "narrow"));
    int storage = option_choice(context, options, "io-type", storages, -1);
    pipeline.storage = storage < 0 ? ELEMENT_NONE : elements[storage];
    pipeline.exposes_noise |=
        option_choice(context, options, "noise", (const char *[]){"keep", "input", NULL}, 0);
    pipeline.dequantizes = option_text(options, "dequantize");
    pipeline.layout = (InterfaceLayout)option_choice(context, options, "io-layout", layouts, 0);
    return pipeline;
}

static int parse_block_size(Context *context, const Options *options, const Target *target) {
    int usual = target_takes_blocks(context, target, USUAL_BLOCK_SIZE) ? USUAL_BLOCK_SIZE : 0;
    int size = (int)option_integer(context, options, "block-size", usual, 0, LARGEST_BLOCK);
    if (size % USUAL_BLOCK_SIZE)
        fail_usage(context, "--block-size must be a multiple of %d, or 0", USUAL_BLOCK_SIZE);
    REQUIRE(context, !size || usual, "%s has no weights in blocks here; leave out --block-size",
            target->name);
    return size;
}

// Takes --io-type away from the pipeline, since it is the quantizer that then stores the interface.
static QuantizeRequest *parse_quantize(Context *context, const Options *options, Request *request) {
    int mode = option_choice(context, options, "quantize", quantize_mode_names, -1);
    for (size_t i = 0; i < COUNT_OF(dependents); i++)
        if (option_text(options, dependents[i].flag) &&
            (mode < 0 || !(dependents[i].modes >> mode & 1)))
            fail_usage(context, "--%s needs %s", dependents[i].flag, dependents[i].needs);
    if (mode < 0)
        return NULL;
    if (mode_is_integer((QuantizeMode)mode) && !request->calibration)
        fail_usage(context,
                   "--quantize %s needs real inputs to find each layer's range: give --calibrate "
                   "an .npz, an .npy or a folder of images. int8-weights and fp16 need none",
                   quantize_mode_names[mode]);
    const Target *target = request->pipeline.target;
    bool takes_half = target && target->stores_float16;
    if (!target ||
        (target->quantized_form == QUANTIZED_NEVER && !(takes_half && mode == MODE_FP16)))
        fail_usage(context, "--quantize %s %s, which is written with float weights",
                   takes_half ? "takes only fp16 for" : "doesn't apply to", request->writer->title);
    Element interface = request->pipeline.storage;
    request->pipeline.storage = ELEMENT_NONE;
    if (!interface)
        interface = mode == MODE_INT8 && target->hardware && target->hardware->needs_integers
                        ? ELEMENT_INT8
                        : ELEMENT_FLOAT32;
    if (interface != ELEMENT_FLOAT32 && mode != MODE_INT8)
        fail_usage(context, "--io-type %s needs --quantize int8", element_name(interface));

    QuantizeRequest quantize = {
        .mode = (QuantizeMode)mode,
        .target = target,
        .interface = interface,
        .ranges = (RangeMethod)option_choice(context, options, "ranges", range_method_names, 0),
        .block_size = mode == MODE_INT4_WEIGHTS ? parse_block_size(context, options, target) : 0,
        .equalizes = !option_text(options, "no-equalize"),
        .corrects_biases = !option_text(options, "no-bias-correction"),
        .kept = option_texts(context, options, "keep-float"),
        .least_snr = option_real(context, options, "min-snr", NAN)};
    return COPY_ARRAY(context->arena, QuantizeRequest, &quantize, 1);
}

Request request_parse(Context *context, const Options *options, const Format *writer) {
    Request request = {.data = option_text(options, "data"),
                       .calibration = option_text(options, "calibrate"),
                       .verifies = !option_text(options, "no-verify"),
                       .tolerance = parse_tolerance(context, options),
                       .expected = option_text(options, "expect"),
                       .lists_layers = option_text(options, "layers"),
                       .writer = writer,
                       .dump_path = option_text(options, "dump-passes")};
    if (writer) {
        request.pipeline = parse_pipeline(context, options, writer);
        request.quantize = parse_quantize(context, options, &request);
    }
    request.pipeline.interface = interface_request_parse(context, options);
    return request;
}

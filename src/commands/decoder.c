#include "commands/decoder.h"

#include "commands/load.h"
#include "commands/quantization.h"
#include "wire/npy.h"

#include <math.h>

// One long text is cut into passages of this length.
enum { USUAL_PASSAGE = 256 };

static Tensor tokens_in(Context *context, Bytes content) {
    if (npy_detect(content))
        return npy_read(context, content);
    REQUIRE(context, bytes_start_with(content, "PK"),
            "--calibrate takes the tokens of some text, as an .npy or an .npz; nnferry has no "
            "tokenizer");
    NamedTensors arrays = npz_read(context, content);
    FOR_EACH_ITEM (const NamedTensor, array, arrays)
        if (arrays.count == 1 || string_equal(array->name, "tokens") ||
            string_equal(array->name, "input_ids"))
            return array->tensor;
    fail(context, "it has no array called 'tokens' or 'input_ids'");
}

// int32 [count, length], with no passage longer than the context.
static Tensor read_passages(Context *context, const char *path, int64_t context_length) {
    Location location = context->location;
    context->location = (Location){0};
    Bytes content = file_map(context, path);
    context->location.file = path;
    Tensor tokens = tokens_in(context, content);
    Type type = type_of_tensor(&tokens);
    int64_t count = tensor_count(&tokens), given = tokens.rank ? tokens.sizes[tokens.rank - 1] : 0;
    REQUIRE(context, given > 1 && count, "a passage needs at least two tokens");
    REQUIRE(context, element_is_integer(tokens.element),
            "the tokens must be integers, as one long text or a row for each passage, not %s",
            type_text(context, &type));
    for (int64_t i = 0; i < count; i++)
        REQUIRE(context, tensor_real(&tokens, i) >= 0 && tensor_real(&tokens, i) <= INT32_MAX,
                "%.0f is no token", tensor_real(&tokens, i));
    int64_t length =
        MINIMUM(MINIMUM(given, context_length), given == count ? USUAL_PASSAGE : given);
    tokens = tensor_reshaped(context, &tokens, 2, (int64_t[]){count / given, given});
    tokens = tensor_sliced(&tokens, 1, 0, given / length * length, 1);
    tokens = tensor_converted(context, &tokens, ELEMENT_INT32);
    tokens =
        tensor_reshaped(context, &tokens, 2, (int64_t[]){tensor_count(&tokens) / length, length});
    buffer_retain(tokens.buffer);
    context->location = location;
    return tokens;
}

// The flags that change the interface are for the other signatures.
static Graph *read_scoring(const Reading *given, int64_t length) {
    Context *context = given->context;
    Reading *reading = load_prepare(context, given->options, given->path, given->format);
    reading->signature = given->scoring_signature;
    reading->shapes.count = reading->fixed.count = reading->carries.count = reading->outputs.count =
        reading->inputs.count = 0;
    PUSH(context->arena, reading->shapes, (ShapeRequest){NULL, SIZES(1, length)});
    return load_graph(reading);
}

const DecoderWeights *decoder_weights_as_requested(const Request *request, const Reading *reading) {
    Context *context = reading->context;
    const QuantizeRequest *quantize = request->quantize;
    if (!reading->scoring_signature || !quantize)
        return NULL;
    if (quantize->mode != MODE_INT4_WEIGHTS && quantize->mode != MODE_INT8_WEIGHTS) {
        if (request->calibration && reading->is_one_of_all)
            fail_usage(context, "a decoder is calibrated only for int4-weights and int8-weights; "
                                "leave out --calibrate");
        return NULL;
    }
    if (!isnan(quantize->least_snr))
        fail_usage(
            context,
            "--min-snr doesn't apply to a decoder; --calibrate and --keep-float improve one");
    DecoderWeights *weights = NEW(context->arena, DecoderWeights);
    *weights = (DecoderWeights){quantize, .sensitive = reading->sensitive_weights,
                                .is_measured = request->verifies || request->calibration};
    if (request->calibration)
        weights->passages = read_passages(context, request->calibration, reading->context_length);
    weights->scoring = read_scoring(
        reading, request->calibration ? weights->passages.sizes[1]
                                      : MINIMUM(MADE_UP_PASSAGE, reading->context_length));
    decoder_round(weights);
    return weights;
}

void report_decoder_weights(Command *command, const DecoderWeights *weights) {
    Context *context = command->context;
    Report *report = &command->report;
    const char *mode = quantize_mode_names[weights->request->mode];
    report_open(report, "quantization", '{');
    report_string(report, "mode", mode);
    report_number(report, "weight_bytes_before", weights->float_bytes);
    report_number(report, "weight_bytes", round(weights->stored_bytes));
    report_number(report, "matrices", (double)weights->matrix_count);
    report_number(report, "matrices_in_8_bits", (double)weights->byte_matrix_count);
    report_number(report, "calibration_tokens", (double)weights->calibrating_tokens);
    report_number(report, "measured_tokens", (double)weights->measuring_tokens);
    report_flag(report, "generated_samples", !weights->passages.element);
    report_open(report, "outputs", '[');
    if (weights->is_measured) {
        report_open(report, NULL, '{');
        report_string(report, "name", weights->scoring->output_names.items[0]);
        report_snr(report, weights->cost.snr);
        report_number(report, "top1_agreement", weights->cost.agreement);
        report_number(report, "divergence", weights->divergence);
        report_close(report, '}');
    }
    report_close(report, ']');
    report_close(report, '}');

    Text method = {.arena = context->arena};
    if (weights->request->mode == MODE_INT4_WEIGHTS)
        text_format(&method, ", %zu of %zu matrices in 8 bits", weights->byte_matrix_count,
                    weights->matrix_count);
    if (weights->calibrating_tokens)
        text_format(&method, ", compensated on %lld tokens",
                    (long long)weights->calibrating_tokens);
    report_line(report, "quantized", "%s, weights %s -> %s%s", mode,
                report_amount(context, weights->float_bytes, "B"),
                report_amount(context, weights->stored_bytes, "B"), text_string(&method));
    if (weights->is_measured)
        report_line(report, "cost", "divergence %.3g, top-1 agreement %.1f%%, on %lld %s",
                    weights->divergence, 100 * weights->cost.agreement,
                    (long long)weights->measuring_tokens,
                    !weights->passages.element
                        ? "random tokens; --calibrate gives truer figures and better weights"
                    : weights->passages.sizes[0] > 1 ? "other tokens"
                                                     : "tokens, the same ones");
}

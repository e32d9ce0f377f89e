#include "commands/quantization.h"

#include "commands/inputs.h"
#include "commands/weights.h"
#include "passes/legalize/quantized.h"
#include "verify/difference.h"

#include <math.h>

enum { MOST_LAYERS_SHOWN = 3, MOST_LAYERS_LISTED = 10 };

static Samples choose_samples(const Request *request, const Graph *source) {
    Context *context = source->context;
    if (!request->calibration)
        return request->data ? samples_of_inputs(source, given_inputs(source, request, NULL))
                             : samples_generated(source);
    const Images *images = &request->pipeline.interface.images;
    Samples samples = samples_open(source, request->calibration, images);
    if (folder_exists(context, request->calibration) && !images->taken.count &&
        !image_scaling(images, source->inputs.items[0]).is_given)
        notice(context, "the images went in as RGB from 0 to 255; if the model expects "
                        "otherwise, give --mean, --std or --bgr");
    return samples;
}

// Their Cast counted among the layers in float.
static void keep_pixels_integer(Graph *graph, const Images *images, Strings *float_layers) {
    graph_keep_pixels_integer(graph, images);
    size_t count = 0;
    FOR_EACH (const char *, name, *float_layers)
        if (!strings_have(images->names, name))
            float_layers->items[count++] = name;
    float_layers->count = count;
}

Graph *quantize_as_requested(const Request *request, const Graph *source, Quantizing *quantizing) {
    Context *context = source->context;
    Pipeline pipeline = request->pipeline;
    QuantizeRequest *quantize = &quantizing->request;
    *quantizing =
        (Quantizing){*request->quantize, .float_bytes = weight_sizes(source, false).bytes};
    Graph *graph = graph_clone(source);
    if (pipeline.dequantizes) {
        graph_dequantize(graph, INTERFACE_FLOAT, false);
        source = graph_clone(graph);
    }
    REQUIRE(context, !graph_has_quantized_activations(graph),
            "the model is quantized already; add --dequantize to quantize it anew");
    FOR_EACH_ITEM (const StatePiece, piece, graph->state)
        REQUIRE(context, !piece->is_shared || !mode_is_integer(quantize->mode),
                "it shares the state '%s' with another signature, so its own calls don't show the "
                "ranges that %s needs; int8-weights and fp16 need none",
                piece->name, quantize_mode_names[quantize->mode]);
    Samples *samples = NEW(context->arena, Samples);
    *samples = choose_samples(request, source);
    REQUIRE(context, samples->count || isnan(quantize->least_snr),
            "--min-snr needs inputs that the model accepts: give --calibrate");
    quantize->samples = samples;
    quantize->dump = pipeline.dump;

    pipeline_run(&pipeline, graph, STAGE_INTERFACE | STAGE_SIMPLIFY);
    samples->orders = pipeline.interface_orders;
    graph = graph_quantize(graph, quantize, &quantizing->cost);
    if (quantize->interface != ELEMENT_FLOAT32)
        graph_set_interface_storage(graph, quantize->interface);
    if (mode_is_integer(quantize->mode))
        keep_pixels_integer(graph, &pipeline.interface.images, &quantizing->cost.float_layers);
    graph_narrow_state(graph, quantize->interface != ELEMENT_FLOAT32);
    pipeline_dump(&pipeline, graph, "quantize");
    return graph;
}

const Tensor *quantizing_inputs(const Quantizing *quantizing, const Graph *quantized) {
    const Samples *samples = quantizing->request.samples;
    if (samples->is_generated)
        return NULL;
    Tensor *inputs = samples_load(samples, 0);
    for (size_t i = 0; i < graph_own_input_count(quantized); i++) {
        inputs[i] = numbers_stored_as(quantized->context, (Numbers){inputs[i]},
                                      &quantized->inputs.items[i]->type);
        buffer_retain(inputs[i].buffer);
    }
    return inputs;
}

static const char *snr_text(Context *context, double snr) {
    if (isfinite(snr))
        return string_format(context->arena, "%.1f dB", snr);
    return snr > 0 ? "exact" : "not finite";
}

void report_snr(Report *report, double snr) {
    const double beyond_any = 999;
    report_number(report, "snr", isinf(snr) ? copysign(beyond_any, snr) : snr);
}

static void report_names(Command *command, const char *key, const char *label,
                         const Strings *names) {
    Report *report = &command->report;
    report_open(report, key, '[');
    for (size_t i = 0; i < names->count; i++)
        report_string(report, NULL, names->items[i]);
    report_close(report, ']');
    if (names->count)
        report_line(report, label, "%zu layer%s: %s", names->count, names->count > 1 ? "s" : "",
                    string_join(command->context->arena, names->items, names->count));
}

static void report_method(Command *command, const Quantizing *quantizing, double bytes) {
    Context *context = command->context;
    Report *report = &command->report;
    const QuantizationCost *cost = &quantizing->cost;
    const QuantizeRequest *request = &quantizing->request;
    bool has_ranges = mode_is_integer(request->mode);
    report_string(report, "mode", quantize_mode_names[request->mode]);
    report_number(report, "weight_bytes_before", round(quantizing->float_bytes));
    report_number(report, "weight_bytes", round(bytes));
    report_string(report, "ranges", has_ranges ? range_method_names[cost->ranges] : NULL);
    report_flag(report, "equalized", cost->is_equalized);
    report_flag(report, "bias_corrected", cost->has_corrected_biases);
    report_line(
        report, "quantized", "%s, weights %s -> %s%s%s%s%s%s", quantize_mode_names[request->mode],
        report_amount(context, quantizing->float_bytes, "B"), report_amount(context, bytes, "B"),
        has_ranges ? ", " : "", has_ranges ? range_method_names[cost->ranges] : "",
        has_ranges ? " ranges" : "", cost->is_equalized ? ", equalized" : "",
        cost->has_corrected_biases ? ", biases corrected" : "");
}

static void report_outputs(Command *command, const Quantizing *quantizing, const Graph *graph) {
    Context *context = command->context;
    Report *report = &command->report;
    const QuantizationCost *cost = &quantizing->cost;
    const Samples *samples = quantizing->request.samples;
    report_number(report, "samples", (double)samples->count);
    report_number(report, "measured_samples", (double)cost->sample_count);
    report_flag(report, "generated_samples", samples->is_generated);
    if (!samples->count)
        report_line(report, "cost",
                    "unknown, as the model fails on generated input; give --calibrate");
    else if (samples->is_generated)
        report_line(report, "cost", "on generated input; --calibrate gives truer figures");
    else
        report_line(report, "cost", "on %zu of %zu sample%s", cost->sample_count, samples->count,
                    samples->count > 1 ? "s" : "");
    int count = samples->count ? graph_own_output_count(graph) : 0, worst = 0;
    for (int i = 0; i < count; i++)
        worst = cost->outputs[i].snr >= cost->outputs[worst].snr ? worst : i;
    report_open(report, "outputs", '[');
    for (int i = 0; i < count; i++) {
        const OutputCost *output = &cost->outputs[i];
        report_open(report, NULL, '{');
        report_string(report, "name", graph->output_names.items[i]);
        report_snr(report, output->snr);
        report_number(report, "top1_agreement", output->agreement);
        report_close(report, '}');
        if (count > MOST_LINES && i && i != worst)
            continue;
        report_line(report, "", "%s%s: signal to noise %s%s", graph->output_names.items[i],
                    count > MOST_LINES && i == worst
                        ? string_format(context->arena, ", the worst of %d", count)
                        : "",
                    snr_text(context, output->snr),
                    isnan(output->agreement)
                        ? ""
                        : string_format(context->arena, ", top-1 agreement %.1f%%",
                                        100 * output->agreement));
    }
    report_close(report, ']');
}

static void report_layers(Command *command, const QuantizationCost *cost) {
    Report *report = &command->report;
    Text line = {.arena = command->context->arena};
    report_open(report, "worst_layers", '[');
    for (size_t i = 0; i < MINIMUM(cost->layers.count, MOST_LAYERS_LISTED); i++) {
        const LayerCost *layer = &cost->layers.items[i];
        report_open(report, NULL, '{');
        report_string(report, "name", layer->name);
        report_snr(report, layer->snr);
        report_close(report, '}');
        if (i < MOST_LAYERS_SHOWN)
            text_format(&line, "%s%s (%s)", i ? ", " : "", layer->name,
                        snr_text(command->context, layer->snr));
    }
    report_close(report, ']');
    if (line.size)
        report_line(report, "noisiest", "%s", text_string(&line));
}

void report_quantization(Command *command, const Quantizing *quantizing, const Graph *fitted,
                         int64_t weight_bytes) {
    const QuantizationCost *cost = &quantizing->cost;
    report_open(&command->report, "quantization", '{');
    report_method(command, quantizing,
                  weight_bytes ? (double)weight_bytes : weight_sizes(fitted, true).bytes);
    report_outputs(command, quantizing, fitted);
    report_layers(command, cost);
    report_names(command, "spared", "spared", &cost->spared);
    report_names(command, "float_layers", "in float", &cost->float_layers);
    report_close(&command->report, '}');
    if (cost->falls_short && isnan(quantizing->request.least_snr))
        command->mismatch = string_format(
            command->context->arena,
            "in %s the model's numbers are not finite, or less than %d dB above their noise. "
            "Nothing was written; try int8-weights or fp16, or accept the noise with a lower "
            "--min-snr",
            quantize_mode_names[quantizing->request.mode], LEAST_USEFUL_SNR);
    else if (cost->falls_short)
        command->mismatch = string_format(
            command->context->arena,
            "no choice of layers reaches --min-snr %g in %s, short of leaving all of them float. "
            "Nothing was written; lower the figure, or try a mode with more bits",
            quantizing->request.least_snr, quantize_mode_names[quantizing->request.mode]);
}

#include "passes/pipeline.h"

#include "ir/print.h"
#include "ops/validate.h"
#include "passes/layout/layout.h"
#include "passes/legalize/names.h"
#include "passes/legalize/quantized.h"
#include "passes/simplify/simplify.h"
#include "quantize/quantize.h"

void pipeline_finish_stage(const Pipeline *pipeline, const Graph *graph, const char *stage) {
    progress(pipeline->context, stage, 1);
    if (!pipeline->dump)
        return;
    Text text = {.arena = arena_create(pipeline->context)};
    text_format(&text, "# after %s\n", stage);
    graph_print(&text, graph, NULL);
    output_write(pipeline->dump, text.data, text.size);
    arena_destroy(text.arena);
    graph_validate(graph);
}

// A model's accuracy may depend on its rounding, so that goes only on request or if it must.
static void dequantize_if_needed(const Pipeline *pipeline, Graph *graph) {
    const Target *target = pipeline->target;
    bool is_asked = option_text(pipeline->options, "dequantize");
    if (!is_asked && (!target || target->quantized_form != QUANTIZED_NEVER))
        return;
    bool keeps_rounding = !is_asked && target->has_operator(target, OP_FAKE_QUANTIZE);
    if (!graph_dequantize(graph, INTERFACE_AS_STORED, keeps_rounding))
        return;
    notice(pipeline->context, "the model was dequantized: %s",
           graph_count_nodes(graph, OP_FAKE_QUANTIZE)
               ? "its weights are floats, and its activations are still rounded, in a way that "
                 "lets gradients through; --dequantize drops that too"
               : "it no longer rounds to integers, and is checked against a source that doesn't "
                 "either");
}

static Element interface_element(const Pipeline *pipeline) {
    static const char *const words[] = {"float", "int8", "uint8", NULL};
    static const Element elements[] = {ELEMENT_FLOAT32, ELEMENT_INT8, ELEMENT_UINT8};
    int choice = option_choice(pipeline->context, pipeline->options, "io-type", words, -1);
    if (choice >= 0)
        return elements[choice];
    const Hardware *hardware = pipeline->target ? pipeline->target->hardware : NULL;
    const char *mode = option_text(pipeline->options, "quantize");
    bool needs_bytes = hardware && hardware->needs_integers && mode && string_equal(mode, "int8");
    return needs_bytes ? ELEMENT_INT8 : ELEMENT_NONE;
}

void pipeline_start(Pipeline *pipeline, Graph *graph) {
    const Format *writer = pipeline->writer;
    pipeline->target = writer->target ? writer->target(pipeline->context, pipeline->options) : NULL;
    if (pipeline->target && option_text(pipeline->options, "narrow")) {
        Target *lenient = COPY_ARRAY(pipeline->context->arena, Target, pipeline->target, 1);
        lenient->has_narrowed = NEW(pipeline->context->arena, bool);
        pipeline->target = lenient;
    }
    pipeline->has_started = true;
    pipeline_finish_stage(pipeline, graph, "reading");
    pipeline->interface = interface_element(pipeline);
    if (pipeline->interface && !option_text(pipeline->options, "quantize"))
        graph_set_interface_storage(graph, pipeline->interface);
    dequantize_if_needed(pipeline, graph);
}

void pipeline_simplify(Pipeline *pipeline, Graph *graph) {
    enum { KEEP, NHWC, NCHW };
    static const char *const layouts[] = {"keep", "nhwc", "nchw", NULL};
    Context *context = pipeline->context;
    const Options *options = pipeline->options;
    int layout = option_choice(context, options, "io-layout", layouts, KEEP);
    if (!pipeline->has_started)
        pipeline_start(pipeline, graph);
    const Target *target = pipeline->target;
    if (option_text(options, "dequantize"))
        graph_dequantize(graph, INTERFACE_FLOAT, false);
    if (layout != KEEP)
        pipeline->interface_orders = graph_set_interface_layout(graph, layout == NHWC);
    // A format without a target holds any graph, and so loses nothing that training needs.
    graph_simplify(graph, !target || target->is_trainable);
    pipeline_finish_stage(pipeline, graph, "simplifying");
    pipeline->has_simplified = true;
}

void pipeline_run(Pipeline *pipeline, Graph *graph) {
    if (!pipeline->has_simplified)
        pipeline_simplify(pipeline, graph);
    const Target *target = pipeline->target;
    if (target) {
        if (target->quantized_form == QUANTIZED_NODES)
            graph_join_quantized(graph);
        graph_fit(graph, target);
        pipeline_finish_stage(pipeline, graph, "fitting");
    }
    graph_assign_names(graph, !target || target->lets_inputs_through);
}

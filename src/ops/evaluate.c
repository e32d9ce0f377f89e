// What happens around every evaluation: conversions, scratch memory and the way by decomposition.
#include "ops/rule.h"

typedef struct Scratch {
    VECTOR(Buffer *) buffers;
    Tensor *staged; // for each result, its real numbers if they still have to be stored
} Scratch;

// Keeps the tensor's buffer until the evaluation ends, and no longer.
static Tensor hold(Evaluation *evaluation, Tensor tensor) {
    PUSH(evaluation->arena, evaluation->scratch->buffers, tensor.buffer);
    buffer_retain(tensor.buffer);
    return tensor;
}

static Tensor scratch_like(Evaluation *evaluation, const Tensor *like, Element element) {
    return hold(evaluation, tensor_allocate(evaluation->context, element, like->rank, like->sizes));
}

void *evaluation_scratch(Evaluation *evaluation, size_t count, size_t size) {
    int64_t bytes = checked_multiply(evaluation->context, (int64_t)count, (int64_t)size);
    Tensor memory = scratch_like(evaluation, &(Tensor){.rank = 1, .sizes = {bytes}}, ELEMENT_UINT8);
    return tensor_memory(&memory);
}

void evaluation_decode_operands(Evaluation *evaluation) {
    for (int i = 0; i < evaluation->input_count; i++) {
        if (!evaluation->inputs[i] || !evaluation->inputs[i]->encoded)
            continue;
        Tensor decoded =
            hold(evaluation, tensor_decoded(evaluation->context, evaluation->inputs[i]));
        evaluation->inputs[i] = COPY_ARRAY(evaluation->arena, Tensor, &decoded, 1);
    }
}

Tensor evaluation_view(Evaluation *evaluation, int index, Element element) {
    Tensor view = *evaluation->inputs[index];
    const Quantization *quantization = evaluation->input_types[index]->quantization;
    if (quantization) {
        Tensor reals = scratch_like(evaluation, &view, ELEMENT_FLOAT32);
        dequantize_to(evaluation->context, &view, quantization, tensor_memory(&reals));
        view = reals;
    }
    if (view.element == element && !view.encoded)
        return view;
    return hold(evaluation, tensor_converted(evaluation->context, &view, element));
}

const void *evaluation_input(Evaluation *evaluation, int index, Element element) {
    if (index >= evaluation->input_count || !evaluation->inputs[index])
        return NULL;
    Tensor view = evaluation_view(evaluation, index, element);
    return hold(evaluation, tensor_converted(evaluation->context, &view, element)).data;
}

Tensor evaluation_operand_as_result(Evaluation *evaluation, int index) {
    const Type *result = &evaluation->output_types[0];
    const Quantization *from = evaluation->input_types[index]->quantization;
    const Quantization *to = result->quantization;
    // Scales along an axis are only ever the operand's own, moved with it.
    if (quantization_equal(from, to) || (from && to && from->axis >= 0 && to->axis >= 0))
        return *evaluation->inputs[index];
    if (!to)
        return evaluation_view(evaluation, index, result->element);
    REQUIRE(evaluation->context, to->axis < 0, "it can't give a result with a scale per channel");
    Tensor stored = scratch_like(evaluation, evaluation->inputs[index], result->element);
    quantize_to(evaluation_input(evaluation, index, ELEMENT_FLOAT32), to, &stored);
    return stored;
}

Tensor *evaluation_stored_output(Evaluation *evaluation, int index) {
    Tensor *output = &evaluation->outputs[index];
    if (!output->data && !output->encoded)
        *output = scratch_like(evaluation, output, output->element);
    return output;
}

void *evaluation_output(Evaluation *evaluation, int index, Element element) {
    const Tensor *output = &evaluation->outputs[index];
    if (element == output->element && !evaluation->output_types[index].quantization)
        return tensor_memory(evaluation_stored_output(evaluation, index));
    evaluation->scratch->staged[index] = scratch_like(evaluation, output, element);
    return tensor_memory(&evaluation->scratch->staged[index]);
}

static void store_result(Evaluation *evaluation, int index) {
    const Tensor *reals = &evaluation->scratch->staged[index];
    const Type *type = &evaluation->output_types[index];
    if (!reals->data) {
        evaluation_stored_output(evaluation, index);
        return;
    }
    Tensor plain =
        hold(evaluation, tensor_converted(evaluation->context, reals, type_real_element(type)));
    if (type->quantization)
        quantize_to(plain.data, type->quantization, evaluation_stored_output(evaluation, index));
    else
        evaluation->outputs[index] = plain;
}

// Builds the decomposition on the operands as constants, so that the builder folds it away.
static void evaluate_by_decomposition(Evaluation *evaluation) {
    Context *context = evaluation->context;
    Builder builder = builder_for(graph_create(context));
    builder.folds_everything = true;
    Value **operands = NEW_ARRAY(evaluation->arena, Value *, evaluation->input_count);
    for (int i = 0; i < evaluation->input_count; i++) {
        if (!evaluation->inputs[i])
            continue;
        Tensor reals =
            evaluation_view(evaluation, i, type_real_element(evaluation->input_types[i]));
        operands[i] = build_constant(&builder, &reals);
    }
    Type *types = NEW_ARRAY(evaluation->arena, Type, evaluation->output_count);
    for (int i = 0; i < evaluation->output_count; i++)
        types[i] = (Type){type_real_element(&evaluation->output_types[i]),
                          evaluation->output_types[i].shape};
    builder.before =
        graph_insert_node(builder.graph, NULL, evaluation->op, evaluation->attributes, operands,
                          evaluation->input_count, types, evaluation->output_count);
    const OperatorRule *rule = operator_rule(evaluation->op);
    Value *results = rule->decompose ? rule->decompose(&builder, builder.before) : NULL;
    for (int i = 0; i < evaluation->output_count; i++) {
        const Value *result = value_item(results, i);
        REQUIRE(context, result && result->constant && type_equal(&result->type, &types[i]),
                "nnferry can't compute this %s", operators[evaluation->op].name);
        evaluation->scratch->staged[i] = hold(evaluation, *result->constant);
    }
    graph_sweep(builder.graph);
}

// Gives the results their elements and known sizes. Returns whether there is anything to compute.
static bool describe_results(Evaluation *evaluation) {
    // A scatter into nothing still has indices to reject.
    bool scatters = operator_scatters(evaluation->op);
    bool has_work = operator_has(evaluation->op, DEFINES_SYMBOLS) ||
                    (scatters && tensor_count(evaluation->inputs[2]));
    for (int i = 0; i < evaluation->output_count; i++) {
        const Type *type = &evaluation->output_types[i];
        Tensor *output = &evaluation->outputs[i];
        *output = (Tensor){type->element, type->shape.rank};
        for (int axis = 0; axis < output->rank; axis++)
            if (dim_is_known(type->shape.dims[axis]))
                output->sizes[axis] = dim_value(type->shape.dims[axis]);
        has_work |= tensor_count(output) > 0;
    }
    return has_work;
}

int evaluate_prepared(Arena *arena, const NodeSpec *spec, const Type *const *types,
                      const Tensor *const *inputs, Buffer **prepared, Tensor **results) {
    const Type **sized = NEW_ARRAY(arena, const Type *, spec->input_count);
    for (int i = 0; i < spec->input_count; i++) {
        if (!inputs[i])
            continue;
        Type type = type_of_tensor(inputs[i]);
        type.quantization = types[i]->quantization;
        if (type.quantization)
            type_check(arena_context(arena), &type);
        sized[i] = COPY_ARRAY(arena, Type, &type, 1);
    }
    Inference inference = infer_node(arena, spec, sized);
    int count = (int)inference.outputs.count;
    Scratch scratch = {.staged = NEW_ARRAY(arena, Tensor, count)};
    Evaluation evaluation = {.context = inference.context,
                             .op = spec->op,
                             .attributes = &inference.attributes,
                             .input_count = spec->input_count,
                             .output_count = count,
                             .inputs = COPY_ARRAY(arena, const Tensor *, inputs, spec->input_count),
                             .input_types = sized,
                             .outputs = NEW_ARRAY(arena, Tensor, count),
                             .output_types = inference.outputs.items,
                             .arena = arena,
                             .scratch = &scratch,
                             .prepared = prepared};
    const OperatorRule *rule = operator_rule(spec->op);
    if (!rule->takes_encoded)
        evaluation_decode_operands(&evaluation);
    if (describe_results(&evaluation))
        (rule->evaluate ? rule->evaluate : evaluate_by_decomposition)(&evaluation);
    for (int i = 0; i < count; i++) {
        store_result(&evaluation, i);
        buffer_retain(evaluation.outputs[i].buffer);
    }
    for (size_t i = 0; i < scratch.buffers.count; i++)
        buffer_release(scratch.buffers.items[i]);
    *results = evaluation.outputs;
    return count;
}

int evaluate_node(Arena *arena, const NodeSpec *spec, const Type *const *types,
                  const Tensor *const *inputs, Tensor **results) {
    return evaluate_prepared(arena, spec, types, inputs, NULL, results);
}

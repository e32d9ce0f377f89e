// Making constants, and folding nodes into them.
#include "build/fold.h"
#include "build/shorthand.h"

enum {
    // A result may outgrow its operands up to this size.
    SMALL_RESULT_BYTES = 1 << 20,
    // Weights of more elements stay as narrow as they were stored.
    FEW_WEIGHTS = 4,
    LONGEST_UNFOLDED_CHAIN = 4,
};

Value *build_constant(Builder *builder, const Tensor *tensor) {
    return graph_add_constant(builder->graph, tensor, NULL);
}

Value *build_quantized_constant(Builder *builder, const Tensor *tensor,
                                const Quantization *quantization) {
    return graph_add_constant(builder->graph, tensor, quantization);
}

static Value *build_converted_copy(Builder *builder, Element element, const Shape *shape,
                                   Element given, const void *data) {
    int64_t sizes[MAX_RANK];
    shape_required(builder->context, shape, sizes, "the size of a constant");
    type_check(builder->context, &(Type){element, *shape});
    Tensor tensor = tensor_allocate(builder->context, element, shape->rank, sizes);
    element_convert(element, tensor_memory(&tensor), given, data, (size_t)tensor_count(&tensor));
    return build_constant(builder, &tensor);
}

Value *build_scalar(Builder *builder, Element element, double real) {
    return build_converted_copy(builder, element, &(Shape){0}, ELEMENT_FLOAT64, &real);
}

Value *build_integers(Builder *builder, Element element, const Shape *shape, const int64_t *data) {
    return build_converted_copy(builder, element, shape, ELEMENT_INT64, data);
}

Value *build_floats(Builder *builder, Element element, const Shape *shape, const float *data) {
    return build_converted_copy(builder, element, shape, ELEMENT_FLOAT32, data);
}

Value *build_reals(Builder *builder, Element element, const Shape *shape, const double *data) {
    return build_converted_copy(builder, element, shape, ELEMENT_FLOAT64, data);
}

Value *build_scalar_like(Builder *builder, const Value *like, double real) {
    return build_scalar(builder, type_real_element(&like->type), real);
}

Value *build_filled(Builder *builder, Element element, const Shape *shape, double real) {
    return BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = *shape),
                      build_scalar(builder, element, real));
}

// A quantized bias is as wide as a float, but integer kernels need it as it is stored.
static bool widens_weights(Operator op, const Value *operand, const Type *result) {
    if (op == OP_DEQUANTIZE)
        return operand->constant && value_rank(operand) > 0;
    bool is_wider = element_size(result->element) > element_size(operand->type.element);
    return operand->constant && is_wider && tensor_count(operand->constant) > FEW_WEIGHTS &&
           op == OP_CAST && element_is_float(operand->type.element) &&
           element_is_float(result->element);
}

static bool is_worth_folding(const Inference *inference) {
    const NodeSpec *spec = inference->spec;
    if (spec->input_count && widens_weights(spec->op, spec->inputs[0], inference->outputs.items))
        return false;
    double given = 0, made = 0;
    for (int i = 0; i < spec->input_count; i++)
        given += spec->inputs[i] ? (double)tensor_bytes(spec->inputs[i]->constant) : 0;
    FOR_EACH_ITEM (const Type, type, inference->outputs) {
        Dim count = shape_count(inference->context, &type->shape);
        made += dim_is_known(count) ? (double)dim_value(count) * (double)element_size(type->element)
                                    : 0;
    }
    return made <= MAXIMUM(given, SMALL_RESULT_BYTES);
}

// Rearranging weights that are stored narrow is done on what is stored, where it costs nothing.
static Value *fold_under_widening(Builder *builder, const Inference *inference) {
    const NodeSpec *spec = inference->spec;
    if (spec->op != OP_TRANSPOSE && spec->op != OP_RESHAPE && spec->op != OP_SLICE)
        return NULL;
    const Node *widening = spec->inputs[0]->producer;
    if (!widening || !widening->input_count || spec->quantization ||
        !widens_weights(widening->op, node_input(widening, 0), &spec->inputs[0]->type))
        return NULL;
    Value *stored = node_input(widening, 0);
    NodeSpec moved = *spec;
    moved.inputs = &stored;
    Inference trial = infer_node(inference->arena, &moved, (const Type *[]){&stored->type});
    if (trial.outputs.items[0].element != stored->type.element)
        return NULL;
    return build_like(builder, widening, NULL, build_node(builder, &moved));
}

Value *fold_constants(Builder *builder, const Inference *inference) {
    NodeSpec spec = *inference->spec;
    Attributes attributes = inference->attributes;
    if (operator_has(spec.op, DEFINES_SYMBOLS))
        attributes.count = dim_of(0);
    spec.attributes = &attributes;
    if (!attributes_are_known(&attributes, operators[spec.op].attributes))
        return NULL;
    for (int i = 0; i < spec.input_count; i++)
        if (spec.inputs[i] && !spec.inputs[i]->constant)
            return fold_under_widening(builder, inference);
    if (!builder->folds_everything && !is_worth_folding(inference))
        return NULL;

    const Type **types = NEW_ARRAY(inference->arena, const Type *, spec.input_count);
    const Tensor **tensors = NEW_ARRAY(inference->arena, const Tensor *, spec.input_count);
    for (int i = 0; i < spec.input_count; i++) {
        types[i] = spec.inputs[i] ? &spec.inputs[i]->type : NULL;
        tensors[i] = spec.inputs[i] ? spec.inputs[i]->constant : NULL;
    }
    Tensor *results;
    int count = evaluate_node(inference->arena, &spec, types, tensors, &results);
    Value **constants = NEW_ARRAY(inference->arena, Value *, count);
    for (int i = 0; i < count; i++) {
        constants[i] = build_quantized_constant(builder, &results[i],
                                                inference->outputs.items[i].quantization);
        buffer_release(results[i].buffer);
    }
    return value_bundle(builder->context, constants, count);
}

// The constant at the start of a chain of nodes that were left unfolded, or NULL.
static const Value *unfolded_source(const Value *value) {
    for (int i = 0; value && !value->constant && i < LONGEST_UNFOLDED_CHAIN; i++) {
        const Node *node = value->producer;
        bool is_link =
            node &&
            (node->op == OP_CAST || node->op == OP_DEQUANTIZE || node->op == OP_EXPAND ||
             node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_SLICE) &&
            node_is_static(node);
        value = is_link ? node_input(node, 0) : NULL;
    }
    return value && value->constant ? value : NULL;
}

bool value_is_foldable(const Value *value) {
    return unfolded_source(value) != NULL;
}

static Value *refold(Builder *eager, Value *value) {
    if (value->constant)
        return builder_capture(eager, value);
    return build_like(eager, value->producer, NULL, refold(eager, node_input(value->producer, 0)));
}

Value *build_folded(Builder *builder, Value *value) {
    if (!value_is_foldable(value))
        return NULL;
    Builder eager = builder_for(builder->graph);
    eager.folds_everything = true;
    return build_dequantize(&eager, refold(&eager, value));
}

bool value_is_uniform(const Value *value, double *real) {
    if (value_made_by(value, OP_EXPAND))
        value = node_input(value->producer, 0);
    const Tensor *tensor = value ? value->constant : NULL;
    const Quantization *quantization = tensor ? value->type.quantization : NULL;
    if (!tensor || !tensor_count(tensor) || (quantization && quantization->count > 1))
        return false;
    Tensor distinct = *tensor;
    for (int i = 0; i < distinct.rank; i++)
        if (!distinct.strides[i])
            distinct.sizes[i] = 1;
    *real = tensor_real(tensor, 0);
    for (int64_t i = tensor_count(&distinct); i-- > 1;)
        if (tensor_real(&distinct, i) != *real)
            return false;
    if (quantization)
        *real = (*real - quantization->zero_points[0]) * quantization->scales[0];
    return true;
}

// What happens around every shape rule.
#include "ops/rule.h"

const OperatorRule *operator_rule(Operator op) {
    static const OperatorRule *const rules[OP_COUNT] = {
#define OPERATOR(constant, name, fewest, most, rule, ...) &rule,
#include "ir/operators.def"
#undef OPERATOR
    };
    return rules[op];
}

void infer_output(Inference *inference, Element element, Shape shape) {
    PUSH(inference->arena, inference->outputs, (Type){element, shape});
}

Element infer_shared_element(Inference *inference, int first, int end) {
    Element shared = ELEMENT_NONE;
    for (int i = first; i < end && i < inference->input_count; i++) {
        const Type *type = inference->inputs[i];
        if (!type)
            continue;
        REQUIRE(inference->context, !shared || type->element == shared,
                "the operands must have one type, but there are %s and %s", element_name(shared),
                element_name(type->element));
        shared = type->element;
    }
    return shared;
}

void infer_require_float(Inference *inference, int input, const char *what) {
    const Type *type = inference->inputs[input];
    REQUIRE(inference->context, !type || element_is_float(type->element),
            "%s must hold floats, but holds %s", what, element_name(type->element));
}

void infer_require_integer(Inference *inference, int input, const char *what) {
    const Type *type = inference->inputs[input];
    REQUIRE(inference->context, !type || element_is_integer(type->element),
            "%s must hold integers, but holds %s", what, element_name(type->element));
}

void infer_require_rank(Inference *inference, int input, int lowest, int highest,
                        const char *what) {
    const Type *type = inference->inputs[input];
    if (!type || (type->shape.rank >= lowest && type->shape.rank <= highest))
        return;
    bool is_low = type->shape.rank < lowest;
    const char *bound = is_low ? "at least " : "at most ";
    fail(inference->context, "%s must have %s%d axes, but has the shape %s", what,
         lowest == highest ? "" : bound, is_low ? lowest : highest,
         shape_text(inference->context, &type->shape));
}

Dim infer_same(Inference *inference, Dim a, Dim b, const char *what) {
    Context *context = inference->context;
    REQUIRE(context, dim_equal(a, b) || !dim_is_known(a) || !dim_is_known(b),
            "%s don't agree: %s and %s", what, dim_text(context, a), dim_text(context, b));
    return dim_is_known(b) ? b : a;
}

static void check_axes(const Inference *inference) {
    bool has_axis = operator_takes(inference->op, ATTRIBUTE_axis),
         has_axes = operator_takes(inference->op, ATTRIBUTE_axes);
    if (!(has_axis || has_axes))
        return;
    int rank = inference->inputs[0]->shape.rank, axis = inference->attributes.axis;
    REQUIRE(inference->context, !has_axis || (axis >= 0 && axis < rank),
            "axis %d does not exist in a tensor of rank %d", axis, rank);
    REQUIRE(inference->context, !has_axes || inference->attributes.axes < AXIS(rank),
            "an axis does not exist in a tensor of rank %d", rank);
}

// The quantization of operand 0 as it applies to a result, or NULL if its axis is lost.
static const Quantization *kept_quantization(const Inference *inference, const Type *operand,
                                             const Type *result) {
    Context *context = inference->context;
    const Quantization *quantization = operand->quantization;
    if (!quantization || quantization->axis < 0 || operator_has(inference->op, ELEMENTWISE))
        return quantization;
    if (inference->op == OP_TRANSPOSE)
        return quantization_permuted(context, quantization, &operand->shape,
                                     inference->attributes.permutation);
    if (quantization->block_size || (inference->op != OP_RESHAPE && inference->op != OP_SLICE))
        return NULL;
    Quantization moved = *quantization;
    if (inference->op == OP_RESHAPE) {
        moved.axis = shape_reshaped_axis(context, &operand->shape, &result->shape, moved.axis);
        return moved.axis < 0 ? NULL : COPY_ARRAY(context->arena, Quantization, &moved, 1);
    }
    Dim start = inference->attributes.starts.dims[moved.axis];
    Dim size = result->shape.dims[moved.axis];
    if (!dim_is_known(start) || !dim_is_known(size) || dim_is(size, 0) ||
        !dim_is(inference->attributes.steps.dims[moved.axis], 1))
        return NULL;
    moved.count = (size_t)dim_value(size);
    moved.scales += dim_value(start);
    moved.zero_points += dim_value(start);
    return quantization_create(context, &moved);
}

static void quantize_results(Inference *inference, const Type *const *types) {
    FOR_EACH_ITEM (Type, result, inference->outputs) {
        if (result->element != ELEMENT_FLOAT32)
            continue;
        result->quantization = inference->spec->quantization;
        int first = operator_rule(inference->op)->first_continued;
        int continued = first + (int)(result - inference->outputs.items) - 1;
        if (first && continued >= first && continued < inference->input_count && types[continued] &&
            types[continued]->quantization)
            result->quantization = types[continued]->quantization;
        if (!result->quantization && operator_has(inference->op, KEEPS_QUANTIZATION))
            result->quantization = kept_quantization(inference, types[0], result);
        if (result->quantization)
            result->element = result->quantization->storage;
    }
}

Inference infer_node(Arena *arena, const NodeSpec *spec, const Type *const *types) {
    const OperatorRule *rule = operator_rule(spec->op);
    Inference inference = {.context = arena_context(arena),
                           .op = spec->op,
                           .inputs = COPY_ARRAY(arena, const Type *, types, spec->input_count),
                           .input_count = spec->input_count,
                           .spec = spec,
                           .arena = arena};
    if (spec->attributes)
        inference.attributes = *spec->attributes;
    for (int i = 0; i < spec->input_count && !rule->sees_storage; i++)
        if (types[i] && types[i]->quantization)
            inference.inputs[i] =
                COPY_ARRAY(arena, Type, &((Type){ELEMENT_FLOAT32, types[i]->shape}), 1);
    if (!rule->checks_own_axes)
        check_axes(&inference);
    rule->infer(&inference);
    if (!rule->sees_storage)
        quantize_results(&inference, types);
    for (size_t i = 0; i < inference.outputs.count; i++)
        type_check(inference.context, &inference.outputs.items[i]);
    return inference;
}

// Operators that change how numbers are stored, or nothing at all.
#include "ops/conversion.h"

#include "base/encoding.h"
#include "build/shorthand.h"
#include "ops/ranges.h"
#include "ops/rule.h"

static void infer_cast(Inference *inference) {
    REQUIRE(inference->context, !inference->inputs[0]->quantization,
            "a quantized tensor must be dequantized before it is cast");
    infer_output(inference, inference->attributes.element, inference->inputs[0]->shape);
}

static void evaluate_conversion(Evaluation *evaluation) {
    evaluation->outputs[0] = evaluation_view(evaluation, 0, evaluation->outputs->element);
}

// Weights in bfloat16 are widened only as they are used or written.
static void evaluate_cast(Evaluation *evaluation) {
    enum { FEWEST_WEIGHTS = 1 << 14 };
    const Tensor *x = evaluation->inputs[0];
    if (x->element == ELEMENT_BFLOAT16 && evaluation->outputs->element == ELEMENT_FLOAT32 &&
        tensor_count(x) >= FEWEST_WEIGHTS)
        evaluation->outputs[0] = tensor_widened(evaluation->context, x);
    else
        evaluate_conversion(evaluation);
}

static Value *simplify_cast(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0];
    if (x->type.element == results->element)
        return x;
    const Node *earlier = value_made_by(x, OP_CAST);
    if (!earlier || !cast_can_be_skipped(earlier, results->element))
        return NULL;
    return BUILD_WITH(builder, OP_CAST, spec->attributes, node_input(earlier, 0));
}

const OperatorRule cast_rule = {.infer = infer_cast,
                                .evaluate = evaluate_cast,
                                .simplify = simplify_cast,
                                .axes = AXES_OF_ALL,
                                .sees_storage = true};

static void infer_quantize(Inference *inference) {
    const Type *x = inference->inputs[0];
    const Quantization *quantization = inference->spec->quantization;
    REQUIRE(inference->context, quantization && type_real_element(x) == ELEMENT_FLOAT32,
            "Quantize needs a quantization and a float32 or quantized operand");
    PUSH(inference->arena, inference->outputs,
         (Type){quantization->storage, x->shape, quantization});
}

static void evaluate_quantize(Evaluation *evaluation) {
    quantize_to(evaluation_input(evaluation, 0, ELEMENT_FLOAT32),
                evaluation->output_types->quantization, evaluation_stored_output(evaluation, 0));
}

static Value *simplify_quantize(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0];
    if (value_made_by(x, OP_DEQUANTIZE))
        x = node_input(x->producer, 0);
    return quantization_equal(x->type.quantization, results->quantization) ? x : NULL;
}

// The scales or the zero points, as a float32 constant that broadcasts to a tensor of `shape`.
static Value *build_parameters(Builder *builder, const Quantization *quantization,
                               const Shape *shape, Element element, const void *numbers) {
    Shape own = quantization->block_size ? *shape : shape_filled(shape->rank, 1);
    int axis = quantization->axis, block_size = MAXIMUM(quantization->block_size, 1);
    if (axis >= 0)
        own.dims[axis] = dim_ceil_divide(builder->context, shape->dims[axis], dim_of(block_size));
    int64_t sizes[MAX_RANK];
    shape_required(builder->context, &own, sizes, "the size of a quantized axis");
    Tensor tensor = tensor_borrow(builder->context, element, axis < 0 ? 0 : own.rank, sizes,
                                  (Bytes){numbers, quantization->count * sizeof(float)});
    Value *parameters = build_cast(builder, build_constant(builder, &tensor), ELEMENT_FLOAT32);
    if (block_size == 1)
        return parameters;
    Value *positions = build_iota(builder, ELEMENT_INT32, shape->dims[axis]);
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), parameters,
                      build_with_scalar(builder, OP_DIVIDE, positions, block_size));
}

static Value *build_scales(Builder *builder, const Type *type) {
    return build_parameters(builder, type->quantization, &type->shape, ELEMENT_FLOAT32,
                            type->quantization->scales);
}

static Value *build_zero_points(Builder *builder, const Type *type) {
    return build_parameters(builder, type->quantization, &type->shape, ELEMENT_INT32,
                            type->quantization->zero_points);
}

Value *build_on_steps(Builder *builder, Value *x, const Type *type, bool rounds) {
    double lowest = (double)element_lowest(type->element);
    double highest = (double)element_highest(type->element);
    Value *scales = build_scales(builder, type), *zero_points = build_zero_points(builder, type);
    x = BUILD(builder, OP_DIVIDE, x, scales);
    x = BUILD(builder, OP_MAXIMUM, x, build_scalar_with(builder, OP_SUBTRACT, lowest, zero_points));
    x = BUILD(builder, OP_MINIMUM, x,
              build_scalar_with(builder, OP_SUBTRACT, highest, zero_points));
    if (rounds)
        x = BUILD_WITH(
            builder, OP_FAKE_QUANTIZE,
            ATTRIBUTES(.rounding_step = 1, .low = lowest - highest, .high = highest - lowest), x);
    return BUILD(builder, OP_MULTIPLY, x, scales);
}

static Value *decompose_quantize(Builder *builder, const Node *node) {
    const Type *type = &node_output(node)->type;
    Value *x = node_input(node, 0);
    if (x->type.quantization)
        return build_quantize(builder, build_dequantize(builder, x), type->quantization);
    x = BUILD(builder, OP_ROUND, BUILD(builder, OP_DIVIDE, x, build_scales(builder, type)));
    x = build_clip(builder, BUILD(builder, OP_ADD, x, build_zero_points(builder, type)),
                   (double)element_lowest(type->element), (double)element_highest(type->element));
    return build_reinterpret(builder, build_cast(builder, x, type->element), type->quantization);
}

const OperatorRule quantize_rule = {.infer = infer_quantize,
                                    .evaluate = evaluate_quantize,
                                    .decompose = decompose_quantize,
                                    .simplify = simplify_quantize,
                                    .axes = AXES_OF_ALL,
                                    .sees_storage = true};

static void infer_dequantize(Inference *inference) {
    REQUIRE(inference->context, inference->inputs[0]->quantization,
            "Dequantize needs a quantized operand");
    infer_output(inference, ELEMENT_FLOAT32, inference->inputs[0]->shape);
}

static Value *decompose_dequantize(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    if (x->constant)
        return build_folded(builder, x);
    Value *levels = build_cast(builder, build_reinterpret(builder, x, NULL), ELEMENT_FLOAT32);
    levels = BUILD(builder, OP_SUBTRACT, levels, build_zero_points(builder, &x->type));
    return BUILD(builder, OP_MULTIPLY, levels, build_scales(builder, &x->type));
}

const OperatorRule dequantize_rule = {.infer = infer_dequantize,
                                      .evaluate = evaluate_conversion,
                                      .decompose = decompose_dequantize,
                                      .axes = AXES_OF_ALL,
                                      .sees_storage = true};

static void infer_fake_quantize(Inference *inference) {
    infer_require_float(inference, 0, "the operand");
    REQUIRE(inference->context, inference->attributes.rounding_step > 0,
            "the scale must be positive");
    infer_output(inference, inference->inputs[0]->element, inference->inputs[0]->shape);
}

static Value *decompose_fake_quantize(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *steps =
        build_with_scalar(builder, OP_DIVIDE, node_input(node, 0), attributes->rounding_step);
    Value *rounded = build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_ROUND, steps),
                                       attributes->rounding_step);
    return build_clip(builder, rounded, attributes->low, attributes->high);
}

const OperatorRule fake_quantize_rule = {
    .infer = infer_fake_quantize, .decompose = decompose_fake_quantize, .axes = AXES_OF_ALL};

static void infer_reinterpret(Inference *inference) {
    Type type = *inference->inputs[0];
    type.quantization = inference->spec->quantization;
    PUSH(inference->arena, inference->outputs, type);
}

static void evaluate_reinterpret(Evaluation *evaluation) {
    evaluation->outputs[0] = *evaluation->inputs[0];
}

static Value *simplify_reinterpret(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0];
    if (quantization_equal(x->type.quantization, results->quantization))
        return x;
    return value_made_by(x, OP_REINTERPRET)
               ? build_reinterpret(builder, node_input(x->producer, 0), results->quantization)
               : NULL;
}

const OperatorRule reinterpret_rule = {.infer = infer_reinterpret,
                                       .evaluate = evaluate_reinterpret,
                                       .simplify = simplify_reinterpret,
                                       .axes = AXES_OF_ALL,
                                       .sees_storage = true};

static void infer_identity(Inference *inference) {
    infer_output(inference, inference->inputs[0]->element, inference->inputs[0]->shape);
}

static void evaluate_identity(Evaluation *evaluation) {
    evaluation->outputs[0] = evaluation_operand_as_result(evaluation, 0);
}

static Value *decompose_identity(Builder *builder, const Node *node) {
    return node_input(node, 0);
}

const OperatorRule identity_rule = {.infer = infer_identity,
                                    .evaluate = evaluate_identity,
                                    .decompose = decompose_identity,
                                    .axes = AXES_OF_ALL};

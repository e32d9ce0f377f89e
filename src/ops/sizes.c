// Sizes as data: Sizes, ReadSizes and Range, and arithmetic on tensors that hold sizes.
#include "build/fold.h"
#include "build/shorthand.h"

#include <inttypes.h>

static void infer_sizes(Inference *inference) {
    const Attributes *attributes = &inference->attributes;
    Dim count = shape_count(inference->context, &attributes->shape);
    REQUIRE(inference->context, dim_is(count, attributes->dims.count),
            "%d sizes don't fill the shape %s", attributes->dims.count,
            shape_text(inference->context, &attributes->shape));
    infer_output(inference, attributes->element, attributes->shape);
}

static void evaluate_sizes(Evaluation *evaluation) {
    int64_t *integers = evaluation_output(evaluation, 0, ELEMENT_INT64);
    for (int i = 0; i < evaluation->attributes->dims.count; i++)
        integers[i] = dim_value(evaluation->attributes->dims.items[i]);
}

const OperatorRule sizes_rule = {.infer = infer_sizes, .evaluate = evaluate_sizes};

static void infer_read_sizes(Inference *inference) {
    Context *context = inference->context;
    const Type *type = inference->inputs[0];
    DimList dims = inference->attributes.dims;
    infer_require_integer(inference, 0, "a tensor of sizes");
    REQUIRE(context, dim_is(shape_count(context, &type->shape), dims.count),
            "a tensor of shape %s doesn't hold %d sizes", shape_text(context, &type->shape),
            dims.count);
    for (int i = 0; i < dims.count; i++)
        REQUIRE(context, dim_view(context, dims.items[i]).kind == DIM_SYMBOL,
                "'%s' is no symbol, so it can't be read", dim_text(context, dims.items[i]));
    infer_output(inference, type->element, type->shape);
}

// Whoever runs the graph gives the symbols their values.
static void evaluate_read_sizes(Evaluation *evaluation) {
    evaluation->outputs[0] = *evaluation->inputs[0];
}

const OperatorRule read_sizes_rule = {.infer = infer_read_sizes, .evaluate = evaluate_read_sizes};

static void infer_range(Inference *inference) {
    infer_require_rank(inference, 0, 0, 0, "the start");
    infer_require_rank(inference, 1, 0, 0, "the step");
    infer_output(inference, infer_shared_element(inference, 0, 2),
                 SHAPE(inference->attributes.count));
}

static void evaluate_range(Evaluation *evaluation) {
    int64_t count = evaluation->outputs[0].sizes[0];
    if (element_is_float(type_real_element(evaluation->input_types[0]))) {
        const double *start = evaluation_input(evaluation, 0, ELEMENT_FLOAT64);
        const double *step = evaluation_input(evaluation, 1, ELEMENT_FLOAT64);
        double *reals = evaluation_output(evaluation, 0, ELEMENT_FLOAT64);
        for (int64_t i = 0; i < count; i++)
            reals[i] = *start + (double)i * *step;
        return;
    }
    const uint64_t *start = evaluation_input(evaluation, 0, ELEMENT_INT64);
    const uint64_t *step = evaluation_input(evaluation, 1, ELEMENT_INT64);
    uint64_t *integers = evaluation_output(evaluation, 0, ELEMENT_INT64);
    for (int64_t i = 0; i < count; i++)
        integers[i] = *start + (uint64_t)i * *step;
}

// Down to the one form that a target must have itself: int32 from 0 by 1.
static Value *decompose_range(Builder *builder, const Node *node) {
    double start, step;
    Element element = node_output(node)->type.element;
    bool is_from_zero = value_is_uniform(node_input(node, 0), &start) && start == 0;
    bool is_by_one = value_is_uniform(node_input(node, 1), &step) && step == 1;
    if (is_from_zero && is_by_one && element == ELEMENT_INT32)
        return NULL;
    Value *iota = build_iota(builder, ELEMENT_INT32, node->attributes->count);
    return build_affine(builder, build_cast(builder, iota, element),
                        is_by_one ? NULL : node_input(node, 1),
                        is_from_zero ? NULL : node_input(node, 0));
}

const OperatorRule range_rule = {
    .infer = infer_range, .evaluate = evaluate_range, .decompose = decompose_range};

Value *build_sizes(Builder *builder, Element element, const Shape *shape, const Dim *dims) {
    Context *context = builder->context;
    int count = checked_int(context, dim_required(context, shape_count(context, shape), "a count"));
    return build_node(builder,
                      &(NodeSpec){.op = OP_SIZES,
                                  .attributes = ATTRIBUTES(.dims = {count, dims}, .shape = *shape,
                                                           .element = element)});
}

Value *build_size(Builder *builder, Element element, Dim dim) {
    return build_sizes(builder, element, &(Shape){0}, &dim);
}

Value *build_shape_of(Builder *builder, const Value *value, Element element) {
    Shape shape = SIZES(value_rank(value));
    return build_sizes(builder, element, &shape, value_shape(value)->dims);
}

bool value_contents(const Value *value, DimList *contents) {
    if (element_is_float(type_real_element(&value->type)))
        return false;
    if (value_made_by(value, OP_SIZES) || value_made_by(value, OP_READ_SIZES)) {
        *contents = value->producer->attributes->dims;
        return true;
    }
    if (!value->constant)
        return false;
    Context *context = value->graph->context;
    int count = checked_int(context, tensor_count(value->constant));
    Dim *dims = NEW_ARRAY(context->arena, Dim, count);
    for (int i = 0; i < count; i++)
        dims[i] = dim_checked(context, tensor_integer(value->constant, i));
    *contents = (DimList){count, dims};
    return true;
}

DimList build_contents(Builder *builder, Value *value, Interval range) {
    Context *context = builder->context;
    DimList contents;
    if (value_contents(value, &contents))
        return contents;
    int64_t count = dim_required(context, shape_count(context, value_shape(value)),
                                 "the length of a list of sizes");
    REQUIRE(context, count <= MOST_TRACKED_SIZES, "a list of %" PRId64 " sizes is too long", count);
    Dim *dims = NEW_ARRAY(context->arena, Dim, count);
    contents = (DimList){(int)count, dims};
    // One part that depends on data must not hide the others, such as a Reshape's -1.
    const Node *joined = value_made_by(value, OP_CONCAT);
    if (joined && joined->attributes->axis == 0 && joined->input_count > 1 && count) {
        FOR_EACH_OPERAND (operand, joined) {
            DimList part = build_contents(builder, operand, range);
            for (int j = 0; j < part.count; j++)
                *dims++ = part.items[j];
        }
        return contents;
    }
    for (int i = 0; i < count; i++)
        dims[i] = dim_of_data(context, "size", range);
    if (count)
        BUILD_WITH(builder, OP_READ_SIZES, ATTRIBUTES(.dims = contents), value);
    return contents;
}

static bool decide_less(Context *context, Dim a, Dim b, bool negated, Dim *result) {
    bool is_not_less = dim_at_most(context, b, a);
    *result = dim_of(is_not_less == negated);
    return is_not_less || (dim_is_known(a) && dim_is_known(b)) ||
           dim_at_most(context, dim_of(1), dim_subtract(context, b, a));
}

static bool decide_equal(Context *context, Dim a, Dim b, bool negated, Dim *result) {
    Dim less, greater;
    *result = dim_of(dim_equal(a, b) != negated);
    return dim_equal(a, b) || (decide_less(context, a, b, false, &less) && dim_is(less, 1)) ||
           (decide_less(context, b, a, false, &greater) && dim_is(greater, 1));
}

// One element of an elementwise operator. False if sizes can't express it.
static bool combine(const Inference *inference, const Dim *operands, Dim *result) {
    static Dim (*const arithmetic[OP_COUNT])(Context *, Dim, Dim) = {
        [OP_ADD] = dim_add,
        [OP_SUBTRACT] = dim_subtract,
        [OP_MULTIPLY] = dim_multiply,
        [OP_MINIMUM] = dim_minimum,
        [OP_MAXIMUM] = dim_maximum,
        [OP_DIVIDE] = dim_floor_divide,
        [OP_FLOOR_DIVIDE] = dim_floor_divide,
        [OP_REMAINDER] = dim_floor_modulo,
        [OP_FLOOR_MODULO] = dim_floor_modulo,
    };
    Context *context = inference->context;
    Operator op = inference->op;
    Dim a = operands[0], b = operands[1], zero = dim_of(0);
    bool truncates = op == OP_DIVIDE || op == OP_REMAINDER;
    if (truncates && !(dim_at_most(context, zero, a) && dim_at_most(context, zero, b)))
        return false;
    // Targets compute sizes in 32 bits, and so large a multiple is no size but, say, a hash.
    enum { LARGEST_FACTOR = 1 << 24 };
    Dim factor = dim_is_known(a) ? a : b;
    if (op == OP_MULTIPLY && dim_is_known(factor) && !(dim_is_known(a) && dim_is_known(b)) &&
        (dim_value(factor) > LARGEST_FACTOR || dim_value(factor) < -LARGEST_FACTOR))
        return false;
    switch (op) {
    case OP_EQUAL:
    case OP_NOT_EQUAL:
        return decide_equal(context, a, b, op == OP_NOT_EQUAL, result);
    case OP_LESS:
    case OP_GREATER_EQUAL:
        return decide_less(context, a, b, op == OP_GREATER_EQUAL, result);
    case OP_GREATER:
    case OP_LESS_EQUAL:
        return decide_less(context, b, a, op == OP_LESS_EQUAL, result);
    case OP_SELECT:
        *result = dim_is(a, 0) ? operands[2] : b;
        return dim_is_known(a);
    case OP_NEGATE:
        *result = dim_subtract(context, zero, a);
        return true;
    case OP_CAST:
        *result = a;
        return element_bits(inference->attributes.element) >= 32;
    default:
        *result = arithmetic[op] ? arithmetic[op](context, a, b) : zero;
        return arithmetic[op] != NULL;
    }
}

static Value *fold_elementwise(Builder *builder, const Inference *inference, const Tensor *codes) {
    const Type *type = &inference->outputs.items[0];
    int64_t sizes[MAX_RANK];
    shape_required(builder->context, &type->shape, sizes, "a size");
    Dim results[MOST_TRACKED_SIZES];
    for (int64_t i = 0; i < dim_value(shape_count(builder->context, &type->shape)); i++) {
        Dim operands[3] = {{0}};
        for (int j = 0; j < inference->input_count; j++) {
            Tensor spread = tensor_broadcast(&codes[j], type->shape.rank, sizes);
            operands[j].code = tensor_integer(&spread, i);
        }
        if (!combine(inference, operands, &results[i]))
            return NULL;
    }
    return build_sizes(builder, type->element, &type->shape, results);
}

// An operator that only copies elements does so just as well on the codes of Dims.
static Value *fold_copy(Builder *builder, const Inference *inference, const Tensor *codes) {
    static const Type plain = {ELEMENT_INT64};
    Arena *arena = inference->arena;
    const NodeSpec *spec = inference->spec;
    const Type **types = NEW_ARRAY(arena, const Type *, spec->input_count);
    const Tensor **tensors = NEW_ARRAY(arena, const Tensor *, spec->input_count);
    for (int i = 0; i < spec->input_count; i++) {
        bool is_index = i > 0 && spec->op != OP_CONCAT && spec->op != OP_PAD;
        if (spec->inputs[i] && is_index && !spec->inputs[i]->constant)
            return NULL;
        types[i] = &plain;
        tensors[i] = spec->inputs[i] ? &codes[i] : NULL;
    }
    Tensor *results;
    int count = evaluate_node(arena, spec, types, tensors, &results);
    Value **values = NEW_ARRAY(arena, Value *, count);
    for (int i = 0; i < count; i++) {
        const Type *type = &inference->outputs.items[i];
        values[i] = build_sizes(builder, type->element, &type->shape,
                                tensor_array(arena, &results[i], ELEMENT_INT64));
        buffer_release(results[i].buffer);
    }
    return value_bundle(builder->context, values, count);
}

static Value *fold_reduction(Builder *builder, const Inference *inference, const Tensor *codes) {
    static const DimKind kinds[] = {[REDUCTION_SUM] = DIM_ADD,
                                    [REDUCTION_PRODUCT] = DIM_MULTIPLY,
                                    [REDUCTION_MAXIMUM] = DIM_MAXIMUM,
                                    [REDUCTION_MINIMUM] = DIM_MINIMUM};
    const Type *type = &inference->outputs.items[0];
    Reduction reduction = inference->attributes.reduction;
    if (reduction >= COUNT_OF(kinds) || kinds[reduction] == DIM_INTEGER || !tensor_count(codes) ||
        !dim_is(shape_count(builder->context, &type->shape), 1))
        return NULL;
    const Dim *dims = codes->data;
    Dim total = dims[0];
    for (int64_t i = 1; i < tensor_count(codes); i++)
        total = dim_combine(builder->context, kinds[reduction], total, dims[i]);
    return build_sizes(builder, type->element, &type->shape, &total);
}

static bool is_trackable(Context *context, const Type *type) {
    return !element_is_float(type_real_element(type)) && shape_is_known(&type->shape) &&
           dim_value(shape_count(context, &type->shape)) <= MOST_TRACKED_SIZES;
}

Value *fold_sizes(Builder *builder, const Inference *inference) {
    Context *context = builder->context;
    const NodeSpec *spec = inference->spec;
    for (int i = 0; i < spec->input_count; i++) {
        const Value *input = spec->inputs[i];
        if (input && !((input->constant || value_made_by(input, OP_SIZES)) &&
                       is_trackable(context, &input->type)))
            return NULL;
    }
    for (size_t i = 0; i < inference->outputs.count; i++)
        if (!is_trackable(context, &inference->outputs.items[i]))
            return NULL;
    if (!attributes_are_known(spec->attributes, operators[spec->op].attributes))
        return NULL;

    Tensor *codes = NEW_ARRAY(inference->arena, Tensor, spec->input_count);
    for (int i = 0; i < spec->input_count; i++) {
        DimList contents;
        int64_t sizes[MAX_RANK];
        if (!spec->inputs[i] || !value_contents(spec->inputs[i], &contents))
            continue;
        shape_required(context, value_shape(spec->inputs[i]), sizes, "a size");
        Bytes bytes = {(const uint8_t *)contents.items, (size_t)contents.count * sizeof(Dim)};
        codes[i] = tensor_borrow(context, ELEMENT_INT64, value_rank(spec->inputs[i]), sizes, bytes);
    }
    if (operator_has(spec->op, COPIES))
        return fold_copy(builder, inference, codes);
    if (operator_has(spec->op, ELEMENTWISE))
        return fold_elementwise(builder, inference, codes);
    return spec->op == OP_REDUCE ? fold_reduction(builder, inference, codes) : NULL;
}

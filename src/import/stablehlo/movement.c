// Making tensors, and rearranging them.
#include "import/stablehlo/operators.h"
#include "import/stablehlo/slices.h"

static Value *import_constant_value(Import *import) {
    const SourceAttribute *value = import_attribute(import, "value");
    const Program *program = import->reader;
    Value *constant = value ? vhlo_constant(program->file, import->builder, value->other) : NULL;
    REQUIRE(import->context, constant, "it has no value");
    return constant;
}

// The shape of the result, which the operand at `index` holds in an operator's dynamic twin.
static Shape result_shape(Import *import, int index) {
    if (!import_optional(import, index))
        return stablehlo_result_shape(import);
    return shape_of_list(import->context,
                         build_contents(import->builder, import_input(import, index), ANY_SIZE));
}

static Value *import_iota(Import *import) {
    Shape shape = result_shape(import, 0);
    int axis = stablehlo_axis(import, "iota_dimension", shape.rank);
    Value *positions =
        build_cast(import->builder, build_iota(import->builder, ELEMENT_INT32, shape.dims[axis]),
                   stablehlo_result_type(import, 0).element);
    return build_placed(import->builder, positions, &(AxisList){1, {axis}}, &shape);
}

static Value *import_broadcast(Import *import) {
    Shape shape = result_shape(import, 1);
    AxisList places = stablehlo_axes(import, "broadcast_dimensions", shape.rank);
    Value *x = build_unexpanded(import->builder, import_input(import, 0));
    return build_placed(import->builder, x, &places, &shape);
}

static Value *import_reshape(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Shape shape = result_shape(import, 1);
    View view = view_behind(builder, x);
    bool is_filled = dim_is(shape_count(context, value_shape(view.base)), 1) &&
                     dim_equal(shape_count(context, &shape), shape_count(context, &view.shape));
    return is_filled ? build_expand(builder, build_reshape(builder, view.base, (Shape){0}), shape)
                     : build_reshape(builder, x, shape);
}

static Value *import_transpose(Import *import) {
    Integers axes = import_integers(import, "permutation");
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes.items, axes.count));
}

static Value *import_reverse(Import *import) {
    Value *x = import_input(import, 0);
    AxisList axes = stablehlo_axes(import, "dimensions", value_rank(x));
    return build_reverse(import->builder, x, axis_list_set(&axes));
}

static Value *import_concatenate(Import *import) {
    int axis = stablehlo_axis(import, "dimension", value_rank(import_input(import, 0)));
    return build_concat(import->builder, stablehlo_operands(import, 0, import->input_count).items,
                        import->input_count, axis);
}

// Each element is followed by its gap, and the last gap is then taken off what comes after.
Value *stablehlo_padded(Builder *builder, Value *x, const Shape *before, const Shape *between,
                        const Shape *after, Value *fill) {
    Context *context = builder->context;
    Shape rest = *after;
    for (int axis = 0; axis < before->rank; axis++) {
        Dim gap = between->dims[axis];
        Shape shape = *value_shape(x);
        REQUIRE(context, dim_range(context, gap).high >= 0, "its spacing can't be negative");
        if (dim_is(gap, 0) || dim_is(shape.dims[axis], 0))
            continue;
        shape.dims[axis] =
            dim_multiply(context, shape.dims[axis], dim_add(context, gap, dim_of(1)));
        x = build_pad_axis(builder, build_unsqueeze(builder, x, AXIS(axis + 1)), axis + 1,
                           dim_of(0), gap, fill);
        x = build_reshape(builder, x, shape);
        rest.dims[axis] = dim_subtract(context, rest.dims[axis], gap);
    }
    return build_pad(builder, x, *before, rest, PAD_CONSTANT, fill);
}

static Value *import_pad(Import *import) {
    Value *x = import_input(import, 0);
    Shape before = stablehlo_shape(import, "edge_padding_low", 2, value_rank(x), 0);
    Shape after = stablehlo_shape(import, "edge_padding_high", 3, value_rank(x), 0);
    Shape between = stablehlo_shape(import, "interior_padding", 4, value_rank(x), 0);
    return stablehlo_padded(import->builder, x, &before, &between, &after, import_input(import, 1));
}

static Value *import_size(Import *import) {
    Value *x = import_input(import, 0);
    return build_size(import->builder, ELEMENT_INT32,
                      value_dim(x, stablehlo_axis(import, "dimension", value_rank(x))));
}

// What only steers a compiler, or says how a tensor is spread over devices.
static Value *import_unchanged(Import *import) {
    import_ignore(import, "backend_config");
    REQUIRE(import->context, import->input_count, "it has no input");
    return value_bundle(import->context, import->inputs, import->input_count);
}

const ImportRow stablehlo_movement_imports[] = {
    {"broadcast_in_dim", import_broadcast},
    {"concatenate", import_concatenate},
    {"constant", import_constant_value},
    {"dynamic_broadcast_in_dim", import_broadcast},
    {"dynamic_iota", import_iota},
    {"dynamic_pad", import_pad},
    {"dynamic_reshape", import_reshape},
    {"get_dimension_size", import_size},
    {"iota", import_iota},
    {"optimization_barrier", import_unchanged},
    {"pad", import_pad},
    {"reshape", import_reshape},
    {"return", import_unchanged},
    {"reverse", import_reverse},
    {"transpose", import_transpose},
    {"@LayoutConstraint", import_unchanged},
    {"@Sharding", import_unchanged},
    {"builtin.unrealized_conversion_cast", import_unchanged},
    {"sdy.sharding_constraint", import_unchanged},
    {0},
};

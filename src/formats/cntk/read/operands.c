// Operands with their dynamic axes, and CNTK's numbering of axes.
#include "formats/cntk/read/reader.h"

CntkOperand cntk_operand(Import *import, int index) {
    Value *value = import_input(import, index);
    int dynamic = cntk_function(import)->inputs.items[index]->dynamic_rank;
    if (cntk_network_of(import)->is_in_step)
        dynamic = MINIMUM(dynamic, CNTK_BATCH);
    REQUIRE(import->context, value_rank(value) >= dynamic,
            "its input %d is %s, but must begin with the batch%s", index,
            shape_text(import->context, value_shape(value)),
            dynamic == CNTK_SEQUENCES ? " and the steps" : "");
    return (CntkOperand){value, dynamic, value_rank(value) - dynamic};
}

CntkOperand cntk_sequences(Import *import, int index) {
    CntkOperand x = cntk_operand(import, index);
    REQUIRE(import->context, x.dynamic == CNTK_SEQUENCES,
            "its input %d must be a sequence, with an axis of steps after the batch", index);
    return x;
}

Value *cntk_padded(Builder *builder, CntkOperand x, int dynamic, int rank) {
    int added = MAXIMUM(dynamic - x.dynamic, 0) + MAXIMUM(rank - x.rank, 0);
    rank_checked(builder->context, (int64_t)value_rank(x.value) + added);
    return build_unsqueeze(builder, x.value, axes_range(x.dynamic, x.dynamic + added));
}

Value *cntk_align_inputs(Import *import) {
    int dynamic = 0, rank = 0;
    for (int i = 0; i < import->input_count; i++) {
        dynamic = MAXIMUM(dynamic, cntk_operand(import, i).dynamic);
        rank = MAXIMUM(rank, cntk_operand(import, i).rank);
    }
    for (int i = 0; i < import->input_count; i++)
        if (cntk_operand(import, i).dynamic)
            import->inputs[i] =
                cntk_padded(import->builder, cntk_operand(import, i), dynamic, rank);
    return import_input(import, 0);
}

Shape cntk_shape_with(Context *context, CntkOperand x, const Shape *sizes) {
    Shape shape = {0};
    shape_extend(context, &shape, value_shape(x.value), 0, x.dynamic);
    shape_extend(context, &shape, sizes, 0, sizes->rank);
    return shape;
}

Shape cntk_static_shape(CntkOperand x) {
    return shape_without(value_shape(x.value), axes_range(0, x.dynamic));
}

int cntk_axis(Context *context, CntkOperand x, int64_t stored) {
    return x.dynamic + x.rank - 1 - axis_checked(context, stored, x.rank);
}

Axes cntk_axes(Context *context, CntkOperand x, int64_t stored) {
    int rank = x.dynamic + x.rank;
    if (stored == CNTK_STATIC_AXES || stored == CNTK_ALL_AXES)
        return axes_range(stored == CNTK_ALL_AXES ? 0 : x.dynamic, rank);
    if (stored == CNTK_BATCH_AXIS || stored == CNTK_STEPS_AXIS) {
        REQUIRE(context, x.dynamic == (stored == CNTK_BATCH_AXIS ? CNTK_BATCH : CNTK_SEQUENCES),
                "it works along a dynamic axis that is not its input's last");
        return AXIS(x.dynamic - 1);
    }
    // Any tensor has further axes of size 1.
    return stored >= x.rank && stored < MAX_RANK ? 0 : AXIS(cntk_axis(context, x, stored));
}

Axes cntk_column_axes(CntkOperand x) {
    return axes_range(x.dynamic ? x.dynamic : MAXIMUM(x.rank - 1, 0), x.dynamic + x.rank);
}

Integers cntk_list(Import *import, const char *single, const char *several) {
    return import_integers(import, import_attribute(import, several) ? several : single);
}

Value *cntk_samples(Builder *builder, CntkOperand x, const Shape *sizes) {
    Dim count = shape_product(builder->context, value_shape(x.value), 0, x.dynamic);
    return build_reshape(builder, x.value, shape_inserted(builder->context, sizes, 0, count));
}

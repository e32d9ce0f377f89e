// Operators on the dynamic axes. All sequences of a batch have one length here, so most of them
// only change what an axis is called.
//
// CNTK takes some steps of a sequence in three moves: Where finds the steps at which a mask is set,
// PackedIndex translates them, and GatherPacked fetches them. What passes between those is a
// handle.
#include "formats/cntk/read/reader.h"

// From `start` up to `end`, in Python's terms.
typedef struct {
    int64_t start, end;
} Steps;

enum { DEEPEST_MASK = 4 };

static Value *import_reconcile(Import *import) {
    CntkOperand x = cntk_operand(import, 0), like = cntk_operand(import, 1);
    REQUIRE(import->context, x.dynamic <= like.dynamic, "it can't take dynamic axes away");
    Shape sizes = cntk_static_shape(x);
    return build_expand(import->builder, cntk_padded(import->builder, x, like.dynamic, x.rank),
                        cntk_shape_with(import->context, like, &sizes));
}

static Value *import_unpack(Import *import) {
    import_ignore(import, "sequenceUnpackPaddingValue sequenceUnpackSuppressMaskOutput");
    CntkOperand x = cntk_sequences(import, 0);
    Shape steps = cntk_shape_with(import->context, x, &(Shape){0});
    return BUNDLE(import->context, x.value,
                  build_filled(import->builder, x.value->type.element, &steps, 1));
}

// The lengths after a convolution along the steps, which are those of its whole result.
static Value *import_convolved_lengths(Import *import) {
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes)
        attribute->was_read = true;
    return value_handle(import->context, import->reader);
}

static Value *import_to_sequence(Import *import) {
    import_ignore(import, "sequenceAxis newDynamicAxes");
    bool has_lengths =
        import->input_count > 1 && !import->variant && import->inputs[1]->handle != import->reader;
    REQUIRE(import->context, !has_lengths,
            "it gives each sequence a length of its own, but nnferry keeps all of a batch equal");
    return import_input(import, 0);
}

static bool is_constant(const Import *import, const CntkTensor *tensor, double wanted) {
    const Value *value = scope_find(import->scope, tensor->name);
    double real = 0;
    return value && value->graph && value_is_uniform(value, &real) && real == wanted;
}

// Whether a mask is 1 on one run of steps, whatever the data, and 0 elsewhere. The library makes
// such a mask by shifting ones into zeroes, by subtracting one from 1, or by multiplying two.
static bool find_steps(const Import *import, const CntkTensor *mask, Steps *steps, int depth) {
    const CntkFunction *function = mask->producer;
    if (!function || function->loop || function->inputs.count != 2 || depth > DEEPEST_MASK)
        return false;
    const CntkTensor *a = function->inputs.items[0], *b = function->inputs.items[1];
    if (cntk_is(function, "PastValue") || cntk_is(function, "FutureValue")) {
        *steps = cntk_is(function, "PastValue") ? (Steps){0, cntk_offset(function)}
                                                : (Steps){-cntk_offset(function), INT64_MAX};
        return is_constant(import, a, 0) && is_constant(import, b, 1);
    }
    Steps other = {0};
    if (!find_steps(import, b, &other, depth + 1))
        return false;
    if (cntk_is(function, "Minus")) {
        *steps = other.start ? (Steps){0, other.start} : (Steps){other.end, INT64_MAX};
        return is_constant(import, a, 1) && (!other.start || other.end == INT64_MAX);
    }
    if (!cntk_is(function, "ElementTimes") || !find_steps(import, a, steps, depth + 1) ||
        (steps->start && other.start) || (steps->end != INT64_MAX && other.end != INT64_MAX))
        return false;
    *steps = (Steps){steps->start + other.start, MINIMUM(steps->end, other.end)};
    return true;
}

static Value *import_where(Import *import) {
    import_ignore(import, "newDynamicAxes newSequenceAxisLengthScalingFactor "
                          "newSequenceAxisLengthAdditiveFactor");
    cntk_sequences(import, 0);
    Steps *steps = NEW(import->context->arena, Steps);
    REQUIRE(import->context, find_steps(import, cntk_function(import)->inputs.items[0], steps, 0),
            "it picks steps by their data, so each sequence would have a length of its own; "
            "end the model before it with --output");
    return value_handle(import->context, steps);
}

static const Steps *picked_steps(Import *import) {
    void *handle = import->input_count > 1 ? import->inputs[1]->handle : NULL;
    REQUIRE(import->context, handle && handle != import->reader,
            "its positions don't come from a Where");
    return handle;
}

static Value *import_packed_index(Import *import) {
    picked_steps(import);
    return import->inputs[1];
}

// No sequence is empty, so a single step that replaces the axis is always there.
static Attributes slice_of_steps(Import *import, const Value *x) {
    Context *context = import->context;
    const Steps *steps = picked_steps(import);
    Attributes slice = slice_of_all(value_shape(x));
    if (cntk_function(import)->inputs.items[1]->dynamic_rank == CNTK_SEQUENCES) {
        slice_narrow(context, &slice, 1, dim_of(steps->start), dim_of(steps->end), 1);
    } else {
        Dim origin = steps->start < 0 ? value_dim(x, 1) : dim_of(0);
        slice.starts.dims[1] = dim_add(context, origin, dim_of(steps->start));
        slice.shape.dims[1] = dim_of(1);
    }
    return slice;
}

static Value *import_gather_packed(Import *import) {
    Value *x = cntk_sequences(import, 0).value;
    Attributes slice = slice_of_steps(import, x);
    Value *y = BUILD_WITH(import->builder, OP_SLICE, &slice, x);
    bool keeps_steps = cntk_function(import)->inputs.items[1]->dynamic_rank == CNTK_SEQUENCES;
    return keeps_steps ? y : build_squeeze(import->builder, y, AXIS(1));
}

// The inverse, with zeroes at the other steps of the third input.
static Value *import_scatter_packed(Import *import) {
    Context *context = import->context;
    CntkOperand x = cntk_operand(import, 0);
    Value *like = cntk_sequences(import, 2).value;
    Value *placed = cntk_padded(import->builder, x, CNTK_SEQUENCES, x.rank);
    Dim before = slice_of_steps(import, like).starts.dims[1];
    Dim after =
        dim_subtract(context, value_dim(like, 1), dim_add(context, before, value_dim(placed, 1)));
    return build_pad_axis(import->builder, placed, 1, before, after, NULL);
}

const ImportRow cntk_movement_sequences_imports[] = {
    {"ReconcileDynamicAxis", import_reconcile},
    {"UnpackBatch", import_identity},
    {"ToBatch", import_identity},
    {"UnpackSequence", import_unpack},
    {"ToSequence", import_to_sequence},
    {"ToSequenceLike", import_to_sequence, true},
    {"ConvolutionSequenceShape", import_convolved_lengths},
    {"Where", import_where},
    {"PackedIndex", import_packed_index},
    {"GatherPacked", import_gather_packed},
    {"ScatterPacked", import_scatter_packed},
    {0},
};

// Guarding against two faults of the GPU delegate that no single operator shows.
//
// It folds an ADD or a MUL into the layer next to it even if the tensor between them is an output,
// which is then never written. And it stores channels in fours: a division or a logarithm leaves
// NaNs in the unused places of the last four, which a sum over the channels multiplies by zero.
#include "formats/tflite/profiles/profile.h"

#include <string.h>

enum { CHANNELS_PER_SLICE = 4 };

static int64_t channels_of(const TfliteTensor *tensor) {
    int rank = tflite_rank(tensor);
    return rank ? dim_value(tensor->type.shape.dims[rank - 1]) : 1;
}

static bool is_layer(Builtin builtin) {
    return builtin == BUILTIN_CONV_2D || builtin == BUILTIN_TRANSPOSE_CONV ||
           builtin == BUILTIN_FULLY_CONNECTED || builtin == BUILTIN_BATCH_MATMUL;
}

static bool sums_channels(const TfliteOperator *operation) {
    Builtin builtin = operation->builtin;
    if (builtin != BUILTIN_MEAN && builtin != BUILTIN_SUM && builtin != BUILTIN_REDUCE_PROD)
        return is_layer(builtin);
    return axes_have(tflite_reduced_axes(operation), tflite_rank(tflite_input(operation, 0)) - 1);
}

// An operand with fewer channels than the result, or a single constant, fills all four places.
static bool spoils_unused_places(const TfliteOperator *operation) {
    Builtin builtin = operation->builtin;
    if (builtin != BUILTIN_DIV && builtin != BUILTIN_FLOOR_DIV && builtin != BUILTIN_FLOOR_MOD)
        return builtin == BUILTIN_LOG || builtin == BUILTIN_RSQRT || builtin == BUILTIN_SQRT ||
               builtin == BUILTIN_POW;
    const TfliteTensor *divisor = tflite_input(operation, 1);
    return channels_of(divisor) == channels_of(tflite_output(operation)) &&
           !(divisor->data && tensor_count(divisor->data) == 1);
}

static bool leaves_spoiled(const Map *spoiled, const TfliteOperator *operation,
                           const TfliteTensor *result) {
    if (channels_of(result) % CHANNELS_PER_SLICE == 0 || is_layer(operation->builtin))
        return false;
    Builtin builtin = operation->builtin;
    bool is_spoiled = spoils_unused_places(operation);
    bool cuts = builtin == BUILTIN_SLICE || builtin == BUILTIN_STRIDED_SLICE ||
                builtin == BUILTIN_SPLIT || builtin == BUILTIN_SPLIT_V;
    FOR_EACH (const TfliteTensor *, operand, operation->inputs)
        is_spoiled |=
            map_find(spoiled, KEY_OF(operand)) && (channels_of(operand) == channels_of(result) ||
                                                   cuts || builtin == BUILTIN_CONCATENATION);
    return is_spoiled;
}

static TfliteTensor *temporary_like(Writer *writer, const TfliteTensor *x, Shape shape) {
    Type type = x->type;
    type.shape = shape;
    return tflite_temporary(writer, type);
}

// A lone number is repeated into all four places, of which a SLICE then hides three.
static TfliteTensor *emit_repeated(Writer *writer, TfliteTensor *x) {
    const Shape one = SIZES(1, 1, 1, 1), four = SIZES(1, 1, 1, CHANNELS_PER_SLICE);
    TfliteTensor *repeated = tflite_emit(writer, BUILTIN_TILE, NULL,
                                         TENSORS(x, export_sizes(writer, four.dims, four.rank)),
                                         temporary_like(writer, x, four));
    return tflite_emit(writer, BUILTIN_SLICE, NULL,
                       TENSORS(repeated, export_sizes(writer, SIZES(0, 0, 0, 0).dims, one.rank),
                               export_sizes(writer, one.dims, one.rank)),
                       temporary_like(writer, x, one));
}

// A RESHAPE that changes the number of channels writes zeros to the unused places. The delegate
// would drop two that undo each other, if nothing stood between them.
static TfliteTensor *emit_cleared(Writer *writer, TfliteTensor *x) {
    Dim one = dim_of(1), count = shape_count(writer->context, &x->type.shape);
    Shape shape = channels_of(x) == 1 ? SHAPE(one, one, one, count) : SHAPE(one, one, count, one);
    TfliteTensor *other = tflite_emit_reshape(writer, x, temporary_like(writer, x, shape));
    other = dim_is(count, 1)
                ? emit_repeated(writer, other)
                : tflite_emit_copy(writer, other, tflite_temporary(writer, other->type));
    return tflite_emit_reshape(writer, other, tflite_temporary(writer, x->type));
}

static void clear_operands(Writer *writer, const Map *spoiled, TfliteOperator *operation) {
    for (size_t i = 0; i < operation->inputs.count; i++)
        if (map_find(spoiled, KEY_OF(operation->inputs.items[i])))
            operation->inputs.items[i] = emit_cleared(writer, operation->inputs.items[i]);
}

static bool may_be_folded(Builtin builtin) {
    return is_layer(builtin) || builtin == BUILTIN_DEPTHWISE_CONV_2D || builtin == BUILTIN_ADD ||
           builtin == BUILTIN_MUL || builtin == BUILTIN_PAD || builtin == BUILTIN_PADV2;
}

// An output that the operators go on with is made by a copy. `stand_ins` maps it to what they use.
static void find_used_outputs(Writer *writer, Map *stand_ins) {
    const TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    Map used = {.arena = writer->arena};
    FOR_EACH (const TfliteOperator *, operation, subgraph->operators)
        for (size_t j = 0; j < operation->inputs.count; j++)
            *map_slot(&used, KEY_OF(operation->inputs.items[j])) = writer;
    Map outputs = {.arena = writer->arena};
    for (size_t i = 0; i < subgraph->outputs.count; i++)
        *map_slot(&outputs, KEY_OF(subgraph->outputs.items[i])) = writer;
    FOR_EACH (const TfliteOperator *, operation, subgraph->operators) {
        const TfliteTensor *result = tflite_output(operation);
        if (may_be_folded(operation->builtin) && map_find(&used, KEY_OF(result)) &&
            map_find(&outputs, KEY_OF(result)))
            *map_slot(stand_ins, KEY_OF(result)) = tflite_temporary(writer, result->type);
    }
}

// A delegate takes only one run of operators, so what is left to the CPU must come before them all.
static void move_lookups_first(TfliteSubgraph *subgraph) {
    TfliteOperator **all = subgraph->operators.items;
    for (size_t i = 0, moved = 0; i < subgraph->operators.count; i++) {
        TfliteOperator *operation = all[i];
        if (!tflite_looks_up_tokens(operation))
            continue;
        memmove(all + moved + 1, all + moved, (i - moved) * sizeof(TfliteOperator *));
        all[moved++] = operation;
    }
}

void tflite_guard_for_gpu(Writer *writer) {
    move_lookups_first(tflite_file(writer)->subgraph);
    TfliteSubgraph *subgraph = tflite_file(writer)->subgraph;
    Location location = writer->context->location;
    Map spoiled = {.arena = writer->arena}, stand_ins = {.arena = writer->arena};
    find_used_outputs(writer, &stand_ins);
    TfliteOperator **operations = subgraph->operators.items;
    size_t count = subgraph->operators.count;
    subgraph->operators.items = NULL;
    subgraph->operators.count = subgraph->operators.capacity = 0;
    for (size_t i = 0; i < count; i++) {
        TfliteOperator *operation = operations[i];
        writer->context->location.node = operation->layer;
        for (size_t j = 0; j < operation->inputs.count; j++) {
            TfliteTensor *stand_in = map_find(&stand_ins, KEY_OF(operation->inputs.items[j]));
            operation->inputs.items[j] = stand_in ? stand_in : operation->inputs.items[j];
        }
        if (sums_channels(operation))
            clear_operands(writer, &spoiled, operation);
        PUSH(writer->arena, subgraph->operators, operation);
        TfliteTensor *output = operation->outputs.items[0];
        TfliteTensor *stand_in = map_find(&stand_ins, KEY_OF(output));
        if (stand_in)
            tflite_emit_copy(writer, operation->outputs.items[0] = stand_in, output);
        for (size_t j = 0; j < operation->outputs.count; j++)
            if (leaves_spoiled(&spoiled, operation, operation->outputs.items[j]))
                *map_slot(&spoiled, KEY_OF(operation->outputs.items[j])) = writer;
    }
    writer->context->location = location;
}

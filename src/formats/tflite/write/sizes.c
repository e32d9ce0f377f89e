// Computing free sizes at run time, from the first tensor that has each of them.
//
// SHAPE, STRIDED_SLICE and CONCATENATION are evaluated while LiteRT plans its memory, so the
// tensors that depend on them stay static and can go to a delegate.
#include "formats/tflite/write/writer.h"

static TfliteTensor *new_vector(Writer *writer, int count) {
    return tflite_temporary(writer, (Type){ELEMENT_INT32, SIZES(count)});
}

TfliteTensor *tflite_captured_size(Writer *writer, Dim symbol) {
    int64_t key[] = {0, symbol.code}; // longer than the address that keys a SHAPE
    void **slot = map_slot(&tflite_file(writer)->shapes, KEY_OF(key));
    if (!*slot)
        *slot = new_vector(writer, 1);
    return *slot;
}

// A subgraph gets an outer size as one more input.
static void *capture(Writer *writer, Dim symbol) {
    Captures *captures = tflite_file(writer)->captures;
    if (!captures)
        return NULL;
    bool is_new = true;
    for (size_t i = 0; i < captures->count; i++)
        is_new &= !dim_equal(captures->items[i], symbol);
    if (is_new)
        PUSH(writer->arena, *captures, symbol);
    return tflite_captured_size(writer, symbol);
}

static void *write_constant(Writer *writer, const int64_t *sizes, int count) {
    return tflite_vector(writer, sizes, count);
}

static TfliteTensor *shape_of(Writer *writer, TfliteTensor *tensor) {
    void **slot = map_slot(&tflite_file(writer)->shapes, KEY_OF(tensor));
    if (!*slot)
        *slot = tflite_emit(writer, BUILTIN_SHAPE,
                            OPTIONS_OF(.out_type = (int8_t)tflite_tensor_type(ELEMENT_INT32)),
                            TENSORS(tensor), new_vector(writer, tensor->type.shape.rank));
    return *slot;
}

static void *read_sizes(Writer *writer, const SizeHolder *holder, int first, int count) {
    TfliteTensor *all = holder->is_contents ? holder->handle : shape_of(writer, holder->handle);
    if (count == holder->dims.count)
        return all;
    TfliteTensor *begin = tflite_vector(writer, &(int64_t){first}, 1);
    TfliteTensor *end = tflite_vector(writer, &(int64_t){first + count}, 1);
    TfliteTensor *step = tflite_vector(writer, &(int64_t){1}, 1);
    return tflite_emit(writer, BUILTIN_STRIDED_SLICE, NULL, TENSORS(all, begin, end, step),
                       new_vector(writer, count));
}

static void *combine_sizes(Writer *writer, DimView view, void *left, void *right) {
    static const Builtin builtins[] = {[DIM_ADD] = BUILTIN_ADD,
                                       [DIM_MULTIPLY] = BUILTIN_MUL,
                                       [DIM_FLOOR_DIVIDE] = BUILTIN_FLOOR_DIV,
                                       [DIM_MINIMUM] = BUILTIN_MINIMUM,
                                       [DIM_MAXIMUM] = BUILTIN_MAXIMUM};
    return tflite_emit(writer, builtins[view.kind], NULL, TENSORS(left, right),
                       new_vector(writer, 1));
}

static void *join_sizes(Writer *writer, void *const *parts, int part_count, int count) {
    TfliteTensors tensors = {0};
    PUSH_ALL(writer->arena, tensors, parts, part_count);
    return tflite_emit(writer, BUILTIN_CONCATENATION, NULL, tensors, new_vector(writer, count));
}

const SizeSteps tflite_size_steps = {write_constant, read_sizes, combine_sizes, join_sizes,
                                     capture};

TfliteTensor *tflite_shaped_sizes(Writer *writer, const Dim *dims, Shape shape) {
    int count = (int)dim_value(shape_count(writer->context, &shape));
    TfliteTensor *vector = export_sizes(writer, dims, count);
    if (!vector->data)
        return tflite_as_shape(writer, vector, shape);
    return tflite_integers(writer, shape, tensor_array(writer->arena, vector->data, ELEMENT_INT64));
}

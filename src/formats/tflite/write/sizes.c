// Computing free sizes at run time, from the first tensor that has each of them.
//
// SHAPE, STRIDED_SLICE and CONCATENATION are evaluated while LiteRT plans its memory, so the
// tensors that depend on them stay static and can go to a delegate.
#include "formats/tflite/write/writer.h"

// Where a size can be read: at `position` among `dims`, which `tensor` has as its shape or holds.
typedef struct {
    TfliteTensor *tensor;
    bool is_contents;
    DimList dims;
    int position;
} Holder;

static void note(Writer *writer, Holder holder) {
    for (holder.position = 0; holder.position < holder.dims.count; holder.position++) {
        Dim dim = holder.dims.items[holder.position];
        void **slot = dim_is_known(dim) ? NULL : map_slot(&writer->holders, KEY_OF(dim));
        if (slot && !*slot)
            *slot = COPY_ARRAY(writer->arena, Holder, &holder, 1);
    }
}

void tflite_note_shape(Writer *writer, TfliteTensor *tensor) {
    note(writer, (Holder){tensor, false, {tensor->type.shape.rank, tensor->type.shape.dims}});
}

void tflite_note_contents(Writer *writer, TfliteTensor *vector, DimList dims) {
    dims.items = COPY_ARRAY(writer->arena, Dim, dims.items, dims.count);
    note(writer, (Holder){vector, true, dims});
}

bool tflite_has_size(const Writer *writer, Dim dim) {
    return map_find(&writer->holders, KEY_OF(dim)) != NULL;
}

static TfliteTensor *new_vector(Writer *writer, int count) {
    return tflite_temporary(writer, (Type){ELEMENT_INT32, SIZES(count)});
}

TfliteTensor *tflite_captured_size(Writer *writer, Dim symbol) {
    int64_t key[] = {0, symbol.code}; // longer than the address that keys a SHAPE
    void **slot = map_slot(&writer->shapes, KEY_OF(key));
    if (!*slot)
        *slot = new_vector(writer, 1);
    return *slot;
}

static TfliteTensor *capture(Writer *writer, Dim symbol) {
    REQUIRE(writer->context, writer->captures,
            "no tensor has the size %s, so TFLite can't compute it; fix the sizes with --shape",
            dim_text(writer->context, symbol));
    bool is_new = true;
    for (size_t i = 0; i < writer->captures->count; i++)
        is_new &= !dim_equal(writer->captures->items[i], symbol);
    if (is_new)
        PUSH(writer->arena, *writer->captures, symbol);
    return tflite_captured_size(writer, symbol);
}

static TfliteTensor *all_held(Writer *writer, const Holder *holder) {
    if (holder->is_contents)
        return holder->tensor;
    uintptr_t key = (uintptr_t)holder->tensor;
    void **slot = map_slot(&writer->shapes, KEY_OF(key));
    if (!*slot)
        *slot = tflite_emit(writer, BUILTIN_SHAPE,
                            OPTIONS_OF(.out_type = (int8_t)tflite_tensor_type(ELEMENT_INT32)),
                            TENSORS(holder->tensor), new_vector(writer, holder->dims.count));
    return *slot;
}

// How many of `dims`, from the first on, the holder has in a row from `start` on.
static int run_length(const Holder *holder, int start, const Dim *dims, int count) {
    int length = 0;
    while (start >= 0 && length < count && start + length < holder->dims.count &&
           dim_equal(holder->dims.items[start + length], dims[length]))
        length++;
    return length;
}

static TfliteTensor *held_run(Writer *writer, const Holder *holder, int start, int count) {
    TfliteTensor *all = all_held(writer, holder);
    if (count == holder->dims.count)
        return all;
    TfliteTensor *begin = tflite_vector(writer, &(int64_t){start}, 1);
    TfliteTensor *end = tflite_vector(writer, &(int64_t){start + count}, 1);
    TfliteTensor *step = tflite_vector(writer, &(int64_t){1}, 1);
    return tflite_emit(writer, BUILTIN_STRIDED_SLICE, NULL, TENSORS(all, begin, end, step),
                       new_vector(writer, count));
}

static TfliteTensor *computed(Writer *writer, Dim dim) {
    static const Builtin builtins[] = {[DIM_ADD] = BUILTIN_ADD,
                                       [DIM_MULTIPLY] = BUILTIN_MUL,
                                       [DIM_FLOOR_DIVIDE] = BUILTIN_FLOOR_DIV,
                                       [DIM_MINIMUM] = BUILTIN_MINIMUM,
                                       [DIM_MAXIMUM] = BUILTIN_MAXIMUM};
    DimView view = dim_view(writer->context, dim);
    if (view.kind == DIM_SYMBOL)
        return capture(writer, dim);
    TfliteTensor *left = tflite_sizes(writer, &view.left, 1);
    TfliteTensor *right = tflite_sizes(writer, &view.right, 1);
    return tflite_emit(writer, builtins[view.kind], NULL, TENSORS(left, right),
                       new_vector(writer, 1));
}

static int known_length(const Dim *dims, int count) {
    int length = 0;
    while (length < count && dim_is_known(dims[length]))
        length++;
    return length;
}

static TfliteTensor *known_sizes(Writer *writer, const Dim *dims, Shape shape) {
    int64_t count = dim_value(shape_count(writer->context, &shape));
    int64_t *integers = NEW_ARRAY(writer->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        integers[i] = dim_value(dims[i]);
    return tflite_integers(writer, shape, integers);
}

// How many of `dims`, from the first on, one operator can give.
static int part_length(const Writer *writer, const Dim *dims, int count) {
    if (dim_is_known(dims[0]))
        return known_length(dims, count);
    const Holder *holder = map_find(&writer->holders, KEY_OF(dims[0]));
    return holder ? run_length(holder, holder->position, dims, count) : 1;
}

static TfliteTensor *assembled(Writer *writer, const Dim *dims, int count) {
    int first_free = known_length(dims, count);
    const Holder *holder = map_find(&writer->holders, KEY_OF(dims[first_free]));
    if (holder && run_length(holder, holder->position - first_free, dims, count) == count)
        return held_run(writer, holder, holder->position - first_free, count);
    if (count == 1)
        return computed(writer, dims[0]);
    TfliteTensors parts = {0};
    for (int done = 0, length = 0; done < count; done += length) {
        length = part_length(writer, dims + done, count - done);
        TfliteTensor *part = tflite_sizes(writer, dims + done, length);
        PUSH(writer->arena, parts, part);
    }
    return tflite_emit(writer, BUILTIN_CONCATENATION, NULL, parts, new_vector(writer, count));
}

TfliteTensor *tflite_sizes(Writer *writer, const Dim *dims, int count) {
    if (known_length(dims, count) == count)
        return known_sizes(writer, dims, SIZES(count));
    Bytes key = {(const uint8_t *)dims, (size_t)count * sizeof *dims};
    TfliteTensor *vector = map_find(&writer->size_vectors, key);
    if (!vector) {
        vector = assembled(writer, dims, count);
        *map_slot(&writer->size_vectors, key) = vector;
    }
    return vector;
}

TfliteTensor *tflite_shaped_sizes(Writer *writer, const Dim *dims, Shape shape) {
    int count = (int)dim_value(shape_count(writer->context, &shape));
    if (known_length(dims, count) == count)
        return known_sizes(writer, dims, shape);
    return tflite_as_shape(writer, tflite_sizes(writer, dims, count), shape);
}

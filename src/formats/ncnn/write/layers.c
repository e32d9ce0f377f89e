// Adding a layer, its settings and its weights.
#include "formats/ncnn/write/writer.h"

#include <math.h>
#include <stdlib.h>

static Layer *last_layer(const Writer *writer) {
    const NcnnFile *file = writer->file;
    return &file->layers.items[file->layers.count - 1];
}

static void add_bottom(Writer *writer, Blob *blob) {
    PUSH(writer->arena, last_layer(writer)->bottoms, (Bottom){blob, blob->readers.count});
    PUSH(writer->arena, blob->readers, NULL);
}

Blob *ncnn_add_top(Writer *writer, Shape shape) {
    NcnnFile *file = writer->file;
    Blob *top = NEW(writer->arena, Blob);
    *top = (Blob){shape, .origin = top, .layer = file->layers.count - 1};
    PUSH(writer->arena, last_layer(writer)->tops, top);
    return top;
}

// Only now, so that no layer asks its own results for a size.
static void note_free_sizes(NcnnFile *file, const Layer *layer) {
    FOR_EACH (Blob *, top, layer->tops)
        for (int axis = 0; axis < top->shape.rank; axis++)
            if (!dim_is_known(top->shape.dims[axis]))
                *map_slot(&file->holders, KEY_OF(top->shape.dims[axis])) = top;
}

Blob *ncnn_add(Writer *writer, const char *type, Shape shape, Blob *const *bottoms, int count) {
    NcnnFile *file = writer->file;
    if (file->layers.count)
        note_free_sizes(file, last_layer(writer));
    const char *stem = writer->node ? node_output(writer->node)->name : NULL;
    PUSH(writer->arena, file->layers, (Layer){type, stem, .settings.arena = writer->arena});
    for (int i = 0; i < count; i++)
        add_bottom(writer, bottoms[i]);
    return ncnn_add_top(writer, shape);
}

Blob *ncnn_apply(Writer *writer, const char *type, Blob *x) {
    return ADD_LAYER(writer, type, x->shape, x);
}

void ncnn_set(Writer *writer, int key, int64_t integer) {
    text_format(&last_layer(writer)->settings, " %d=%d", key,
                checked_int(writer->context, integer));
}

// ncnn's parser takes 15 characters, and overflows at ten digits after the point.
static const char *real_text(Writer *writer, double real) {
    float single = (float)real;
    REQUIRE(writer->context, isfinite(single), "a setting of ncnn can't be %g", real);
    const char *text = string_format(writer->arena, "%e", single);
    return strtof(text, NULL) == single ? text : string_format(writer->arena, "%.8e", single);
}

void ncnn_set_real(Writer *writer, int key, double real) {
    text_format(&last_layer(writer)->settings, " %d=%s", key, real_text(writer, real));
}

void ncnn_set_integers(Writer *writer, int key, const int64_t *integers, int count) {
    ncnn_set(writer, NCNN_ARRAY_KEYS - key, count);
    for (int i = 0; i < count; i++)
        text_format(&last_layer(writer)->settings, ",%d",
                    checked_int(writer->context, integers[i]));
}

void ncnn_set_reals(Writer *writer, int key, const double *reals, int count) {
    ncnn_set(writer, NCNN_ARRAY_KEYS - key, count);
    for (int i = 0; i < count; i++)
        text_format(&last_layer(writer)->settings, ",%s", real_text(writer, reals[i]));
}

void ncnn_set_sizes(Writer *writer, const Shape *shape) {
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        ncnn_set(writer, ncnn_size_key(axis, shape->rank),
                 dim_is_known(shape->dims[axis]) ? dim_value(shape->dims[axis]) : 0);
}

static int axis_with_size(const Blob *blob, Dim dim) {
    int axis = blob->shape.rank - 1;
    while (axis >= 0 && !dim_equal(blob->shape.dims[axis], dim))
        axis--;
    return axis;
}

// As in `1w`, the width of the layer's bottom 1.
static bool append_held_size(Writer *writer, Text *text, Dim dim) {
    enum { MOST_BOTTOMS = 10 };
    const Layer *layer = last_layer(writer);
    size_t index = 0;
    while (index < layer->bottoms.count &&
           axis_with_size(layer->bottoms.items[index].blob, dim) < 0)
        index++;
    if (index == layer->bottoms.count) {
        Blob *holder = map_find(&((NcnnFile *)writer->file)->holders, KEY_OF(dim));
        if (!holder || index == MOST_BOTTOMS)
            return false;
        add_bottom(writer, holder);
    }
    const Blob *blob = layer->bottoms.items[index].blob;
    text_format(text, "%zu%c", index,
                ncnn_size_letter(axis_with_size(blob, dim), blob->shape.rank));
    return true;
}

// ncnn's quotient rounds toward zero, so what may be negative is divided as a float.
static bool append_size(Writer *writer, Text *text, Dim dim) {
    enum { LONGEST_EXPRESSION = 240 };
    static const char *const signs[] = {[DIM_ADD] = "+",
                                        [DIM_MULTIPLY] = "*",
                                        [DIM_FLOOR_DIVIDE] = "//",
                                        [DIM_MINIMUM] = "min",
                                        [DIM_MAXIMUM] = "max"};
    DimView view = dim_view(writer->context, dim);
    if (view.kind == DIM_INTEGER) {
        text_format(text, "%d", checked_int(writer->context, dim_value(dim)));
    } else if (!append_held_size(writer, text, dim)) {
        if (view.kind == DIM_SYMBOL || text->size > LONGEST_EXPRESSION)
            return false;
        bool is_signed =
            view.kind == DIM_FLOOR_DIVIDE && dim_range(writer->context, view.left).low < 0;
        text_format(text, "%s(", is_signed ? "floor(/" : signs[view.kind]);
        bool has_left = append_size(writer, text, view.left);
        text_append(text, ",");
        if (!has_left || !append_size(writer, text, view.right))
            return false;
        text_append(text, is_signed ? "))" : ")");
    }
    return text->size <= LONGEST_EXPRESSION;
}

void ncnn_set_expression(Writer *writer, int key, const Dim *dims, int count) {
    Text text = {.arena = writer->arena};
    for (int i = 0; i < count; i++) {
        text_append(&text, i ? "," : "");
        REQUIRE(writer->context, append_size(writer, &text, dims[i]),
                "ncnn can't compute the size %s; %s", dim_text(writer->context, dims[i]),
                dim_advice(writer->context, dims[i]));
    }
    text_format(&last_layer(writer)->settings, " %d=\"%s\"", key, text_string(&text));
}

static void add_numbers(Writer *writer, const Tensor *tensor, Element element) {
    Output *output = ((NcnnFile *)writer->file)->weights;
    checked_int(writer->context, tensor_count(tensor));
    Tensor stored =
        tensor->element == element ? *tensor : tensor_converted(writer->context, tensor, element);
    tensor_write(&stored, output);
    output_align(output, sizeof(uint32_t));
    if (stored.buffer != tensor->buffer)
        buffer_discard(stored.buffer);
}

void ncnn_add_weights(Writer *writer, const Tensor *tensor) {
    bool is_half = tensor->element == ELEMENT_FLOAT16;
    uint32_t tag = is_half ? NCNN_TAG_FLOAT16 : NCNN_TAG_FLOAT32;
    output_write(((NcnnFile *)writer->file)->weights, &tag, sizeof tag);
    add_numbers(writer, tensor, is_half ? ELEMENT_FLOAT16 : ELEMENT_FLOAT32);
}

void ncnn_add_floats(Writer *writer, const Tensor *tensor) {
    add_numbers(writer, tensor, ELEMENT_FLOAT32);
}

void ncnn_add_operand(Writer *writer, int index, Shape shape, float fallback) {
    const Tensor *given = ncnn_constant(node_input(writer->node, index));
    Tensor scalar = {ELEMENT_FLOAT32, .data = &fallback};
    int64_t sizes[MAX_RANK];
    shape_required(writer->context, &shape, sizes, "the size of its weights");
    Tensor all = tensor_broadcast(given ? given : &scalar, shape.rank, sizes);
    ncnn_add_floats(writer, &all);
}

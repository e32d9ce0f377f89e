// Finding each layer's blobs, and holding them against the shapes that the topology asks for.
#include "formats/caffe/read/reader.h"

#include <math.h>

static void add_layer(Context *context, CaffeWeights *weights, const char *name, CaffeBlobs blobs) {
    if (blobs.count)
        map_put(&weights->layers, name, COPY_ARRAY(context->arena, CaffeBlobs, &blobs, 1));
}

#define BLOBS_OF(layer) ((CaffeBlobs){(layer)->blobs.items, (layer)->blobs.count})

// Layer by layer, so that a file that breaks off still tells which layer is the first to be lost.
static void index_layers(Context *context, CaffeWeights *weights, Bytes rest) {
    REQUIRE(context, !bytes_start_with(rest, "\x89HDF"),
            "these weights are in Caffe's HDF5 form; save them as a caffemodel with net.save()");
    REQUIRE(context, !rest.size || !caffe_is_text(rest),
            "this is text, not a caffemodel; perhaps a download went wrong");
    for (ProtoRecord record; proto_take_record(&rest, &record);) {
        if (record.wire == WIRE_DELIMITED && record.number == CAFFE_LAYERS_FIELD) {
            const CaffeStored *layer =
                proto_decode(context->arena, SCHEMA(CaffeStored), record.bytes);
            add_layer(context, weights, layer->name, BLOBS_OF(layer));
        } else if (record.wire == WIRE_DELIMITED && record.number == CAFFE_V1_LAYERS_FIELD) {
            const CaffeV1Stored *layer =
                proto_decode(context->arena, SCHEMA(CaffeV1Stored), record.bytes);
            add_layer(context, weights, layer->name, BLOBS_OF(layer));
            add_layer(context, weights, layer->layer->name, BLOBS_OF(layer->layer));
        }
    }
    weights->is_cut_short = rest.size > 0;
}

static void open_file(CaffeReader *reader) {
    Context *context = reader->reading->context;
    CaffeWeights *weights = &reader->weights;
    weights->path = reading_weights_path(reader->reading, ".caffemodel");
    if (!weights->path)
        return;
    Location location = context->location;
    context->location = (Location){0};
    Bytes content = file_map(context, weights->path);
    context->location.file = weights->path;
    index_layers(context, weights, content);
    context->location = location;
}

static bool may_need_file(const CaffeLayer *layer) {
    static const char *const weighted[] = {"InnerProduct", "BatchNorm", "Scale",         "Bias",
                                           "PReLU",        "Embed",     "LSTM",          "RNN",
                                           "Normalize",    "Parameter", "Deconvolution", NULL};
    bool has_weights = string_index(weighted, layer->type) >= 0 ||
                       (layer->has.convolution_param && !string_equal(layer->type, "Im2col"));
    return has_weights && !layer->blobs.count;
}

void caffe_open_weights(CaffeReader *reader) {
    Reading *reading = reader->reading;
    reader->weights = (CaffeWeights){.layers = {.arena = reading->context->arena},
                                     .is_random = random_weights_wanted(reading)};
    // The files beside a network that needs none are no concern of it.
    bool needs_file = false;
    for (size_t i = 0; i < reader->net->layer.count; i++)
        needs_file |= may_need_file(&reader->net->layer.items[i]);
    if (reading->weights || (needs_file && !reader->is_binary && !reader->weights.is_random))
        open_file(reader);
}

CaffeBlobs caffe_stored_blobs(const CaffeReader *reader, const CaffeLayer *layer) {
    const CaffeBlobs *stored = map_get(&reader->weights.layers, layer->name);
    return stored ? *stored : BLOBS_OF(layer);
}

Shape caffe_blob_shape(Context *context, const CaffeBlob *blob) {
    if (!blob->has.num && !blob->has.channels && !blob->has.height && !blob->has.width)
        return caffe_shape(context, blob->shape);
    int64_t sizes[] = {blob->num, blob->channels, blob->height, blob->width};
    return caffe_shape(context, &(CaffeShape){.dim = {sizes, COUNT_OF(sizes)}});
}

// The same blob of another layer that shares it by name, or NULL.
static const CaffeBlob *shared_blob(const CaffeReader *reader, const char *name) {
    for (size_t i = 0; *name && i < reader->net->layer.count; i++) {
        const CaffeLayer *other = &reader->net->layer.items[i];
        CaffeBlobs blobs = caffe_stored_blobs(reader, other);
        for (size_t j = 0; j < MINIMUM(blobs.count, other->param.count); j++)
            if (string_equal(other->param.items[j].name, name))
                return &blobs.items[j];
    }
    return NULL;
}

static const char *source_of(const CaffeReader *reader) {
    return path_name(reader->weights.path ? reader->weights.path : reader->reading->path);
}

// Old files give every blob four axes, so axes of size 1 don't count.
static Value *stored_value(Import *import, const CaffeBlob *blob, const Shape *shape,
                           const int64_t *sizes) {
    Context *context = import->context;
    const CaffeReader *reader = import->reader;
    Shape stored = caffe_blob_shape(context, blob);
    Shape ours = shape_without(shape, shape_unit_axes(shape));
    Shape theirs = shape_without(&stored, shape_unit_axes(&stored));
    REQUIRE(context, shape_equal(&ours, &theirs),
            "it needs weights of shape %s, but %s has %s; that file belongs to another network, "
            "or the input has another shape",
            shape_text(context, shape), source_of(reader), shape_text(context, &stored));
    bool is_double = blob->double_data.count;
    size_t count = is_double ? blob->double_data.count : blob->data.count;
    REQUIRE(context, dim_is(shape_count(context, shape), (int64_t)count),
            "%s has %zu numbers for its weights of shape %s, so that file is damaged",
            source_of(reader), count, shape_text(context, shape));
    Tensor tensor = is_double ? tensor_borrow(context, ELEMENT_FLOAT64, shape->rank, sizes,
                                              PROTO_ARRAY_BYTES(blob->double_data))
                              : tensor_borrow(context, ELEMENT_FLOAT32, shape->rank, sizes,
                                              PROTO_ARRAY_BYTES(blob->data));
    if (is_double)
        tensor = tensor_converted(context, &tensor, ELEMENT_FLOAT32);
    return build_constant(import->builder, &tensor);
}

// What a filler without randomness gives, or NULL.
static Value *filled_value(Import *import, const CaffeFiller *filler, const Shape *shape,
                           const int64_t *sizes) {
    bool is_bilinear =
        string_equal(filler->type, "bilinear") && shape->rank == 4 && sizes[2] == sizes[3];
    if (!is_bilinear && !string_equal(filler->type, "constant"))
        return NULL;
    element_count_checked(import->context, shape->rank, sizes);
    Tensor tensor = tensor_allocate(import->context, ELEMENT_FLOAT32, shape->rank, sizes);
    float *numbers = tensor_memory(&tensor);
    int64_t side = is_bilinear ? sizes[3] : 1, count = tensor_count(&tensor);
    double factor = ceil((double)side / 2), centre = (double)(side - 1) / (2 * factor);
    for (int64_t i = 0; i < count; i++) {
        int64_t column = i % side, row = i / side % side;
        numbers[i] = is_bilinear ? (float)((1 - fabs((double)column / factor - centre)) *
                                           (1 - fabs((double)row / factor - centre)))
                                 : filler->value;
    }
    return build_constant(import->builder, &tensor);
}

static _Noreturn void fail_lacking(Import *import, size_t stored) {
    const CaffeReader *reader = import->reader;
    const char *file = source_of(reader);
    REQUIRE(import->context, !stored,
            "it needs more blobs than the %zu in %s; that file belongs to another network", stored,
            file);
    REQUIRE(import->context, !reader->weights.is_cut_short,
            "%s breaks off before its weights; copy or download that file again", file);
    REQUIRE(import->context, !reader->weights.path,
            "%s has no weights for a layer of this name; that file belongs to another network",
            file);
    fail_without_weights(import->context, ".caffemodel");
}

Value *caffe_blob(Import *import, WeightRole role, Shape shape, const CaffeFiller *filler) {
    CaffeReader *reader = import->reader;
    const CaffeLayer *layer = caffe_layer(import);
    size_t index = (size_t)reader->blobs_taken++;
    const CaffeParam *spec = index < layer->param.count ? &layer->param.items[index] : NULL;
    int64_t sizes[MAX_RANK];
    shape_required(import->context, &shape, sizes, "the size that its weights depend on");

    CaffeBlobs blobs = caffe_stored_blobs(reader, layer);
    const CaffeBlob *blob = index < blobs.count ? &blobs.items[index] : NULL;
    if (!blobs.count && spec && !reader->weights.is_random)
        blob = shared_blob(reader, spec->name);
    if (blob && !reader->weights.is_random)
        return stored_value(import, blob, &shape, sizes);
    // A blob that never learns keeps what its filler gave it, so no file need hold it.
    bool is_frozen =
        !blobs.count && spec && spec->lr_mult == 0 && filler && !filler->header.is_absent &&
        !reader->weights.is_cut_short &&
        (role != WEIGHT_KERNEL || filler->value != 0 || string_equal(filler->type, "bilinear"));
    Value *filled = is_frozen ? filled_value(import, filler, &shape, sizes) : NULL;
    if (filled)
        return filled;
    if (!reader->weights.is_random)
        fail_lacking(import, blobs.count);
    bool is_shared = spec && *spec->name;
    Tensor tensor = random_weights(import->context, is_shared ? spec->name : layer->name,
                                   is_shared ? 0 : (int)index, role, shape.rank, sizes);
    return build_constant(import->builder, &tensor);
}

Value *caffe_added_blob(Import *import, int index, const Shape *shape) {
    CaffeReader *reader = import->reader;
    // Only the importer knows that its layer has weights.
    if (!reader->weights.path && !reader->is_binary && !reader->weights.is_random &&
        !caffe_layer(import)->blobs.count)
        open_file(reader);
    if (shape)
        return caffe_blob(import, WEIGHT_KERNEL, *shape, NULL);
    CaffeBlobs blobs = caffe_stored_blobs(reader, caffe_layer(import));
    if ((size_t)index >= blobs.count)
        fail_lacking(import, blobs.count);
    return caffe_blob(import, WEIGHT_KERNEL, caffe_blob_shape(import->context, &blobs.items[index]),
                      NULL);
}

void caffe_check_blobs_taken(Import *import) {
    const CaffeReader *reader = import->reader;
    size_t stored = caffe_stored_blobs(reader, caffe_layer(import)).count;
    REQUIRE(import->context, stored <= (size_t)reader->blobs_taken,
            "it has %d blobs, but %s holds %zu for it; that file belongs to another network",
            reader->blobs_taken, source_of(reader), stored);
}

void caffe_check_weights_whole(const CaffeReader *reader) {
    REQUIRE(reader->reading->context, !reader->weights.is_cut_short,
            "%s breaks off or is damaged near its end; copy or download that file again",
            source_of(reader));
}

// The ways in which a network declares its inputs.
#include "formats/caffe/read/reader.h"
#include "passes/interface/image.h"

#include <math.h>

bool caffe_is_data_layer(const CaffeLayer *layer) {
    bool is_script = string_equal(layer->type, "Python");
    return string_equal(layer->type, "Input") ||
           (!layer->bottom.count && (is_script || string_ends_with(layer->type, "Data")));
}

Shape caffe_shape(Context *context, const CaffeShape *shape) {
    int rank = rank_checked(context, (int64_t)shape->dim.count);
    element_count_checked(context, rank, shape->dim.items);
    return shape_of_sizes(rank, shape->dim.items);
}

static const Shape *checked_shape(Context *context, int64_t *sizes, size_t count) {
    Shape shape = caffe_shape(context, &(CaffeShape){.dim = {sizes, count}});
    return COPY_ARRAY(context->arena, Shape, &shape, 1);
}

static const Shape *image_shape(Context *context, int64_t batch, int64_t channels, int64_t height,
                                int64_t width) {
    if (!batch || !channels || !height || !width)
        return NULL;
    return checked_shape(context, (int64_t[]){batch, channels, height, width}, 4);
}

// In a list of shapes or sizes, a single one serves all tops.
#define FOR_TOP(list, top) (list).items[(list).count == 1 ? 0 : (top)]
#define HAS_TOP(list, top) ((list).count == 1 || (top) < (list).count)

static const Shape *listed_shape(Context *context, const CaffeShape *shape) {
    return checked_shape(context, shape->dim.items, shape->dim.count);
}

static Value *declare(CaffeReader *reader, const char *name, const Shape *shape) {
    Reading *reading = reader->reading;
    bool is_given = reading_requested_shape(reading, name);
    for (size_t i = 0; i < reading->shapes.count; i++)
        is_given |= !reading->shapes.items[i].name;
    for (size_t i = 0; i < reading->fixed.count; i++)
        is_given |= string_equal(reading->fixed.items[i].name, name);
    REQUIRE(reading->context, shape || is_given,
            "the file gives no shape for the input '%s'; give one, as in --shape %s=1,3,224,224",
            name, name);
    return reading_input(reading, name, ELEMENT_FLOAT32, shape, NULL);
}

void caffe_declare_inputs(CaffeReader *reader, Scope *scope) {
    Context *context = reader->reading->context;
    const CaffeNet *net = reader->net;
    size_t count = net->input.count;
    REQUIRE(context, !net->input_dim.count || net->input_dim.count == 4 * count,
            "it has %zu input_dim for %zu inputs, which need four each", net->input_dim.count,
            count);
    REQUIRE(context, !net->input_shape.count || net->input_shape.count == count,
            "it has %zu input_shape for %zu inputs", net->input_shape.count, count);
    for (size_t i = 0; i < count; i++) {
        const Shape *shape = NULL;
        if (net->input_shape.count)
            shape = listed_shape(context, &net->input_shape.items[i]);
        else if (net->input_dim.count)
            shape = checked_shape(context, net->input_dim.items + 4 * i, 4);
        scope_define(scope, net->input.items[i], declare(reader, net->input.items[i], shape));
    }
    FOR_EACH_ITEM (const CaffeLayer, layer, net->layer) {
        if (!string_equal(layer->type, "Input") || !caffe_layer_is_active(net, layer))
            continue;
        for (size_t top = 0; top < layer->top.count; top++) {
            const Shape *shape =
                HAS_TOP(layer->input_param->shape, top)
                    ? listed_shape(context, &FOR_TOP(layer->input_param->shape, top))
                    : NULL;
            scope_define(scope, layer->top.items[top],
                         declare(reader, layer->top.items[top], shape));
        }
    }
}

static const Shape *dummy_shape(Context *context, const CaffeDummyData *data, size_t top) {
    if (HAS_TOP(data->shape, top))
        return listed_shape(context, &FOR_TOP(data->shape, top));
    if (!HAS_TOP(data->num, top) || !HAS_TOP(data->channels, top) || !HAS_TOP(data->height, top) ||
        !HAS_TOP(data->width, top))
        return NULL;
    return image_shape(context, FOR_TOP(data->num, top), FOR_TOP(data->channels, top),
                       FOR_TOP(data->height, top), FOR_TOP(data->width, top));
}

// The channels of a database's images, which only the weights that read them tell; or 0.
static int64_t channels_read(const CaffeReader *reader, const char *name) {
    FOR_EACH_ITEM (const CaffeLayer, layer, reader->net->layer) {
        if (!string_equal(layer->type, "Convolution") || !layer->bottom.count ||
            !string_equal(layer->bottom.items[0], name))
            continue;
        CaffeBlobs blobs = caffe_stored_blobs(reader, layer);
        Shape shape =
            blobs.count ? caffe_blob_shape(reader->reading->context, blobs.items) : (Shape){0};
        if (shape.rank == 4)
            return checked_multiply(reader->reading->context, dim_value(shape.dims[1]),
                                    layer->convolution_param->group);
    }
    return 0;
}

// The shape of a data layer's images, or NULL if that depends on the data.
static const Shape *images_shape(const CaffeReader *reader, const CaffeLayer *layer) {
    Context *context = reader->reading->context;
    const CaffeImageData *list = layer->image_data_param;
    const CaffeMemoryData *memory = layer->memory_data_param;
    if (layer->has.memory_data_param)
        return image_shape(context, memory->batch_size, memory->channels, memory->height,
                           memory->width);
    int64_t crop = MAXIMUM(layer->transform_param->crop_size,
                           MAXIMUM(layer->data_param->crop_size, list->crop_size));
    if (layer->has.image_data_param)
        return image_shape(context, list->batch_size, list->is_color ? 3 : 1,
                           crop ? crop : list->new_height, crop ? crop : list->new_width);
    int64_t channels = channels_read(reader, layer->top.items[0]);
    size_t means = layer->transform_param->mean_value.count;
    return image_shape(context, layer->data_param->batch_size,
                       channels || means < 2 ? channels : (int64_t)means, crop, crop);
}

// Caffe decodes its images with OpenCV, which puts blue first.
static void declare_preprocessing(Reading *reading, const CaffeLayer *layer, const Value *input) {
    Context *context = reading->context;
    const CaffeTransform *transform = layer->transform_param;
    const char *file = *transform->mean_file ? transform->mean_file : layer->data_param->mean_file;
    float scale = transform->has.scale ? transform->scale : layer->data_param->scale;
    size_t means = transform->mean_value.count;
    if (!value_is_input(input) || (!*file && !means && scale == 1 && !layer->has.image_data_param))
        return;
    Dim depth = value_rank(input) == 4 ? value_dim(input, 1) : dim_of(0);
    int channels = could_be_channels(depth) ? (int)dim_value(depth) : 0;
    if (!channels || !isnormal(scale)) {
        notice(context, "prepare the input '%s' as its %s layer did: with its mean and its scale",
               input->name, layer->type);
        return;
    }
    PixelScaling scaling = {.is_bgr = channels >= 3, .mean_file = *file ? file : NULL};
    for (size_t i = 0; i < MOST_IMAGE_CHANNELS; i++) {
        scaling.mean[i] = means ? transform->mean_value.items[i % means] : 0;
        scaling.deviation[i] = 1 / (double)scale;
    }
    metadata_set_scaling(reading->builder->graph, input->name, &scaling, channels);
    if (!option_text(reading->options, "image"))
        notice(
            context,
            "prepare the input '%s' as its %s layer did: %s. In a conversion, --image makes that "
            "part of the model",
            input->name, layer->type, scaling_text(context, &scaling, channels));
}

// Whether anything but this layer feeds the network.
static bool has_other_source(const CaffeNet *net, const CaffeLayer *layer) {
    for (const CaffeLayer *other = net->layer.items; other < net->layer.items + net->layer.count;
         other++)
        if (caffe_is_data_layer(other) && caffe_layer_is_active(net, other) &&
            (other < layer || !string_equal(other->type, "DummyData")))
            return true;
    return net->input.count;
}

// DummyData stands in for the input where it is the first source, and is a constant elsewhere.
static Value *dummy_top(CaffeReader *reader, const CaffeLayer *layer, size_t top) {
    Reading *reading = reader->reading;
    const CaffeDummyData *data = layer->dummy_data_param;
    const char *name = layer->top.items[top];
    const Shape *shape = dummy_shape(reading->context, data, top);
    const CaffeFiller *filler =
        HAS_TOP(data->data_filler, top) ? &FOR_TOP(data->data_filler, top) : NULL;
    if (!shape || (filler && !string_equal(filler->type, "constant")) ||
        !has_other_source(reader->net, layer))
        return declare(reader, name, shape);
    return build_filled(reading->builder, ELEMENT_FLOAT32, shape, filler ? filler->value : 0);
}

Value *caffe_find_feed(void *user, Scope *scope, const char *name) {
    CaffeReader *reader = user;
    const CaffeLayer *layer = map_get(&reader->feeds, name);
    if (!layer)
        return NULL;
    size_t top = 0;
    while (!string_equal(layer->top.items[top], name))
        top++;
    if (string_equal(layer->type, "DummyData"))
        return dummy_top(reader, layer, top);
    Value *input = declare(reader, name, top == 0 ? images_shape(reader, layer) : NULL);
    if (top == 0)
        declare_preprocessing(reader->reading, layer, input);
    return input;
}

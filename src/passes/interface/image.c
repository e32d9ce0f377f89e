// The scaling becomes ordinary nodes in front of the model, in the order in which the later passes
// can take them into the first layer: a Transpose, the mean, the deviation, and the swap of
// channels. The mean stays before a layer that pads, since the padding must be zero after it.
#include "passes/interface/image.h"

#include "ir/state.h"
#include "ops/indices.h"
#include "ops/window.h"
#include "passes/legalize/quantized.h"

#include <math.h>

bool could_be_channels(Dim dim) {
    return dim_is(dim, 1) || dim_is(dim, 3) || dim_is(dim, 4);
}

ImageLayout image_layout(const Shape *shape) {
    int rank = shape->rank;
    const Dim *dims = shape->dims;
    if (rank == 2 || (rank == 3 && !dim_is_known(dims[0]) && !could_be_channels(dims[2])))
        return (ImageLayout){-1, rank - 2, 1};
    bool has_rank = rank == 3 || rank == 4;
    bool is_first = has_rank && could_be_channels(dims[rank - 3]),
         is_last = has_rank && could_be_channels(dims[rank - 1]);
    if (rank == 3 && dim_is(dims[0], 1))
        is_last = false;
    if (is_first == is_last)
        return (ImageLayout){0};
    int axis = is_first ? rank - 3 : rank - 1;
    return (ImageLayout){axis, is_first ? rank - 2 : rank - 3, (int)dim_value(dims[axis])};
}

ImageLayout image_layout_required(const Value *input, const char *advice) {
    Context *context = input->graph->context;
    ImageLayout layout = image_layout(value_shape(input));
    REQUIRE(context, layout.channels,
            "the input '%s' is %s, which doesn't show where an image's 1, 3 or 4 channels go: %s",
            input->name, type_text(context, &input->type), advice);
    return layout;
}

static const TakenImage *taken_image(const Images *images, const char *name) {
    FOR_EACH_ITEM (const TakenImage, image, images->taken)
        if (string_equal(image->name, name))
            return image;
    return NULL;
}

PixelScaling image_scaling(const Images *images, const Value *input) {
    if (taken_image(images, input->name))
        return UNSCALED_PIXELS;
    if (images->has_numbers)
        return images->scaling;
    PixelScaling declared = metadata_scaling(input->graph, input->name);
    declared.is_bgr |= images->scaling.is_bgr;
    declared.is_given |= declared.is_bgr;
    REQUIRE(
        input->graph->context, !declared.mean_file,
        "the model subtracts the image in %s from its input '%s'; give the mean of each channel "
        "with --mean, and --std and --bgr if it needs them",
        declared.mean_file, input->name);
    return declared;
}

static bool changes_pixels(const PixelScaling *scaling, int channels) {
    bool changes = scaling->is_bgr || scaling->mean_file;
    for (int i = 0; i < channels; i++)
        changes |= scaling->mean[i] != 0 || scaling->deviation[i] != 1;
    return changes;
}

bool input_takes_pixels(const Value *input) {
    PixelScaling declared = metadata_scaling(input->graph, input->name);
    return declared.is_given &&
           !changes_pixels(&declared, image_layout(value_shape(input)).channels);
}

// Where the model has the channel that a picture has at `channel`, and the other way round.
static int model_channel(const PixelScaling *scaling, ImageLayout layout, int channel) {
    return scaling->is_bgr && layout.channels >= 3 && channel < 3 ? 2 - channel : channel;
}

// x <op> a number for each channel, unless all are `neutral`.
static Value *build_by_channel(Builder *builder, Operator op, Value *x, const PixelScaling *scaling,
                               ImageLayout layout, const double *numbers, double neutral) {
    double own[MOST_IMAGE_CHANNELS] = {0};
    bool differ = false;
    for (int i = 0; i < layout.channels; i++) {
        own[i] = numbers[model_channel(scaling, layout, i)];
        differ |= own[i] != own[0];
    }
    if (!differ)
        return own[0] == neutral ? x : build_with_scalar(builder, op, x, own[0]);
    Value *vector = build_reals(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(layout.channels)), own);
    return BUILD(builder, op, x,
                 build_along_axis(builder, vector, layout.channel_axis, value_rank(x)));
}

bool type_stores_pixels(const Type *type, const PixelScaling *scaling) {
    const Quantization *stored = type->quantization;
    if (!scaling->is_given)
        return type->element == ELEMENT_UINT8;
    bool stores = stored ? stored->count == 1 && element_bits(type->element) == 8
                         : type->element == ELEMENT_UINT8;
    for (int i = 0; stores && i < image_layout(&type->shape).channels; i++) {
        for (int pixel = 0; pixel <= UINT8_MAX; pixel += UINT8_MAX) {
            double steps = (pixel - scaling->mean[i]) / scaling->deviation[i];
            steps = stored ? steps / stored->scales[0] + stored->zero_points[0] : steps;
            stores &= fabs(steps - (double)element_lowest(type->element) - pixel) < 0.501;
        }
    }
    return stores;
}

// For a type that `type_stores_pixels`: what they mean as uint8.
static const Quantization *pixel_quantization(Context *context, const Type *type) {
    const Quantization *stored = type->quantization;
    if (!stored || type->element == ELEMENT_UINT8)
        return stored;
    return quantization_single(context, ELEMENT_UINT8, stored->scales[0],
                               stored->zero_points[0] - element_lowest(type->element));
}

static Value *build_swapped(Builder *builder, Value *x, const PixelScaling *scaling,
                            ImageLayout layout) {
    if (!model_channel(scaling, layout, 0))
        return x;
    Value *order = build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of(layout.channels)),
                                  (int64_t[]){2, 1, 0, 3});
    return build_gather(builder, x, order, layout.channel_axis);
}

Value *build_from_pixels(Builder *builder, Value *pixels, const Type *type,
                         const PixelScaling *scaling) {
    ImageLayout layout = image_layout(&type->shape);
    Value *x = pixels;
    if (type_stores_pixels(type, scaling)) {
        if (element_is_float(x->type.element))
            x = build_clip(builder, BUILD(builder, OP_ROUND, x), 0, UINT8_MAX);
        if (!x->type.quantization)
            x = build_reinterpret(builder, build_cast(builder, x, ELEMENT_UINT8),
                                  pixel_quantization(builder->context, type));
        return build_converted(builder, build_swapped(builder, x, scaling, layout), type);
    }
    x = build_cast(builder, x, ELEMENT_FLOAT32);
    x = build_by_channel(builder, OP_SUBTRACT, x, scaling, layout, scaling->mean, 0);
    x = build_by_channel(builder, OP_DIVIDE, x, scaling, layout, scaling->deviation, 1);
    x = build_swapped(builder, x, scaling, layout);
    if (!type->quantization && !element_is_float(type->element))
        x = build_clip(builder, BUILD(builder, OP_ROUND, x), (double)element_lowest(type->element),
                       (double)element_highest(type->element));
    return build_converted(builder, x, type);
}

static Permutation channels_to(const Shape *shape, bool last) {
    ImageLayout layout = image_layout(shape);
    if (layout.channel_axis < 0)
        return permutation_identity(shape->rank);
    return permutation_moving(shape->rank, layout.channel_axis, shape->rank - (last ? 1 : 3));
}

static void take_pixels(Graph *graph, size_t index, Images *images, PixelScaling scaling,
                        const Target *target) {
    Context *context = graph->context;
    Value *old = graph->inputs.items[index];
    // Caffe's and ncnn's tensors are all floats, and their tools put the channels first.
    bool is_last = !target || target->quantized_form != QUANTIZED_NEVER || target->is_trainable;
    bool has_bytes = is_last && !(target && target->hardware && target->hardware->lacks_bytes);
    Permutation order = channels_to(value_shape(old), is_last);
    Type type = {has_bytes ? ELEMENT_UINT8 : ELEMENT_FLOAT32,
                 shape_permuted(value_shape(old), order)};
    if (has_bytes && type_stores_pixels(&old->type, &scaling))
        type.quantization = pixel_quantization(context, &old->type);
    Builder builder = builder_for(graph);
    builder.before = graph->first;
    builder.provenance = provenance_create(context, old->name, "--image");
    Value *pixels = graph->inputs.items[index] = graph_add_unlisted_input(graph, old->name, &type);
    Value *arranged = build_transpose(&builder, pixels, permutation_inverse(order));
    value_replace_uses(old, build_from_pixels(&builder, arranged, &old->type, &scaling));
    PUSH(context->arena, images->taken, (TakenImage){old->name, old->type, scaling});

    PixelScaling left = UNSCALED_PIXELS;
    if (type.quantization) {
        left.mean[0] = type.quantization->zero_points[0];
        left.deviation[0] = 1 / (double)type.quantization->scales[0];
    }
    metadata_set_scaling(graph, old->name, &left, 1);
    metadata_remove(graph, METADATA_INPUT_RECORD, old->name);
}

// The writer puts the scaling in front of the model, and needs an input of floats for that.
static void declare_picture(Graph *graph, size_t index, PixelScaling scaling, int channels) {
    Value *old = graph->inputs.items[index];
    const Quantization *stored = old->type.quantization;
    for (int i = 0;
         !scaling.is_given && old->type.element == ELEMENT_UINT8 && stored && i < channels; i++) {
        scaling.mean[i] = stored->zero_points[0];
        scaling.deviation[i] = 1 / (double)stored->scales[0];
    }
    metadata_set_scaling(graph, old->name, &scaling, channels);
    notice(graph->context,
           "'%s' takes a picture, and the scaling of its pixels is part of the model", old->name);
    if (element_is_float(old->type.element))
        return;
    Builder builder = builder_for(graph);
    builder.before = graph->first;
    Value *x = graph->inputs.items[index] =
        graph_add_unlisted_input(graph, old->name, &(Type){ELEMENT_FLOAT32, *value_shape(old)});
    x = stored ? x : BUILD(&builder, OP_ROUND, x);
    value_replace_uses(old, build_converted(&builder, x, &old->type));
}

// The scaling that goes into the model, with a note where the user may expect another.
static PixelScaling chosen_scaling(const Images *images, const Value *input, int channels,
                                   bool has_image_type) {
    Context *context = input->graph->context;
    PixelScaling scaling = image_scaling(images, input),
                 declared = metadata_scaling(input->graph, input->name);
    REQUIRE(context,
            channels > 1 || (scaling.mean[0] == scaling.mean[1] &&
                             scaling.deviation[0] == scaling.deviation[1]),
            "the input '%s' has one channel, so --mean and --std take one number", input->name);
    REQUIRE(
        context, !input_takes_pixels(input) || !changes_pixels(&scaling, channels),
        "the input '%s' takes pixels already, and they would be scaled twice; give --image alone",
        input->name);
    const char *chosen = scaling_text(context, &scaling, channels),
               *own = scaling_text(context, &declared, channels);
    if (images->has_numbers && declared.is_given && !string_equal(chosen, own))
        notice(context, "behind the input '%s' the model gets %s, where the source declares %s",
               input->name, chosen, own);
    if (!images->has_numbers && input->type.element != ELEMENT_UINT8 &&
        (scaling.is_given || !has_image_type))
        notice(context,
               "behind the input '%s' the model gets %s, %s; --mean, --std and --bgr change that",
               input->name, chosen, declared.is_given ? "as the source declares" : "from 0 to 255");
    return scaling;
}

void graph_take_pixels(Graph *graph, Images *images, const Target *target) {
    Context *context = graph->context;
    images->taken.count = images->taken.capacity = 0;
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        const Value *input = graph->inputs.items[i];
        int channels = image_layout(value_shape(input)).channels;
        // Then the flags are there for a photograph, and say what the app will have to do.
        if (!images->names.count && images->scaling.is_given && channels) {
            PixelScaling scaling = image_scaling(images, input);
            metadata_set_scaling(graph, input->name, &scaling, channels);
        }
        bool has_image_type = target && target->has_image_type;
        if (!strings_have(images->names, input->name)) {
            if (has_image_type && input->type.element == ELEMENT_UINT8 && input_takes_pixels(input))
                notice(context, "'%s' stays an array; with --image it would take a picture",
                       input->name);
            continue;
        }
        channels = image_layout_required(input, "--image can't apply to it").channels;
        PixelScaling scaling = chosen_scaling(images, input, channels, has_image_type);
        if (has_image_type)
            declare_picture(graph, i, scaling, channels);
        else
            take_pixels(graph, i, images, scaling, target);
    }
}

// The input that `value` is, but for the order of its axes; or NULL.
static const Value *moved_input(const Value *value) {
    while (value_made_by(value, OP_TRANSPOSE) || value_made_by(value, OP_RESHAPE) ||
           value_made_by(value, OP_REINTERPRET))
        value = node_input(value->producer, 0);
    return value_is_input(value) ? value : NULL;
}

// float(pixels) = dequantize(the pixels at a scale of 1), which a Quantize can then do without.
static Value *quantize_pixels(Builder *builder, Node *node, const void *input) {
    Value *x = node_input(node, 0);
    if (node->op == OP_CAST && node_output(node)->type.element == ELEMENT_FLOAT32 &&
        moved_input(x) == input)
        return build_dequantize(
            builder, build_reinterpret(builder, x, ((const Value *)input)->type.quantization));
    const Node *widening = node->op == OP_QUANTIZE ? value_made_by(x, OP_DEQUANTIZE) : NULL;
    if (!widening || moved_input(node_input(widening, 0)) != input)
        return NULL;
    return build_quantize(builder, node_input(widening, 0), node_output(node)->type.quantization);
}

void graph_keep_pixels_integer(Graph *graph, const Images *images) {
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        Value *old = graph->inputs.items[i];
        if (!taken_image(images, old->name) || old->type.element != ELEMENT_UINT8 ||
            old->type.quantization)
            continue;
        Type type = old->type;
        type.quantization = quantization_single(graph->context, ELEMENT_UINT8, 1, 0);
        Builder builder = builder_for(graph);
        builder.before = graph->first;
        Value *pixels = graph->inputs.items[i] = graph_add_unlisted_input(graph, old->name, &type);
        value_replace_uses(old, build_reinterpret(&builder, pixels, NULL));
        graph_rewrite_with(graph, quantize_pixels, pixels);
        graph_rewrite(graph, (const RewriteRule *[]){stored_movement_rules, NULL});
    }
    graph_sweep(graph);
}

Tensor array_as_pixels(const Images *images, const Value *input, const Tensor *array,
                       double *misfits) {
    Context *context = input->graph->context;
    const TakenImage *image = taken_image(images, input->name);
    const Shape *shape = image ? &image->type.shape : NULL;
    *misfits = 0;
    if (!image || !element_is_float(array->element) || array->rank < shape->rank)
        return *array;
    ImageLayout layout = image_layout(shape);
    int extra = array->rank - shape->rank, last = array->rank - 1;
    int from = layout.channel_axis < 0 ? last : layout.channel_axis + extra;
    if (layout.channel_axis >= 0 && array->sizes[from] != layout.channels)
        return *array;
    Tensor reals = tensor_transposed(array, permutation_moving(array->rank, from, last));
    Tensor pixels = tensor_allocate(context, ELEMENT_UINT8, reals.rank, reals.sizes);
    uint8_t *bytes = tensor_memory(&pixels);
    int64_t count = tensor_count(&reals);
    for (int64_t at = 0; at < count; at++) {
        int channel = (int)(at % layout.channels);
        double pixel = tensor_real(&reals, at) * image->scaling.deviation[channel] +
                       image->scaling.mean[channel];
        *misfits += pixel > -1 && pixel < UINT8_MAX + 1 ? 0 : 1 / (double)count;
        bytes[at - channel + model_channel(&image->scaling, layout, channel)] =
            (uint8_t)lround(fmin(fmax(pixel, 0), UINT8_MAX));
    }
    int to = layout.channel_axis < 0 ? last : image_layout(value_shape(input)).channel_axis + extra;
    buffer_retain(pixels.buffer);
    return tensor_transposed(&pixels, permutation_moving(array->rank, last, to));
}

// conv(reverse(x), w) = conv(x, reverse(w)), along the channels.
static Value *reverse_weights(Builder *builder, Node *layer) {
    const Node *slice = match_private(node_input(layer, 0), OP_SLICE);
    int axis = layer_channel_axis(layer);
    if (!slice || layer->attributes->groups != 1 || !node_input(layer, 1)->constant ||
        !node_is_plain_float(layer) ||
        !shape_equal(value_shape(node_input(slice, 0)), value_shape(node_output(slice))))
        return NULL;
    for (int i = 0; i < slice->attributes->steps.rank; i++)
        if (!dim_is(slice->attributes->steps.dims[i], i == axis ? -1 : 1))
            return NULL;
    NodeSpec spec = node_spec(layer);
    spec.inputs[0] = node_input(slice, 0);
    spec.inputs[1] = build_reverse(builder, spec.inputs[1], AXIS(axis));
    spec.inputs[1]->name = node_input(layer, 1)->name;
    return build_node(builder, &spec);
}

const RewriteRule channel_order_rules[] = {{OP_CONV, reverse_weights}, {0}};

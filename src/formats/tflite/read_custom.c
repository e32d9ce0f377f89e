// Custom operators: those whose meaning is known, and any other as an opaque node.
#include "formats/tflite/reader.h"
#include "wire/flex.h"

#include <math.h>
#include <string.h>

static Value *import_opaque(Import *import) {
    Context *context = import->context;
    const TfliteOperator *operation = tflite_operation(import);
    Type *types = NEW_ARRAY(context->arena, Type, import->output_count);
    for (int i = 0; i < import->output_count; i++) {
        const TfliteTensor *output = operation->outputs.items[i];
        REQUIRE(context, output->type.element, "it gives %s values, which nnferry can't convert",
                tflite_tensor_type_name(output->tensor_type));
        types[i] = (Type){output->type.element, tflite_declared_shape(context, output),
                          output->type.quantization};
    }
    import->reading->unverifiable = string_format(
        context->arena, "nnferry can't run the custom operator %s", operation->custom_code);
    Attributes attributes = {.text = operation->custom_code, .payload = operation->custom_options};
    return build_node(import->builder, &(NodeSpec){.op = OP_CUSTOM,
                                                   .attributes = &attributes,
                                                   ALL_OPERANDS(import),
                                                   .types = types,
                                                   .type_count = import->output_count});
}

const ImportRow tflite_opaque_import = {"custom", import_opaque, 0};

// MediaPipe's options are the runtime's own C structures, which begin with these integers.
static Attributes mediapipe_window(Import *import, bool is_pool) {
    struct {
        int32_t padding, stride_w, stride_h, filter_width, filter_height, activation;
    } given = {0};
    size_t size = is_pool ? sizeof given : 3 * sizeof(int32_t);
    memcpy(&given,
           bytes_slice(import->context, tflite_operation(import)->custom_options, 0, size,
                       "its options")
               .data,
           size);
    REQUIRE(import->context, !given.activation && (given.padding == 1 || given.padding == 2),
            "it must have SAME or VALID padding and no activation");
    REQUIRE(import->context, value_rank(import_input(import, 0)) == 4,
            "its input must be a batch of images");
    Attributes window =
        tflite_window(import,
                      &(BuiltinOptions){.padding = given.padding == 1 ? TFLITE_SAME : TFLITE_VALID,
                                        .stride_h = given.stride_h,
                                        .stride_w = given.stride_w},
                      2);
    window.kernel[0] = given.filter_height;
    window.kernel[1] = given.filter_width;
    return window;
}

// SAME crops max(kernel - 1 - (size - 1) % stride, 0) in its own kernel, and kernel - stride in the
// delegates. The declared output tells which one a model relies on.
static Value *import_transposed_conv(Import *import) {
    Attributes window = mediapipe_window(import, false);
    Value *x = import_input(import, 0),
          *weights = tflite_layer_weights(import, 1, 0, PERMUTATION(0, 3, 1, 2));
    const Shape *declared = &tflite_declared(import, 0)->shape,
                *given = &tflite_operation(import)->inputs.items[0]->type.shape;
    for (int i = 0; i < 2 && window.padding == PADDING_SAME_UPPER; i++) {
        int64_t kernel = value_size(weights, 2 + i), size = dim_value(given->dims[1 + i]),
                stride = window.strides[i];
        int64_t cropped = dim_is(declared->dims[1 + i], size * stride)
                              ? kernel - stride
                              : MAXIMUM(kernel - 1 - (size - 1) % stride, 0);
        window.pads_before[i] = checked_int(import->context, MAXIMUM(cropped, 0) / 2);
        window.pads_after[i] = checked_int(import->context, cropped - window.pads_before[i]);
    }
    window.padding = PADDING_EXPLICIT;
    return BUILD_WITH(import->builder, OP_CONV_TRANSPOSE, &window, x, weights,
                      import_optional(import, 2));
}

// Positions are floats that count within their window, by rows. The pool and its inverse are only
// used with windows that tile the image, where both are a matter of reshaping.
static Attributes tiling_window(Import *import) {
    Attributes window = mediapipe_window(import, true);
    REQUIRE(import->context,
            window.kernel[0] == window.strides[0] && window.kernel[1] == window.strides[1],
            "its window must equal its strides");
    return window;
}

static Value *import_pool_with_positions(Import *import) {
    Builder *builder = import->builder;
    Attributes window = tiling_window(import);
    Value *x = import_input(import, 0);
    Dim batch = value_dim(x, 0), channels = value_dim(x, 3), height = dim_of(window.kernel[0]),
        width = dim_of(window.kernel[1]);
    Dim rows = dim_floor_divide(import->context, value_dim(x, 1), height),
        columns = dim_floor_divide(import->context, value_dim(x, 2), width);
    Value *tiles = build_reshape(builder, x, SHAPE(batch, rows, height, columns, width, channels));
    tiles = build_reshape(
        builder, build_transpose(builder, tiles, PERMUTATION(0, 1, 3, 2, 4, 5)),
        SHAPE(batch, rows, columns, dim_multiply(import->context, height, width), channels));
    Value *positions = BUILD_WITH(
        builder, OP_ARG_REDUCE,
        ATTRIBUTES(.axis = 3, .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32), tiles);
    window.reduction = REDUCTION_MAXIMUM;
    return BUNDLE(import->context, BUILD_WITH(builder, OP_POOL, &window, x), positions);
}

static Value *import_unpool(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Attributes window = tiling_window(import);
    Value *x = import_input(import, 0);
    Dim height = dim_of(window.kernel[0]), width = dim_of(window.kernel[1]);
    Shape spread = SHAPE(value_dim(x, 0), value_dim(x, 1), dim_of(1), value_dim(x, 2), dim_of(1),
                         value_dim(x, 3));
    Value *positions =
        build_reshape(builder, build_cast(builder, import_input(import, 1), ELEMENT_INT32), spread);
    Value *places = build_reshape(
        builder, build_iota(builder, ELEMENT_INT32, dim_multiply(context, height, width)),
        SHAPE(height, dim_of(1), width, dim_of(1)));
    Value *is_chosen = BUILD(builder, OP_EQUAL, positions, places);
    Value *values = build_reshape(builder, x, spread);
    Value *tiles = BUILD(builder, OP_SELECT, is_chosen, values, build_scalar_like(builder, x, 0));
    return build_reshape(builder, tiles,
                         SHAPE(value_dim(x, 0), dim_multiply(context, value_dim(x, 1), height),
                               dim_multiply(context, value_dim(x, 2), width), value_dim(x, 3)));
}

// TFLite_Detection_PostProcess.
typedef struct {
    Import *import;
    Builder *builder;
    Flex options;
    Value *boxes, *scores; // [anchors, 4] and [anchors, classes]
    int most, classes;
} Detector;

// Rows of the result, of which the first `count` are real.
typedef struct {
    Value *anchors, *classes, *scores, *count;
} Detections;

static double number_option(const Detector *detector, const char *key, double otherwise) {
    const Flex *found = flex_find(&detector->options, key);
    REQUIRE(detector->import->context, found || !isnan(otherwise), "it lacks the option %s", key);
    return found ? found->real : otherwise;
}

static int count_option(const Detector *detector, const char *key, double otherwise) {
    enum { MOST_OF_ANYTHING = 1 << 14 };
    double count = number_option(detector, key, otherwise);
    REQUIRE(detector->import->context, count >= 1 && count <= MOST_OF_ANYTHING,
            "%s must be from 1 to %d", key, MOST_OF_ANYTHING);
    return (int)count;
}

static Value *scaled_pair(const Detector *detector, Value *encodings, int first,
                          const char *vertical, const char *horizontal) {
    float scales[] = {(float)number_option(detector, vertical, NAN),
                      (float)number_option(detector, horizontal, NAN)};
    Value *pair = build_slice(detector->builder, encodings, 1, dim_of(first), dim_of(2));
    return BUILD(detector->builder, OP_DIVIDE, pair,
                 build_floats(detector->builder, ELEMENT_FLOAT32, &SHAPE(dim_of(2)), scales));
}

// Anchors are centres and sizes; an encoding shifts the one and scales the other.
static Value *decoded_boxes(const Detector *detector, Value *encodings, Value *anchors) {
    Builder *builder = detector->builder;
    Value *sizes = build_slice(builder, anchors, 1, dim_of(2), dim_of(2));
    Value *shifts = scaled_pair(detector, encodings, 0, "y_scale", "x_scale");
    Value *centres = build_affine(builder, shifts, sizes,
                                  build_slice(builder, anchors, 1, dim_of(0), dim_of(2)));
    Value *growth =
        BUILD(builder, OP_EXP, scaled_pair(detector, encodings, 2, "h_scale", "w_scale"));
    Value *halves =
        BUILD(builder, OP_MULTIPLY, growth, build_with_scalar(builder, OP_MULTIPLY, sizes, 0.5));
    Value *low = BUILD(builder, OP_SUBTRACT, centres, halves);
    return CONCAT(builder, 1, low, BUILD(builder, OP_ADD, centres, halves));
}

// A score that equals the threshold is enough.
static Value *suppressed(const Detector *detector, Value *scores, int most) {
    Builder *builder = detector->builder;
    Value *overlap =
        build_scalar_like(builder, scores, number_option(detector, "nms_iou_threshold", NAN));
    Value *lowest = build_scalar_like(
        builder, scores,
        nextafterf((float)number_option(detector, "nms_score_threshold", NAN), -INFINITY));
    return BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.size = most), detector->boxes,
                      scores, overlap, lowest);
}

// `x` with `filler` in the rows from `count` on.
static Value *first_rows(Builder *builder, Value *x, Value *count, double filler) {
    Value *is_real =
        BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT32, value_dim(x, 0)), count);
    is_real = build_along_axis(builder, is_real, 0, value_rank(x));
    return BUILD(builder, OP_SELECT, is_real, x, build_scalar_like(builder, x, filler));
}

static Value *best_of(Builder *builder, Value *x, int count) {
    return BUILD_WITH(
        builder, OP_TOP_K,
        ATTRIBUTES(.axis = value_rank(x) - 1, .count = dim_of(count), .element = ELEMENT_INT32), x);
}

// One suppression by each anchor's best score. A row has the anchor's `each` best classes.
static Detections detect_together(const Detector *detector, int each) {
    Builder *builder = detector->builder;
    Value *choice = suppressed(
        detector, build_reduce(builder, detector->scores, REDUCTION_MAXIMUM, AXIS(1), false),
        detector->most);
    Value *anchors = value_item(choice, 0);
    Value *best = best_of(builder, BUILD(builder, OP_GATHER, detector->scores, anchors), each);
    anchors = build_expand(builder, build_unsqueeze(builder, anchors, AXIS(1)), SIZES(1, each));
    return (Detections){anchors, value_item(best, 1), value_item(best, 0), value_item(choice, 1)};
}

// One suppression for each class, and then the best of all.
static Detections detect_by_class(const Detector *detector) {
    Builder *builder = detector->builder;
    Arena *arena = detector->import->context->arena;
    int kept = count_option(detector, "detections_per_class", 100);
    kept = MINIMUM(kept, detector->most);
    Value **anchors = NEW_ARRAY(arena, Value *, detector->classes),
          **scores = NEW_ARRAY(arena, Value *, detector->classes);
    Value *count = NULL;
    for (int i = 0; i < detector->classes; i++) {
        Value *own = build_index(builder, detector->scores, 1, dim_of(i)),
              *choice = suppressed(detector, own, kept);
        anchors[i] = value_item(choice, 0);
        scores[i] = first_rows(builder, BUILD(builder, OP_GATHER, own, anchors[i]),
                               value_item(choice, 1), -INFINITY);
        count = build_affine(builder, value_item(choice, 1), NULL, count);
    }
    int rows = MINIMUM(detector->most, kept * detector->classes);
    Value *best = best_of(builder, build_concat(builder, scores, detector->classes, 0), rows),
          *places = value_item(best, 1);
    Value *chosen =
        BUILD(builder, OP_GATHER, build_concat(builder, anchors, detector->classes, 0), places);
    Value *classes = build_with_scalar(builder, OP_FLOOR_DIVIDE, places, kept);
    return (Detections){chosen, classes, value_item(best, 0),
                        build_with_scalar(builder, OP_MINIMUM, count, rows)};
}

// The rows of `x` as an output of [1, length] or [1, length, 4], with zeroes past the real ones.
static Value *detection_list(Builder *builder, Value *x, const Detections *found, int64_t length) {
    Context *context = builder->context;
    x = first_rows(builder, build_cast(builder, x, ELEMENT_FLOAT32), found->count, 0);
    Dim rows = shape_count(context, value_shape(found->anchors));
    x = build_reshape(builder, x,
                      value_rank(x) > value_rank(found->anchors) ? SHAPE(dim_of(1), rows, dim_of(4))
                                                                 : SHAPE(dim_of(1), rows));
    return build_pad_axis(builder, x, 1, dim_of(0), dim_subtract(context, dim_of(length), rows),
                          NULL);
}

static Value *only_image(Import *import, int index) {
    Value *x = build_dequantize(import->builder, import_input(import, index));
    REQUIRE(import->context, value_rank(x) == 3, "input %d must have three axes", index);
    return build_reshape(import->builder, x, shape_without(value_shape(x), AXIS(0)));
}

static Value *import_detection(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Detector detector = {import, builder,
                         flex_decode(context->arena, tflite_operation(import)->custom_options)};
    detector.most = count_option(&detector, "max_detections", NAN);
    detector.classes = count_option(&detector, "num_classes", NAN);
    int each = count_option(&detector, "max_classes_per_detection", NAN);
    Value *anchors = build_dequantize(builder, import_input(import, 2)),
          *encodings = only_image(import, 0), *scores = only_image(import, 1);
    int64_t background = value_size(scores, 1) - detector.classes;
    REQUIRE(context, value_rank(anchors) == 2 && background >= 0 && each <= detector.classes,
            "its anchors or its numbers of classes don't fit its inputs");
    detector.boxes = decoded_boxes(&detector, encodings, anchors);
    detector.scores = build_slice(builder, scores, 1, dim_of(background), dim_of(detector.classes));

    Detections found = number_option(&detector, "use_regular_nms", 0) != 0
                           ? detect_by_class(&detector)
                           : detect_together(&detector, each);
    Value *results[] = {BUILD(builder, OP_GATHER, detector.boxes, found.anchors), found.classes,
                        found.scores, build_reshape(builder, found.count, SIZES(1))};
    for (int i = 0; i < 3; i++)
        results[i] = detection_list(builder, results[i], &found, (int64_t)detector.most * each);
    return value_bundle(context, results, (int)COUNT_OF(results));
}

const ImportRow tflite_custom_imports[] = {
    {"custom TFLite_Detection_PostProcess", import_detection, 0},
    {"custom Convolution2DTransposeBias", import_transposed_conv, 0},
    {"custom MaxPoolingWithArgmax2D", import_pool_with_positions, 0},
    {"custom MaxUnpooling2D", import_unpool, 0},
    {0},
};

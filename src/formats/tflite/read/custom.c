// Custom operators: those whose meaning is known, and any other as an opaque node.
#include "formats/tflite/read/reader.h"
#include "import/detection.h"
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
    Attributes attributes = {.custom_name = operation->custom_code,
                             .custom_options = operation->custom_options,
                             .undeclared = true};
    return build_node(import->builder, &(NodeSpec){.op = OP_CUSTOM,
                                                   .attributes = &attributes,
                                                   ALL_OPERANDS(import),
                                                   .types = types,
                                                   .type_count = import->output_count});
}

const ImportRow tflite_opaque_import = {"custom", import_opaque, 0};

static const char flex_prefix[] = "Flex";

bool tflite_is_known_flex(TensorflowImporter *importer, const TfliteOperator *operation) {
    return string_starts_with(operation->custom_code, flex_prefix) &&
           tensorflow_shared_row(importer, operation->custom_code + strlen(flex_prefix));
}

// Its options are the operator's name, and then the node as TensorFlow stores it.
static Value *import_flex(Import *import) {
    Arena *arena = import->context->arena;
    const TfliteOperator *operation = tflite_operation(import);
    Flex options = flex_decode(arena, operation->custom_options);
    REQUIRE(import->context, options.members.count == 2, "its options hold no node of TensorFlow");
    const NodeDef *node = proto_decode(arena, SCHEMA(NodeDef), options.members.items[1].bytes);
    import->node->attributes.count = 0;
    FOR_EACH_ITEM (const AttrEntry, entry, node->attr)
        PUSH(arena, import->node->attributes,
             tensorflow_source_attribute(arena, entry->key, entry->value));
    return tensorflow_import_as(tflite_importer(import),
                                operation->custom_code + strlen(flex_prefix), *import);
}

const ImportRow tflite_flex_import = {"Flex", import_flex, 0};

// TensorFlow's operator of the same name. The kernel reads every option as an integer.
static Value *import_audio(Import *import) {
    Arena *arena = import->context->arena;
    const TfliteOperator *operation = tflite_operation(import);
    Flex options = flex_decode(arena, operation->custom_options);
    import->node->attributes.count = 0;
    FOR_EACH_ITEM (const Flex, option, options.members)
        if (option->key)
            PUSH(arena, import->node->attributes,
                 (SourceAttribute){option->key, SOURCE_NUMBERS, 1, &option->integer});
    return tensorflow_import_as(tflite_importer(import), operation->custom_code, *import);
}

static Value *refuse_compiled(Import *import) {
    fail_firmly(import->context,
                "%s has compiled this model, and left only commands for its accelerator in the "
                "place of the layers. Convert the .tflite file that it was given",
                import->variant ? "Vela" : "the Edge TPU compiler");
}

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

// Anchors are centres and sizes. An encoding may go on with key points.
static Value *decoded_boxes(const Detector *detector, Value *encodings, Value *anchors) {
    static const char *const keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    Builder *builder = detector->builder;
    float scales[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        scales[i] = (float)number_option(detector, keys[i], NAN);
    Value *offsets =
        BUILD(builder, OP_DIVIDE, build_slice(builder, encodings, 1, dim_of(0), dim_of(4)),
              build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(4)), scales));
    return detection_decode_centres(builder, offsets,
                                    build_slice(builder, anchors, 1, dim_of(0), dim_of(2)),
                                    build_slice(builder, anchors, 1, dim_of(2), dim_of(2)));
}

// A score that equals the threshold is enough.
static Suppression suppression_of(const Detector *detector) {
    Builder *builder = detector->builder;
    float lowest =
        nextafterf((float)number_option(detector, "nms_score_threshold", NAN), -INFINITY);
    double overlap = number_option(detector, "nms_iou_threshold", NAN);
    return (Suppression){
        detector->boxes, detector->scores, build_scalar_like(builder, detector->scores, overlap),
        build_scalar_like(builder, detector->scores, lowest), .most = detector->most};
}

// One suppression by each anchor's best score. A row has the anchor's `each` best classes.
static Detections detect_together(const Detector *detector, int each) {
    Builder *builder = detector->builder;
    Suppression all = suppression_of(detector);
    Value *choice =
        BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = detector->most),
                   all.boxes, build_reduce(builder, all.scores, REDUCTION_MAXIMUM, AXIS(1), false),
                   all.overlap, all.lowest);
    Value *anchors = value_item(choice, 0);
    Value *best = BUILD_WITH(builder, OP_TOP_K,
                             ATTRIBUTES(.axis = 1, .count = dim_of(each), .element = ELEMENT_INT32),
                             BUILD(builder, OP_GATHER, all.scores, anchors));
    anchors = build_expand(builder, build_unsqueeze(builder, anchors, AXIS(1)), SIZES(1, each));
    return (Detections){BUILD(builder, OP_GATHER, all.boxes, anchors), value_item(best, 0),
                        value_item(best, 1), value_item(choice, 1)};
}

static Detections detect_by_class(const Detector *detector) {
    Suppression all = suppression_of(detector);
    all.per_class = count_option(detector, "detections_per_class", 100);
    return detection_suppress(detector->builder, &all);
}

// The rows of `x` as an output of [1, length] or [1, length, 4], with zeroes past the real ones.
static Value *detection_list(Builder *builder, Value *x, const Detections *found, int64_t length) {
    Context *context = builder->context;
    x = detection_padded(builder, build_cast(builder, x, ELEMENT_FLOAT32), found->count,
                         value_size(x, 0), 0);
    Dim rows = shape_count(context, value_shape(found->scores));
    x = build_reshape(builder, x,
                      value_rank(x) > value_rank(found->scores) ? SHAPE(dim_of(1), rows, dim_of(4))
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
    Value *results[] = {found.boxes, found.classes, found.scores,
                        build_reshape(builder, found.count, SIZES(1))};
    for (int i = 0; i < 3; i++)
        results[i] = detection_list(builder, results[i], &found, (int64_t)detector.most * each);
    return value_bundle(context, results, (int)COUNT_OF(results));
}

const ImportRow tflite_custom_imports[] = {
    {"custom TFLite_Detection_PostProcess", import_detection, 0},
    {"custom Convolution2DTransposeBias", import_transposed_conv, 0},
    {"custom MaxPoolingWithArgmax2D", import_pool_with_positions, 0},
    {"custom MaxUnpooling2D", import_unpool, 0},
    {"custom AudioSpectrogram", import_audio, 0},
    {"custom Mfcc", import_audio, 0},
    {"custom edgetpu-custom-op", refuse_compiled, false},
    {"custom ethos-u", refuse_compiled, true},
    {0},
};
